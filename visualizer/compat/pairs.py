"""For --shapley-M, each seed plays one coalition with each agent and the same one without it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.shapley.analysis import ShapleyAnalysis
from visualizer.analyses.shapley.effects import value_of
from visualizer.analyses.shapley.estimators import Pairs, independent_pairs, over_seeds
from visualizer.analyses.shapley.options import ShapleyOptions
from visualizer.execution.conditions import Condition
from visualizer.storage.output import Output, Report
from visualizer.storage.tables import write_table


class PairsAnalysis(ShapleyAnalysis):
    """Estimates contributions from independent pairs, each on a seed of its own."""

    @override
    def info(self) -> dict[str, Any]:
        info = super().info()
        info["settings"]["pairs"] = len(self.episodes)
        return info

    @cached_property
    @override
    def conditions(self) -> list[Condition]:
        return [self.coalition(members, range(k, k + 1)) for members, k in self._needed]

    @override
    def reduce(self, measured: list[list[Any]]) -> Report:
        values = [list(map(value_of, own)) for own in measured]
        known = dict(zip(self._needed, np.nan_to_num(values).ravel().tolist(), strict=True))
        outcomes = np.array(  # [episodes, players, 2]
            [
                [[known[each, k] for each in pair] for pair in pairs]
                for k, pairs in enumerate(self._draws)
            ]
        )
        gains = (outcomes[..., 0] - outcomes[..., 1]).T
        report = self.report(values, over_seeds(gains), exact=False)
        rows = [
            [agent, k + 1, self.stand_in.label, *outcomes[k, i].tolist()]
            for i, agent in enumerate(self.players)
            for k in self.episodes
        ]
        return Report({**report.rows, "pairs": rows}, report.info)

    @cached_property
    def _draws(self) -> list[Pairs]:
        options = self.options
        return list(
            independent_pairs(len(self.players), options.index, len(self.episodes), options.seed)
        )

    @cached_property
    def _needed(self) -> list[tuple[int, int]]:
        """The pairs of coalition and episode that must be played, each listed once."""
        needed = (
            (each, k) for k, pairs in enumerate(self._draws) for pair in pairs for each in pair
        )
        return list(dict.fromkeys(needed))


class PairsTable(Output):
    """Writes rows of agent, pair number, stand-in, value with and value without."""

    def __init__(self, options: ShapleyOptions, path: Path) -> None:
        super().__init__(options)
        self._path = path

    @override
    def add_report(self, report: Report) -> None:
        write_table(self._path, None, report.rows["pairs"])
