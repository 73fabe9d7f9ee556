"""Observations, actions, rewards and infos over time: series.csv and its chart."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.series import Stretch, stretches
from visualizer.episodes.spool import Capture
from visualizer.storage.growing_table import GrowingTable, recover_table
from visualizer.storage.output import Folder, Output
from visualizer.storage.tables import as_text

_TABLE, _HEADER = "series.csv", ("episode", "step", "agent", "name", "value")


class SeriesFiles(Output):
    """Writes the series of all episodes as a table, and those of the first episode as a chart."""

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.series

    @override
    def writes(self, name: str) -> bool:
        return name in (_TABLE, self.chart_file("series"))

    @override
    def recover(self, folder: Folder, finished: int) -> list[str]:
        is_whole = recover_table(folder.path / _TABLE, folder.scratch, _HEADER)
        chart = self.chart_file("series")
        return [_TABLE] * (not is_whole) + [chart] * (not (folder.path / chart).exists())

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._table = GrowingTable(folder.path / _TABLE, folder.scratch, _HEADER, finished)

    @override
    def capture(self, episode: int) -> Capture:
        return Capture(series=True)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        for block in episode.blocks():
            if found := list(stretches(episode, block)):
                self._table.add(_rows(episode.totals.episode, found))
        self._table.commit()
        if episode.totals.episode == 0:
            from visualizer.analyses.rollout.chart import series_chart

            _warn_of_left_out(episode)
            series_chart(episode).write(self.folder.path / self.chart_file("series"))

    @override
    def close(self) -> None:
        self._table.publish()


def _rows(episode: int, found: Sequence[Stretch]) -> Iterator[tuple[Any, ...]]:
    steps = np.concatenate([each.steps for each in found])
    order = np.argsort(steps, kind="stable")
    owners = np.arange(len(found)).repeat([len(each.steps) for each in found])[order]
    agents = np.array([as_text(each.agent) for each in found], object)[owners]
    names = np.array([each.name for each in found], object)[owners]
    values = np.concatenate([_cells(each) for each in found])[order]
    return zip(repeat(episode), steps[order].tolist(), agents, names, values, strict=False)


def _cells(stretch: Stretch) -> Any:
    if stretch.is_text:
        return np.array(list(map(as_text, stretch.values.tolist())), object)
    # NumPy writes a float32 with no more digits than it has.
    return np.where(np.isnan(stretch.values), "", stretch.values.astype(str)).astype(object)


def _warn_of_left_out(episode: EpisodeData) -> None:
    parts = (part for each in episode.appearance.values() for part in each.left_out)
    if left_out := list(dict.fromkeys(parts)):
        warnings.warn(
            f"series.csv leaves out of the observations: {'; '.join(left_out)}.", stacklevel=2
        )
