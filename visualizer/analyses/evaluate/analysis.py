"""An evaluation plays every entrant on the same seeds, in each env and under each noise."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.agents import absent_patterns
from visualizer.analyses.analysis import Analysis, Reduction, check_finite_returns
from visualizer.analyses.evaluate.entrants import entrant_groups, own_lineups, with_policy_map
from visualizer.analyses.evaluate.options import EPISODES, EvaluateOptions
from visualizer.analyses.evaluate.tables import Sample, tables_of
from visualizer.analyses.evaluate.trial_play import try_out
from visualizer.analyses.grid import cell_words, naming_cell, warn_of_idle_keys
from visualizer.analyses.metric import settings_of, several_metrics
from visualizer.analyses.run_info import run_info
from visualizer.analyses.tiled_video import MAX_TILES
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.fingerprints import Fingerprints
from visualizer.episodes.metrics import METRICS, bounds_of, cancel_out
from visualizer.errors import Flag, UserError
from visualizer.execution.conditions import Condition, Evaluation, Measured
from visualizer.loading.field import Field
from visualizer.options.playing import MAX_EPISODES
from visualizer.options.references import without_shared_folder
from visualizer.storage.output import Estimates

MAX_ENTRANTS = 50


class EvaluateAnalysis(Analysis[EvaluateOptions]):
    """Plays one evaluation for each env of the grid, with a condition for each noise and trial."""

    command = "evaluate"

    def __init__(self, field: Field, options: EvaluateOptions) -> None:
        super().__init__(field.host, options)
        self._field, self._groups, self._cells = field, entrant_groups(field), options.cells
        self._episodes, self._levels = (
            range(options.episodes or EPISODES),
            options.observation_noise or [0.0],
        )
        self._check_size()
        self.check_from_step(options.without)
        default = f"return:{','.join(options.focal)}" if options.focal else METRICS[0]
        self._metrics = several_metrics(options.metrics, default)
        self._absent: Sequence[str] = ()
        self._tiles = self._choose_tiles()
        self._conditions = [self._conditions_in(index) for index in range(len(self._cells))]
        for metric in self._metrics:
            metric.warns = False  # The trial has shown that the env reports its info.
        self._measured: list[Measured] = []

    @override
    def info(self) -> dict[str, Any]:
        labels = self._field.labels
        resolved = {"episodes": len(self._episodes), "entrants": labels, "absent": self._absent}
        lineups = [each.lineup for each in self._conditions[0]]
        short = without_shared_folder(labels)
        return run_info(
            self.command, self.run, self.options, resolved | settings_of(self._metrics), lineups
        ) | {
            "logged_return": None,
            "logged": None,
            "seeds": [self.options.seed + episode for episode in self._episodes],
            "groups": {name: [short[k] for k in own] for name, own in self._groups.items()},
            "conditions": {
                self._name(cell, level): {"env": self._name(cell, None), "noise": level}
                for cell in range(len(self._cells))
                for level in self._levels
            },
            "tiles": list(self._tiles.values()),
        }

    @override
    def size(self) -> tuple[int, str]:
        count = len(self._field.entrants) * len(self._cells) * len(self._levels)
        return count * len(self._episodes), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        for index, conditions in enumerate(self._conditions):
            is_filmed = any(each.label for each in conditions)
            evaluation = Evaluation(
                f"env {index}",
                conditions,
                self._measure,
                self.options.batch_size,
                for_pictures=is_filmed,
            )
            yield evaluation, partial(self._reduce, is_last=index == len(self._cells) - 1)

    def _check_size(self) -> None:
        if len(self._groups) > MAX_ENTRANTS:
            raise UserError(
                f"There are {len(self._groups)} entrants, and the limit is {MAX_ENTRANTS}. Choose "
                f"fewer, for example with {Flag('trial')}, or plot them all with `sweep`."
            )
        if self.size()[0] > MAX_EPISODES:
            raise UserError(
                f"This would take {self.size()[0]:,} episodes, and the limit is {MAX_EPISODES:,}. "
                f"Lower {Flag('episodes')}."
            )

    def _name(self, cell: int, level: float | None) -> str:
        """Return what the tables call an env of the grid under a level of noise."""
        has_noise = level is not None and self.options.observation_noise
        return ", ".join(
            [
                *cell_words(self.options.shown_cells[cell]),
                *([f"noise={level:g}"] if has_noise else []),
            ]
        )

    def _choose_tiles(self) -> dict[tuple[int, float, int], str]:
        """Return the label of each tile of the video, by its env, its noise and its trial."""
        tiles = {
            (cell, level, members[0]): " · ".join(filter(None, [name, self._name(cell, level)]))
            for cell in range(len(self._cells))
            for level in self._levels
            for name, members in self._groups.items()
            if self.options.save_video
        }
        if len(tiles) > MAX_TILES:
            warnings.warn(
                f"The video shows the first {MAX_TILES} of {len(tiles)} tiles.", stacklevel=2
            )
        return dict(list(tiles.items())[:MAX_TILES])

    def _conditions_in(self, cell: int) -> list[Condition]:
        """Return the conditions of one env, and refuse any that cannot be played or measured."""
        options = self.options
        with naming_cell(self._cells[cell]):
            field = self._field.in_env(self._cells[cell])
            own = own_lineups(field, options.focal, plays_first=bool(options.from_step))
            first = self.condition_of(
                with_policy_map(own[0], field), "", self._episodes, field.host
            )
            self._absent = absent_patterns(first, options, options.without, None)
            lineups = [
                with_policy_map(each, field)
                .without(self._absent, self.stand_in)
                .after(each, options.from_step)
                for each in own
            ]
            conditions = [
                replace(
                    first, lineup=lineup, noise=level, label=self._tiles.get((cell, level, k), "")
                )
                for level in self._levels
                for k, lineup in enumerate(lineups)
            ]
            for metric in self._metrics:
                metric.check(field.host)
            for condition in conditions:
                condition.check(options)
            try_out(conditions[: len(lineups)], self._metrics, options)
        return conditions

    def _measure(self, totals: EpisodeTotals) -> list[float]:
        """Return the metrics, and then the sum and the size of the returns, and their number."""
        check_finite_returns(totals)
        returns = list(totals.returns.values())
        return [
            *(each(totals) for each in self._metrics),
            sum(returns),
            sum(map(abs, returns)),
            len(returns),
        ]

    def _reduce(self, measured: Measured, *, is_last: bool) -> Estimates:
        self._measured.append(measured)
        if not is_last:
            return Estimates()
        # [envs, levels, trials, episodes, numbers]
        shape = (
            len(self._cells),
            len(self._levels),
            len(self._field.entrants),
            len(self._episodes),
            -1,
        )
        values = np.array(self._measured, float).reshape(shape)
        for index, metric in enumerate(self._metrics):
            metric.check_defined(values[..., index].ravel().tolist())
        self._warn_of_empty_comparisons(values)
        bounds = {
            each.name: bounds_of(each.name, int(values[..., -1].max())) for each in self._metrics
        }
        return tables_of(list(self._samples(values)), bounds, self.options.seed)

    def _samples(self, values: Any) -> Iterator[Sample]:
        count, trials = len(self._field.entrants), without_shared_folder(self._field.labels)
        for cell, place in np.ndindex(values.shape[:2]):
            prints: Sequence[Fingerprints] = self._measured[cell].fingerprints[place * count :]
            for index, metric in enumerate(self._metrics):
                for name, members in self._groups.items():
                    yield Sample(
                        name,
                        self._name(cell, self._levels[place]),
                        metric.name,
                        values[cell, place, members, :, index],
                        [trials[k] for k in members],
                        [prints[k] for k in members],
                    )

    def _warn_of_empty_comparisons(self, values: Any) -> None:
        played = {k: list(chain(*each.fingerprints)) for k, each in enumerate(self._measured)}
        warn_of_idle_keys(self._cells, [played])
        if self._metrics[0].name == METRICS[0] and cancel_out(values[..., -3], values[..., -2]):
            warnings.warn(
                "The returns sum to 0 in every episode, so their sum cannot tell the entrants "
                f"apart. Give them one side with {Flag('focal', 'GLOB')}, or use `crossplay`.",
                stacklevel=2,
            )
