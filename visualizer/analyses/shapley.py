"""Shapley and Banzhaf values: one condition for each coalition."""

import json
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.agents import check_stand_ins, exact_patterns, find_agents, select_agents
from visualizer.analyses.analysis import Analysis, Reduction, check_finite_returns
from visualizer.analyses.estimators import Design, Estimate, plan
from visualizer.analyses.run_info import run_info
from visualizer.config import MAX_EPISODES, ShapleyOptions
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import METRICS, social_metrics
from visualizer.errors import UserError, check_choice, listed
from visualizer.execution.conditions import Condition, Evaluation
from visualizer.outputs.output import Report
from visualizer.policies.mapping import matches
from visualizer.restore.load import LoadedRun

DEFAULT_EPISODES = 10


class ShapleyAnalysis(Analysis[ShapleyOptions]):
    """Estimates each player's contribution to a metric."""

    command = "shapley"

    def __init__(self, run: LoadedRun, options: ShapleyOptions, absent: Sequence[str] = ()) -> None:
        """The agents that match `absent` are in no coalition."""
        super().__init__(run, options)
        check_choice("--metric", options.metric, METRICS)
        self.episodes = range(options.episodes or DEFAULT_EPISODES)
        self._absent, self._patterns = tuple(absent), options.players or ["*"]
        agents = find_agents(self.condition("", self.episodes, absent), options)
        chosen = select_agents("--players", self._patterns, agents)
        self.players = [agent for agent in chosen if self._may_be_player(agent)]
        self._known = set(agents)
        if not self.players:
            raise UserError("Every agent is absent, so there is nobody to attribute to.")
        check_stand_ins(self.coalition(0, self.episodes))

    @override
    def info(self) -> dict[str, Any]:
        resolved = {"episodes": len(self.episodes), "players": self.players}
        resolved |= {"absent": self._absent} if self._absent else {}
        seeds = [self.options.seed + episode for episode in self.episodes]
        return run_info(self.command, self.run, self.options, **resolved) | {"seeds": seeds}

    @override
    def size(self) -> tuple[int, str]:
        return sum(len(condition.episodes) for condition in self.conditions), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        evaluation = Evaluation(
            "coalitions", self.conditions, self._measure, self.options.batch_size
        )
        yield evaluation, self.reduce

    @cached_property
    def conditions(self) -> list[Condition]:
        """The coalitions to play."""
        return [self.coalition(members, self.episodes) for members in self._design.coalitions]

    def coalition(self, members: int, episodes: range) -> Condition:
        """Return the condition in which player i is present if bit i of `members` is set."""
        present = [name for bit, name in enumerate(self.players) if members >> bit & 1]
        absent = [name for bit, name in enumerate(self.players) if not members >> bit & 1]
        return self.condition(
            json.dumps(present, ensure_ascii=False), episodes, exact_patterns(absent) + self._absent
        )

    def reduce(self, values: list[list[float]]) -> Report:
        """Estimate the contributions. An undefined value counts as 0."""
        estimate = self._design.estimate(np.nan_to_num(values))
        return self.report(values, estimate, exact=self._design.is_exact)

    def report(
        self, values: Sequence[Sequence[float]], estimate: Estimate, *, exact: bool
    ) -> Report:
        """Return the rows of the two tables, and what run.json says of them."""
        undefined = np.isnan(values)
        if undefined.all():
            raise UserError(
                f"--metric {self.options.metric} is undefined in every episode, since no agent "
                "ever gained. Choose another."
            )
        coalitions = [
            (condition.label, episode, self.options.seed + episode, value)
            for condition, own in zip(self.conditions, values, strict=True)
            for episode, value in zip(condition.episodes, own, strict=True)
        ]
        contributions = list(zip(self.players, *(part.tolist() for part in estimate), strict=True))
        info = {
            "exact": exact,
            "coalitions": len({condition.label for condition in self.conditions}),
            "undefined_values": int(undefined.sum()),
        }
        return Report({"coalitions": coalitions, "shapley": contributions}, info)

    @cached_property
    def _design(self) -> Design:
        players, options = len(self.players), self.options
        if min(options.budget or 0, 2**players) * len(self.episodes) > MAX_EPISODES:
            raise UserError(
                f"--budget times --episodes is above the limit of {MAX_EPISODES:,} episodes. "
                "Lower either."
            )
        return plan(players, options.index, options.budget, options.seed)

    def _may_be_player(self, agent: str) -> bool:
        is_absent = any(matches(agent, pattern) for pattern in self._absent)
        return not is_absent and any(matches(agent, pattern) for pattern in self._patterns)

    def _measure(self, totals: EpisodeTotals) -> float:
        check_finite_returns(totals)
        if new := [each.agent for each in totals.agents if each.agent not in self._known]:
            self._known.update(new)
            if strangers := list(filter(self._may_be_player, new)):
                warnings.warn(
                    f"{listed(strangers)} took part in a coalition's episode, but the env does not "
                    "declare them. They are not attributed, and play in every coalition.",
                    stacklevel=2,
                )
        value = social_metrics(totals)[self.options.metric]
        if self.options.metric == "peace" and np.isnan(value):
            raise UserError(
                "--metric peace needs the info `tagged`, which the env does not report. "
                "Choose another."
            )
        return value
