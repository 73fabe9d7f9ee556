"""A video of each episode, and one of a sweep."""

import math
import warnings
from functools import partial
from pathlib import Path

from typing_extensions import override

from visualizer.config import RolloutOptions, VideoOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import Capture
from visualizer.errors import UserError
from visualizer.outputs.output import EpisodeFiles, Folder, Output
from visualizer.outputs.video_size import video_scale


class Videos(EpisodeFiles):
    """Writes episode_000.mp4 and on. If the env has no picture, that is an error at the end."""

    def __init__(self, options: RolloutOptions) -> None:
        super().__init__(options)
        self.suffix = f".{options.video_format}"
        self._capture = _for_video(options, options.position)
        self._no_picture: UserError | None = None

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.shows("save_video")

    @override
    def capture(self, episode: int) -> Capture | None:
        return None if episode % self.options.video_every else self._capture

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        from visualizer.outputs.video import NoPicture, save_video

        if self.capture(episode.totals.episode) and not self._no_picture:
            try:
                save_video(self.path(episode.totals.episode), episode, self.options)
            except NoPicture as error:
                self._no_picture = error
                warnings.warn("The env has no picture. Playing on for the tables.", stacklevel=2)

    @override
    def check(self) -> None:
        if self._no_picture and self.options.save_video:
            raise UserError(f"{self._no_picture} The tables are in {self.folder.path}.")

    def path(self, episode: int) -> Path:
        """Return where an episode's video goes."""
        return self.folder.path / self.name(episode)


class SweepVideo(Output):
    """Writes sweep.mp4, from a recording in scratch space of each condition's first episode."""

    command = "sweep"
    is_slow = shows_episodes = True
    _no_picture: UserError | None = None

    @classmethod
    @override
    def is_wanted(cls, options: VideoOptions) -> bool:
        return options.save_video

    @override
    def writes(self, name: str) -> bool:
        return name == f"sweep.{self.options.video_format}"

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._tiles = {
            read_recording(each).label: each for each in sorted(folder.scratch.glob("*.npz"))
        }

    @override
    def capture(self, episode: int) -> Capture | None:
        return None if episode else _for_video(self.options)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        if episode.totals.episode == 0:
            path = self.folder.scratch / f"{len(self._tiles):06}.npz"
            write_recording(self._tiles.setdefault(episode.label, path), episode)

    @override
    def finish(self) -> None:
        from visualizer.outputs.video import NoPicture, save_tiled_video

        scene = list(map(read_recording, self._tiles.values()))
        path = self.folder.path / f"sweep.{self.options.video_format}"
        try:
            if scene:
                save_tiled_video(path, [scene], self.options)
        except NoPicture as error:
            self._no_picture = error

    @override
    def check(self) -> None:
        if self._no_picture:
            raise UserError(f"{self._no_picture} The tables are in {self.folder.path}.")


def _for_video(options: VideoOptions, position_key: str | None = None) -> Capture:
    return Capture(
        options.video_length + 1 if options.video_length else math.inf,
        positions=options.style == "pretty",
        position_key=position_key,
        check_frame=partial(video_scale, options.scale),
    )
