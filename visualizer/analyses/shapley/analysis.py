"""Shapley and Banzhaf values are estimated from one condition for each coalition."""

import json
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.analysis import Analysis, Reduction, check_finite_returns, select_agents
from visualizer.analyses.metric import Metric, Reading, settings_of, several_metrics, values_of
from visualizer.analyses.shapley import ShapleyOptions
from visualizer.core import Array
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import METRICS, bounds_of, cancel_out
from visualizer.episodes.totals import widened
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.loading.plan import Condition
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import MAX_EPISODES
from visualizer.portable.globs import exact_patterns, matches_any
from visualizer.stats import Index
from visualizer.stats.intervals import Estimate
from visualizer.stats.shapley import MAX_EXACT_PLAYERS, Design, design_for, interactions
from visualizer.storage.output import Estimates

MAX_AFFECTED = 200


class ShapleyAnalysis(Analysis[ShapleyOptions]):
    """Estimates each player's contribution to a metric."""

    command, compares = "shapley", True

    def __init__(self, run: LoadedRun, options: ShapleyOptions, absent: Sequence[str] = ()) -> None:
        """The agents that match `absent` are in no coalition."""
        super().__init__(run, options)
        self._metrics = several_metrics(options)
        self._metric = self._metrics[0]
        self._absent, self._patterns = tuple(absent), options.players or ["*"]
        agents = self.find_agents(self.condition("", self.episodes, absent))
        chosen = select_agents("players", self._patterns, agents)
        self.players = [agent for agent in chosen if self._may_be_player(agent)]
        self._agents, self._known = agents, set(agents)
        for metric in self._metrics:
            metric.check(run, agents)
        if not self.players:
            raise UserError("Every agent is absent, so there is nobody to attribute to.")
        self.coalition(0, self.episodes).check(options)
        self.check_names(self._metrics, [self.condition("", self.episodes, absent)])

    @override
    def info(self) -> dict[str, Any]:
        absent = {"absent": self._absent} if self._absent else {}
        return self.described({"players": self.players, **settings_of(self._metrics), **absent})

    @override
    def size(self) -> tuple[int, str]:
        return sum(len(condition.episodes) for condition in self.conditions), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        self.warn_of_opponents()
        yield self.evaluation("coalitions", self._measure), self.reduce

    def evaluation(self, name: str, measure: Callable[[EpisodeTotals], Any]) -> Evaluation:
        """Return the evaluation that plays all coalitions, and takes `measure` of each episode."""
        return Evaluation(name, self.conditions, measure)

    def warn_of_opponents(self) -> None:
        """Warn if only some agents are players, while the metric adds up the returns of all."""
        others = [agent for agent in self._agents if agent not in self.players]
        if self.options.players and others and self._metric.name == "collective_return":
            warnings.warn(
                f"This attributes everyone's return, including that of {listed(others, 5)}. If "
                "those agents are opponents, pass "
                f"{Flag('metric', 'return:' + ','.join(self.options.players))}.",
                stacklevel=2,
            )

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

    def reduce(self, measured: Measured) -> Estimates:
        """Estimate the contributions, the effects on other agents, and the interactions."""
        readings = Measured(([e["value"] for e in own] for own in measured), measured.fingerprints)
        estimates, values = self.contributions(readings), np.nan_to_num(self.values(readings))
        more = _effects(self._design, self.players, self.options.index, measured, values)
        if self._metric.name in ("collective_return", "mean_return") and _is_zero_sum(measured):
            warnings.warn(
                "The returns sum to 0 in every episode, so nobody adds to their sum. Attribute "
                f"one side's return, as with {Flag('metric', 'return:' + self.players[0])}.",
                stacklevel=2,
            )
        rows = {**estimates.rows, **more.rows}
        if further := list(self._of_further_metrics(measured)):
            rows["more_metrics"] = further
        return Estimates(rows, {**estimates.info, **more.info})

    def _of_further_metrics(self, measured: Measured) -> Iterator[tuple[Any, ...]]:
        for place, metric in enumerate(self._metrics[1:]):
            values = self.values([[e["more"][place] for e in own] for own in measured], metric)
            rows = self._estimate(values, metric, is_one=measured.is_one).rows()
            yield from ((metric.name, a, *row) for a, row in zip(self.players, rows, strict=True))

    def _estimate(self, values: Array, metric: Metric, *, is_one: bool) -> Estimate:
        bounds = bounds_of(metric.name, known := np.nan_to_num(values), len(self._agents))
        return self._design.estimate(known, bounds, is_one=is_one)

    def values(self, readings: Sequence[Sequence[Reading]], metric: Metric | None = None) -> Array:
        """Return the values as [coalitions, seeds]. Only a social metric may be undefined."""
        metric = metric or self._metric
        values = np.reshape(values_of(list(chain(*readings))), (len(readings), -1))
        metric.check_defined(values.ravel())
        if (missing := np.isnan(values).sum()) and metric.text not in METRICS:
            raise UserError(
                f"{Flag('metric', metric.name)} has no value in {missing} of {values.size} "
                "episodes, and every coalition needs one in each. Have the env give the number "
                "in every episode, or pass a function that says what such an episode is worth."
            )
        return values

    def contributions(self, readings: Measured) -> Estimates:
        """Estimate the contributions alone. An undefined social metric counts as 0."""
        values = self.values(readings)
        estimate = self._estimate(values, self._metric, is_one=readings.is_one)
        return self.tables(values.tolist(), estimate, exact=self._design.is_exact)

    def tables(
        self, values: Sequence[Sequence[float]], estimate: Estimate, *, exact: bool
    ) -> Estimates:
        """Return the rows of coalitions.csv and shapley.csv, and their entries for run.json."""
        coalitions = [
            (condition.label, episode, self.options.seed_of(episode), value)
            for condition, own in zip(self.conditions, values, strict=True)
            for episode, value in zip(condition.episodes, own, strict=True)
        ]
        contributions = [
            (name, *row) for name, row in zip(self.players, estimate.rows(), strict=True)
        ]
        info = {
            "exact": exact,
            "coalitions": len({condition.label for condition in self.conditions}),
            "undefined_values": int(np.isnan(values).sum()),
        }
        return Estimates({"coalitions": coalitions, "shapley": contributions}, info)

    @cached_property
    def _design(self) -> Design:
        players, options = len(self.players), self.options
        # Past the limit on players, `design_for` has better advice.
        coalitions = min(options.budget or (players <= MAX_EXACT_PLAYERS) * 2**players, 2**players)
        if coalitions * len(self.episodes) > MAX_EPISODES:
            raise UserError(
                f"{coalitions:,} coalitions with {len(self.episodes):,} episodes each are above "
                f"the limit of {MAX_EPISODES:,} episodes. Lower {Flag('episodes').name} or "
                f"{Flag('budget').name}."
            )
        return design_for(players, options.index, options.budget, options.seed)

    def _may_be_player(self, agent: str) -> bool:
        return matches_any(agent, self._patterns) and not matches_any(agent, self._absent)

    def _measure(self, totals: EpisodeTotals) -> dict[str, Any]:
        for_effects = {"returns": totals.returns, "steps": totals.steps, "spans": totals.spans}
        more = [self._read(each, totals) for each in self._metrics[1:]]
        return {"value": self.value(totals), "more": more, **for_effects}

    def value(self, totals: EpisodeTotals) -> Reading:
        """Read the metric of a coalition's episode."""
        check_finite_returns(totals)
        if new := [each.agent for each in totals.agents if each.agent not in self._known]:
            self._known.update(new)
            if strangers := list(filter(self._may_be_player, new)):
                warnings.warn(
                    f"{listed(strangers)} took part in a coalition's episode, but the env does not "
                    "declare them. They are not attributed, and play in every coalition.",
                    stacklevel=2,
                )
        return self._read(self._metric, totals)

    def _read(self, metric: Metric, totals: EpisodeTotals) -> Reading:
        return metric.measure(self._as_mapped(totals) if metric.kind == "policy" else totals)

    def _as_mapped(self, totals: EpisodeTotals) -> EpisodeTotals:
        """Credit each stand-in's return to the policy that the stand-in replaces."""
        ids = list(self.run.env.open().agents) or list(totals.returns)
        names = dict(
            zip(map(str, ids), self.run.lineup.policy_names(ids, totals.seed), strict=True)
        )
        agents = [
            replace(each, policy=names.get(each.agent, each.policy))
            if each.policy == self.stand_in.label
            else each
            for each in totals.agents
        ]
        return replace(totals, agents=agents)


def _is_zero_sum(measured: list[list[Any]]) -> bool:
    returns = [each["returns"].values() for own in measured for each in own]
    return cancel_out([sum(each) for each in returns], [sum(map(abs, each)) for each in returns])


def _effects(
    design: Design, players: Sequence[str], index: Index, measured: Measured, values: Array
) -> Estimates:
    """Return the rows of the three tables, and the reason for each table that is left out."""
    rows, left_out = {"shapley_time": _by_span(design, players, measured)}, {}
    agents = list(dict.fromkeys(a for own in measured for each in own for a in each["returns"]))
    if len(agents) > MAX_AFFECTED:
        left_out["shapley_effects"] = f"there are more than {MAX_AFFECTED} agents"
    else:
        rows["shapley_effects"] = _on_agents(design, players, agents, measured)
    if not design.is_exact:
        left_out["shapley_interactions"] = (
            "it needs every coalition, and only a sample of them was played"
        )
    elif len(players) > 1:
        found = zip(
            combinations(players, 2),
            interactions(values, index, is_one=measured.is_one).rows(),
            strict=True,
        )
        rows["shapley_interactions"] = [(*pair, *row) for pair, row in found]
    return Estimates(rows, {"left_out": left_out})


def _on_agents(
    design: Design, players: Sequence[str], agents: Sequence[str], measured: Measured
) -> list[tuple[Any, ...]]:
    returns = [
        [[each["returns"].get(agent, 0.0) for agent in agents] for each in own] for own in measured
    ]
    return _estimates(
        design, players, [(agent,) for agent in agents], np.array(returns), measured.is_one
    )


def _by_span(design: Design, players: Sequence[str], measured: Measured) -> list[tuple[Any, ...]]:
    steps = max(each["steps"] for own in measured for each in own)
    width = max(each["spans"][0] for own in measured for each in own)

    def sums(own_width: int, own_sums: Sequence[float]) -> Any:
        return own_sums if own_width == width else widened(np.array(own_sums), width // own_width)

    spans = [(first, min(first + width, steps) - 1) for first in range(0, steps, width)]
    rewards = np.array([[sums(*each["spans"]) for each in own] for own in measured])
    return _estimates(
        design, players, spans, rewards[..., : math.ceil(steps / width)], measured.is_one
    )


def _estimates(
    design: Design,
    players: Sequence[str],
    parts: Sequence[tuple[Any, ...]],
    values: Array,
    is_one: bool,
) -> list[tuple[Any, ...]]:
    """Return a row for each player and part, from `values` of shape [coalitions, seeds, parts]."""
    by_part = [
        design.estimate(values[..., index], is_one=is_one).rows() for index in range(len(parts))
    ]
    return [
        (player, *part, *rows[index])
        for index, player in enumerate(players)
        for part, rows in zip(parts, by_part, strict=True)
    ]
