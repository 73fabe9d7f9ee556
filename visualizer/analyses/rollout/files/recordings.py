"""Recordings, and the player that is made from them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import Block, EpisodeData
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import Capture
from visualizer.render import player
from visualizer.storage.output import EpisodeFiles, Folder, Output, episode_file

# A rollout with no save_dir records so many episodes, so that a notebook has some to show.
RECORDED_BY_DEFAULT = 10


def _is_recorded(options: RolloutOptions, episode: int) -> bool:
    is_cheap = episode < RECORDED_BY_DEFAULT or bool(options.pick) or not options.frames
    return options.shows("record") or (options.save_dir is None and is_cheap)


def recording_capture(options: RolloutOptions) -> Capture:
    """Return what must be kept of an episode to record it."""
    frames, key = math.inf if options.frames else 0, options.position
    return Capture(frames, options.frames, details=True, positions=True, position_key=key)


def write_episode(path: Path, episode: EpisodeData, options: RolloutOptions) -> None:
    """Write a recording. Frames that were captured only for a video are left out of it."""

    def without_frames() -> Iterator[Block]:
        return (replace(block, frames=None) for block in episode.blocks())

    write_recording(path, episode if options.frames else replace(episode, blocks=without_frames))


class Recordings(EpisodeFiles):
    """Writes episode_000.npz, episode_001.npz and so on."""

    suffix = ".npz"

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return _is_recorded(options, 0)

    @override
    def capture(self, episode: int) -> Capture | None:
        is_wanted = _is_recorded(self.options, episode)
        return recording_capture(self.options) if is_wanted else None

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        if self.capture(episode.totals.episode):
            write_episode(
                self.folder.path / self.name(episode.totals.episode), episode, self.options
            )


class Player(Output):
    """Writes replay.html. Episodes that `Recordings` leaves out are recorded in scratch space."""

    files = (r"replay\.html",)
    is_slow = shows_episodes = True

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.html

    @override
    def recover(self, folder: Folder, finished: int) -> list[str]:
        self.folder, finished = folder, 0 if self.options.pick else finished
        needed = map(self._recording, range(min(finished, player.MAX_EPISODES + 1)))
        return [path.name for path in needed if not path.exists()]

    @override
    def capture(self, episode: int) -> Capture | None:
        # One episode more than the player holds is recorded, so that it can warn of the rest.
        is_wanted = episode <= player.MAX_EPISODES or self.options.pick
        return recording_capture(self.options) if is_wanted else None

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        number = episode.totals.episode
        if self.capture(number) and not _is_recorded(self.options, number):
            write_episode(self._recording(number), episode, self.options)

    @override
    def finish(self) -> None:
        episodes: dict[int, list[str]] = defaultdict(list)
        for name, picked in self.folder.info.get("picked", {}).items():
            episodes[picked["episode"]].append(name)

        def scene(number: int) -> list[EpisodeData]:
            episode = read_recording(self._recording(number))
            return [replace(episode, label=" · ".join([episode.label, *episodes.get(number, ())]))]

        scenes = map(scene, episodes or range(len(self.folder.info["seeds"])))
        player.save_page(self.folder.path / "replay.html", scenes)

    def _recording(self, episode: int) -> Path:
        is_kept = _is_recorded(self.options, episode)
        place = self.folder.path if is_kept else self.folder.scratch
        return place / episode_file(episode, ".npz")
