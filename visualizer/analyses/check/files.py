"""The outputs of a check."""

import math
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

from typing_extensions import override

from visualizer.analyses.check import CheckOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.recording import write_recording
from visualizer.episodes.spool import Capture
from visualizer.episodes.steps import step_columns, with_episode
from visualizer.storage.output import Estimates, Output
from visualizer.storage.steps_file import STEPS_FILE, StepsLog, read_steps
from visualizer.storage.tables import cells, read_table, write_table

if TYPE_CHECKING:
    import pandas as pd

VIDEO, TYPICAL = "typical.mp4", "example_0.npz"
_MOST_CELLS, _LONGEST_VIDEO = 5_000_000, 300


class Steps(Output):
    """Collects the steps of one player at a time, as long as they fit into a small table."""

    is_resumable = False
    _log: StepsLog | None = None
    _cells = 0

    @override
    def capture(self, episode: int) -> Capture | None:
        return Capture(series=True) if self._cells < _MOST_CELLS else None

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        for block in episode.blocks():
            if self._cells < _MOST_CELLS and (columns := step_columns(episode, block)):
                self._log = self._log or StepsLog(self.folder.scratch / "steps.log", 0)
                self._log.add(with_episode(episode, columns))
                self._cells += len(columns["step"]) * len(columns)

    def take(self) -> "pd.DataFrame | None":
        """Return the table of the steps so far, and begin a new one."""
        import pandas as pd

        if self._log is None:
            return None
        self._log.publish(path := self.folder.scratch / STEPS_FILE)
        self.close()
        return pd.concat(read_steps(path), ignore_index=True)

    @override
    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log, self._cells = None, 0


class Examples(Output):
    """Records the episodes that the page shows, and films the typical one.

    Attributes:
        names: The file of each episode of the player that is being played again.
    """

    files = (r"example_\d+\.npz", r"typical\.mp4")
    is_slow = shows_episodes = True

    def __init__(self, options: CheckOptions) -> None:
        super().__init__(options)
        self.names: dict[int, str] = {}

    @override
    def capture(self, episode: int) -> Capture:
        return Capture(math.inf, details=True, positions=True)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        from visualizer.render.video.encoding import save_video

        write_recording(self.folder.path / (name := self.names[episode.totals.episode]), episode)
        if name == TYPICAL:
            style = replace(self.options, video_length=_LONGEST_VIDEO)
            with warnings.catch_warnings(action="ignore"):  # The user has asked for no video.
                save_video(self.folder.path / VIDEO, episode, style)


class Overview(Output):
    """Writes totals.csv, whose first row is its header, and the chart of the KPIs over training."""

    @override
    def writes(self, name: str) -> bool:
        # The report is made from the finished folder, and must not replace a file of the user's.
        return name in ("totals.csv", self.chart_file("overview"), "report.html", "tables.tex")

    @override
    def add_estimates(self, estimates: Estimates) -> None:
        if rows := estimates.rows.get("totals"):
            write_table(self.folder.path / "totals.csv", cells(rows[0]), rows[1:])

    @override
    def finish(self) -> None:
        from visualizer.analyses.check.chart import overview_chart

        if chart := overview_chart(read_table(self.folder.path / "overview.csv"), self.folder.info):
            chart.write(self.folder.path / self.chart_file("overview"))
