"""Recordings, and the player that is made from them."""

from pathlib import Path

from typing_extensions import override

from visualizer.config import RolloutOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import FOR_RECORDING, Capture
from visualizer.outputs import player
from visualizer.outputs.output import Output

RECORDED_BY_DEFAULT = 10  # in a temporary folder, so that a notebook has episodes to show


def _is_recorded(options: RolloutOptions, episode: int) -> bool:
    return options.record or (options.save_dir is None and episode < RECORDED_BY_DEFAULT)


def _name(episode: int) -> str:
    return f"episode_{episode:03}.npz"


class Recordings(Output):
    """Writes episode_000.npz and on."""

    files = (r"episode_\d+\.npz",)
    is_slow = True

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return _is_recorded(options, 0)

    @override
    def capture(self, episode: int) -> Capture | None:
        return FOR_RECORDING if _is_recorded(self.options, episode) else None

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        if self.capture(episode.totals.episode):
            write_recording(self.folder.path / _name(episode.totals.episode), episode)


class Player(Output):
    """Writes replay.html. Episodes that `Recordings` leaves out are recorded in scratch space."""

    files = (r"replay\.html",)
    is_slow = True

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.html

    @override
    def capture(self, episode: int) -> Capture | None:
        # One more than it holds, so that it can say that there are more.
        return FOR_RECORDING if episode <= player.MAX_EPISODES else None

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        number = episode.totals.episode
        if self.capture(number) and not _is_recorded(self.options, number):
            write_recording(self._recording(number), episode)

    @override
    def finish(self) -> None:
        episodes = range(len(self.folder.info["seeds"]))
        scenes = ([read_recording(self._recording(episode))] for episode in episodes)
        player.save_page(self.folder.path / "replay.html", scenes)

    def _recording(self, episode: int) -> Path:
        is_kept = _is_recorded(self.options, episode)
        return (self.folder.path if is_kept else self.folder.scratch) / _name(episode)
