"""The outputs of a search: its two large tables, and the pictures of what it has found."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from visualizer.analyses.find import FindOptions
from visualizer.analyses.rollout.files.recordings import Recordings, recording_capture
from visualizer.analyses.rollout.files.steps import StepsTable
from visualizer.analyses.rollout.files.totals import TotalsTable
from visualizer.episodes.data import Block, EpisodeData, Track
from visualizer.episodes.sights import places_in
from visualizer.episodes.spool import Capture
from visualizer.render import player
from visualizer.storage.output import Output
from visualizer.storage.steps_file import STEPS_FILE, read_steps
from visualizer.storage.tables import read_table

if TYPE_CHECKING:
    import pandas as pd


class Totals(TotalsTable):
    """Writes totals.csv."""


class Steps(StepsTable):
    """Writes steps.parquet. A search for moments adds where each agent is after the step.

    Attributes:
        action_names: The name of each action by its number, where all agents agree on that.
    """

    def __init__(self, options: FindOptions) -> None:
        super().__init__(options)
        self.action_names: dict[int, str] = {}

    @classmethod
    @override
    def is_wanted(cls, options: FindOptions) -> bool:  # type: ignore[override]
        return True

    @override
    def capture(self, episode: int) -> Capture:
        places = Capture(
            positions=self.options.when is not None, position_key=self.options.position
        )
        return super().capture(episode) | places

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        super().add_episode(episode)
        kinds = {(tuple(e.action_names or ()), e.first_action) for e in episode.appearance.values()}
        self.action_names = dict(enumerate(*kinds.pop())) if len(kinds) == 1 else {}

    @override
    def columns(self, episode: EpisodeData, block: Block) -> Track:
        columns = super().columns(episode, block)
        if not (
            columns and self.options.when is not None and (places := places_in(episode, block))
        ):
            return columns
        found = np.full((len(columns["step"]), 2), np.nan)
        for agent, rows in places.items():
            own = np.flatnonzero(columns["agent"] == agent)
            _, ours, theirs = np.intersect1d(
                columns["step"][own] + 1, rows[:, 0], return_indices=True
            )
            found[own[ours]] = rows[theirs, 1:]
        return columns | {"x": found[:, 0], "y": found[:, 1]}

    def pieces(self) -> Iterator["pd.DataFrame"]:
        """Write the table, and yield it in pieces of whole episodes."""
        self.finish()
        return read_steps(self.folder.path / STEPS_FILE)


class Shown(Recordings):
    """Records the episodes that are shown."""

    @classmethod
    @override
    def is_wanted(cls, options: FindOptions) -> bool:  # type: ignore[override]
        return options.html or options.save_video

    @override
    def capture(self, episode: int) -> Capture:
        return recording_capture(self.options)


class Pictures(Output):
    """Writes the player, the reel and the chart, from the recordings and found.csv."""

    is_slow = True

    @override
    def writes(self, name: str) -> bool:
        options = self.options
        own = {"replay.html": options.html, f"found.{options.video_format}": options.save_video}
        return bool(own.get(name, options.when is not None and name == self.chart_file("found")))

    @override
    def finish(self) -> None:
        from visualizer.analyses.find.scenes import clips_of, scenes_of

        path, info, options = self.folder.path, self.folder.info, self.options
        if (found := read_table(path / "found.csv")).empty:
            return
        scenes = scenes_of(path, found, info)
        if options.when is not None:
            from visualizer.analyses.find.chart import found_chart

            chart = found_chart(found, info, scenes[0][0] if scenes else None)
            chart.write(path / self.chart_file("found"))
        if options.html:
            player.save_page(path / "replay.html", scenes)
        if options.save_video:
            from visualizer.render.video.encoding import save_reel

            save_reel(path / f"found.{options.video_format}", clips_of(scenes), options)
