"""The output that writes steps.parquet."""

from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import Block, EpisodeData, Track
from visualizer.episodes.spool import Capture
from visualizer.episodes.steps import step_columns, with_episode
from visualizer.storage.output import Folder, Output
from visualizer.storage.steps_file import STEPS_FILE, StepsLog

_LOG = "steps.log"


class StepsTable(Output):
    """Writes the table of steps, once all episodes are there."""

    files = (r"steps\.parquet",)
    _is_written = False

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.record and not options.pick

    @override
    def recover(self, folder: Folder, finished: int) -> list[str]:
        return [] if (folder.scratch / _LOG).exists() else [STEPS_FILE]

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._log = StepsLog(folder.scratch / _LOG, finished)

    @override
    def capture(self, episode: int) -> Capture:
        return Capture(series=True, estimates=True)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        for block in episode.blocks():
            if columns := self.columns(episode, block):
                self._log.add(with_episode(episode, columns))

    def columns(self, episode: EpisodeData, block: Block) -> Track:
        """Return the columns of a block."""
        return step_columns(episode, block)

    @override
    def close(self) -> None:
        self._log.close()

    @override
    def finish(self) -> None:
        if not self._is_written:
            self._log.publish(self.folder.path / STEPS_FILE)
        self._is_written = True
