"""An evaluation plays every entrant on the same seeds, in each env and under each noise."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.analysis import Reduction, check_finite_returns
from visualizer.analyses.evaluate import EvaluateOptions
from visualizer.analyses.evaluate.entrants import entrant_groups, own_lineups, with_policy_map
from visualizer.analyses.evaluate.tables import Sample, tables_of
from visualizer.analyses.grid import GridAnalysis
from visualizer.analyses.metric import settings_of
from visualizer.analyses.outputs import MAX_TILES
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.fingerprints import Fingerprints
from visualizer.episodes.metrics import METRICS, bounds_of, cancel_out
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.loading.field import Field
from visualizer.loading.plan import Condition
from visualizer.options.playing import MAX_EPISODES
from visualizer.options.references import without_shared_folder
from visualizer.policies.lineup import Lineup
from visualizer.storage.output import Estimates

MAX_ENTRANTS = 50
_FIRST_STEPS, _WHOLE_EPISODES = 3, 3  # how much is played ahead, to refuse what would fail late


class EvaluateAnalysis(GridAnalysis[EvaluateOptions]):
    """Plays one evaluation for each env of the grid, with a condition for each noise and trial."""

    command, usual_episodes = "evaluate", 30

    def __init__(self, field: Field, options: EvaluateOptions) -> None:
        usual = f"return:{','.join(options.focal)}" if options.focal else METRICS[0]
        super().__init__(field.run, options, usual)
        self._field, self._groups = field, entrant_groups(field)
        self._levels = options.observation_noise or [0.0]
        self._check_size()
        self._absent: Sequence[str] = ()
        self._tiles = self._choose_tiles()
        self._conditions = list(map(self._conditions_in, self.cells))
        for metric in self.metrics:
            metric.warns = False  # The preview has shown that the env reports its info.
        self._measured: list[Measured] = []

    @override
    def info(self) -> dict[str, Any]:
        labels = self._field.labels
        resolved = {"entrants": labels, "absent": self._absent, **settings_of(self.metrics)}
        short = without_shared_folder(labels)
        return self.described(resolved, [each.lineup for each in self._conditions[0]]) | {
            "groups": {name: [short[k] for k in own] for name, own in self._groups.items()},
            "conditions": {
                self._name(cell, level): {"env": self._name(cell, None), "noise": level}
                for cell in self.cells
                for level in self._levels
            },
            "tiles": list(self._tiles.values()),
        }

    @override
    def size(self) -> tuple[int, str]:
        count = len(self._field.entrants) * len(self.cells) * len(self._levels)
        return count * len(self.episodes), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        for cell, conditions in enumerate(self._conditions):
            is_filmed = any(each.label for each in conditions)
            evaluation = Evaluation(
                f"env {cell}", conditions, self._measure, for_pictures=is_filmed
            )
            yield evaluation, partial(self._reduce, cell)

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
        return ", ".join([*self.words_for(cell), *([f"noise={level:g}"] if has_noise else [])])

    def _choose_tiles(self) -> dict[tuple[int, float, int], str]:
        """Return the label of each tile of the video, by its env, its noise and its trial."""
        tiles = {
            (cell, level, members[0]): " · ".join(filter(None, [name, self._name(cell, level)]))
            for cell in self.cells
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
        with self.checking(cell):
            field = self._field.in_env_of(self.load(self.run, cell, plays=False))
            own = own_lineups(field, self.options.focal, plays_first=bool(self.options.from_step))
            first = self.condition_of(with_policy_map(own[0], field), "", self.episodes, field.run)
            self._absent = self.absent_patterns(first, self.options.without)

            def in_play(lineup: Lineup) -> Lineup:
                changed = with_policy_map(lineup, field).without(self._absent, self.stand_in)
                return self.taking_over(changed, lambda: lineup)

            lineups = list(map(in_play, own))
            conditions = [
                replace(
                    first, lineup=each, noise=level, label=self._tiles.get((cell, level, k), "")
                )
                for level in self._levels
                for k, each in enumerate(lineups)
            ]
            self.check(field.run, conditions)
            self._check_infos(conditions[: len(lineups)])
        return conditions

    def _check_infos(self, conditions: Sequence[Condition]) -> None:
        """Play each condition's first steps, and refuse a metric whose info does not come.

        An info may come only at the end or with a rare event, so whole episodes are then tried.
        """

        def play(count: int, steps: int | None) -> list[EpisodeTotals]:
            few = [replace(each, episodes=each.episodes[:count]) for each in conditions]
            return list(self.preview(few, steps))

        played = play(1, _FIRST_STEPS + conditions[0].lineup.from_step)
        if any(metric.missing_from(played) for metric in self.metrics):
            played += play(_WHOLE_EPISODES, None)
        for metric in self.metrics:
            if missing := metric.missing_from(played):
                raise UserError(
                    f"{Flag('metric', metric.name)} cannot be measured. In {_WHOLE_EPISODES} "
                    f"episodes of each entrant, the env gave {missing} If the info tells of a rare "
                    "event, have the env give 0 on the other steps."
                )
            if metric.name == "peace":
                metric(played[0])  # This refuses an env that reports no tags.

    def _measure(self, totals: EpisodeTotals) -> list[float]:
        """Return the metrics, and then the sum and the size of the returns, and their number."""
        check_finite_returns(totals)
        returns = list(totals.returns.values())
        return [
            *(each(totals) for each in self.metrics),
            sum(returns),
            sum(map(abs, returns)),
            len(returns),
        ]

    def _reduce(self, cell: int, measured: Measured) -> Estimates:
        self._measured.append(measured)
        self.note_played("all entrants", cell, measured)
        if cell != self.cells[-1]:
            return Estimates()
        sizes = map(len, (self.cells, self._levels, self._field.entrants, self.episodes))
        values = np.array(self._measured, float).reshape(*sizes, -1)
        for index, metric in enumerate(self.metrics):
            metric.check_defined(values[..., index].ravel().tolist())
        self._warn_of_empty_comparisons(values)
        bounds = {
            each.name: bounds_of(each.name, int(values[..., -1].max())) for each in self.metrics
        }
        return tables_of(list(self._samples(values)), bounds, self.options.seed)

    def _samples(self, values: Any) -> Iterator[Sample]:
        count, trials = len(self._field.entrants), without_shared_folder(self._field.labels)
        for cell, place in np.ndindex(values.shape[:2]):
            prints: Sequence[Fingerprints] = self._measured[cell].fingerprints[place * count :]
            for index, metric in enumerate(self.metrics):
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
        self.warn_of_idle_keys()
        if self.metrics[0].name == METRICS[0] and cancel_out(values[..., -3], values[..., -2]):
            warnings.warn(
                "The returns sum to 0 in every episode, so their sum cannot tell the entrants "
                f"apart. Give them one side with {Flag('focal', 'GLOB')}, or use `crossplay`.",
                stacklevel=2,
            )
