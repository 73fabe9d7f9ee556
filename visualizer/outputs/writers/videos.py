"""A video of each episode."""

import math
import warnings
from functools import partial
from pathlib import Path

from typing_extensions import override

from visualizer.config import RolloutOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import Capture
from visualizer.errors import UserError
from visualizer.outputs.output import EpisodeFiles
from visualizer.outputs.video_size import video_scale


class Videos(EpisodeFiles):
    """Writes episode_000.mp4 and on. If the env has no picture, that is an error at the end."""

    suffix = ".mp4"

    def __init__(self, options: RolloutOptions) -> None:
        super().__init__(options)
        frames = options.video_length + 1 if options.video_length else math.inf
        self._capture = Capture(frames, check_frame=partial(video_scale, options.scale))
        self._no_picture: UserError | None = None

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.save_video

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
        if self._no_picture:
            raise UserError(f"{self._no_picture} The tables are in {self.folder.path}.")

    def path(self, episode: int) -> Path:
        """Return where an episode's video goes."""
        return self.folder.path / self.name(episode)
