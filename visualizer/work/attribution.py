"""Play coalitions, and estimate each agent's contribution from them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np

from visualizer.core import Array, UserError, check_at_least, check_choice
from visualizer.loading.setup import Setup
from visualizer.metrics import METRICS, EpisodeTotals, social_metrics
from visualizer.outputs.tables import read_table, write_table
from visualizer.shapley.estimators import Design, Estimate, Index, plan
from visualizer.work.bench import Bench, open_bench
from visualizer.work.chunks import Assignment
from visualizer.work.description import describe
from visualizer.work.options import MAX_EPISODES, Play
from visualizer.work.roster import check_stand_ins, exactly, roster, select
from visualizer.work.session import Destination, Session

DEFAULT_EPISODES = 10
_HEADER = ("agent", "value", "ci_low", "ci_high")


@dataclass(frozen=True)
class Question:
    index: Index = "shapley"
    metric: str = "collective_return"
    budget: int | None = None
    players: Sequence[str] = ()  # patterns; none for all agents

    def __post_init__(self) -> None:
        check_choice("--index", self.index, get_args(Index))
        check_choice("--metric", self.metric, METRICS)
        check_at_least("--budget", self.budget, 1)
        if self.budget and self.budget > MAX_EPISODES:
            raise UserError(
                f"--budget is {self.budget:,}. The limit is {MAX_EPISODES:,} episodes in all."
            )


@dataclass(frozen=True)
class Attribution:
    setup: Setup
    play: Play
    question: Question

    @cached_property
    def players(self) -> list[str]:
        mode = self.play.mode(self.setup)
        players = select(
            "--players", self.question.players or ["*"], roster(self.setup, mode, self.play.seed)
        )
        check_stand_ins(self.setup, mode, exactly(players))
        return players

    @property
    def seeds(self) -> range:
        return range(self.play.seed, self.play.seed + (self.play.episodes or DEFAULT_EPISODES))

    @cached_property
    def design(self) -> Design:
        players, question = len(self.players), self.question
        if min(question.budget or 0, 2**players) * len(self.seeds) > MAX_EPISODES:
            raise UserError(
                f"--budget times --episodes is above the limit of {MAX_EPISODES:,} episodes. "
                "Lower either."
            )
        return plan(players, question.index, question.budget, self.play.seed)

    @property
    def episodes(self) -> int:
        return len(self.design.coalitions) * len(self.seeds)

    def settings(self) -> dict[str, Any]:
        question, play = self.question, self.play
        return {
            "seed": play.seed,
            "episodes": len(self.seeds),
            "batch_size": play.batch_size,
            "index": question.index,
            "metric": question.metric,
            "budget": question.budget,
            "players": self.players,
        }

    def members(self, coalition: int, *, present: bool = True) -> list[str]:
        return [
            name for bit, name in enumerate(self.players) if bool(coalition >> bit & 1) == present
        ]

    def values(
        self, bench: Bench, games: Sequence[tuple[int, int]], name: str = "coalitions"
    ) -> Array:
        """The metric of each (coalition, episode); NaN where it is undefined."""
        metric = self.question.metric

        def assign(index: int) -> Assignment:
            coalition, episode = games[index]
            absent = exactly(self.members(coalition, present=False))
            return Assignment(episode, self.play.seed + episode, absent)

        def reduce(totals: EpisodeTotals) -> float:
            value = social_metrics(totals)[metric]
            if metric == "peace" and np.isnan(value):
                raise UserError(
                    "--metric peace needs the info `tagged`, which the env does not report. "
                    "Choose another."
                )
            return value

        values = np.array(bench.measure(name, self.setup, self.play, len(games), assign, reduce))
        if np.isnan(values).all():
            raise UserError(
                f"--metric {metric} is undefined in every episode, since no agent ever gained. "
                "Choose another."
            )
        return values

    @property
    def games(self) -> list[tuple[int, int]]:
        return list(product(self.design.coalitions, range(len(self.seeds))))

    def estimate(self, values: Array) -> Estimate:
        return self.design.estimate(np.nan_to_num(values).reshape(-1, len(self.seeds)))

    def description(self, **settings: Any) -> dict[str, Any]:
        mode = self.play.mode(self.setup)
        description = describe("shapley", self.setup, mode, **self.settings(), **settings)
        return description | {"seeds": list(self.seeds)}

    def run(self, destination: Destination) -> Path:
        with open_bench(destination, self.description(), self.play, self.episodes) as bench:
            if not bench.session.is_complete:
                games = self.games
                values = self.values(bench, games)
                estimate = self.estimate(values)
                self.write(bench.session, games, values, estimate, exact=self.design.is_exact)
        return bench.session.folder

    def write(
        self,
        session: Session,
        games: Sequence[tuple[int, int]],
        values: Array,
        estimate: Estimate,
        *,
        exact: bool,
    ) -> None:
        from visualizer.outputs.plots import shapley_chart

        names = {each: json.dumps(self.members(each), ensure_ascii=False) for each in dict(games)}
        rows = (
            (names[each], k, self.play.seed + k, value)
            for (each, k), value in zip(games, values.tolist(), strict=True)
        )
        folder = session.folder
        write_table(folder / "coalitions.csv", ("coalition", "episode", "seed", "value"), rows)
        write_table(folder / "shapley.csv", _HEADER, self.rows(estimate))
        session.info |= {
            "exact": exact,
            "coalitions": len(names),
            "undefined_values": int(np.isnan(values).sum()),
        }
        chart = shapley_chart(read_table(folder / "shapley.csv"), session.info)
        chart.write(folder / "shapley.png")

    def rows(self, estimate: Estimate) -> Iterator[tuple[Any, ...]]:
        """Each player with its value and interval."""
        return zip(self.players, *(part.tolist() for part in estimate), strict=True)
