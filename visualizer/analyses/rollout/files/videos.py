"""The output that writes a video of each episode."""

import warnings
from pathlib import Path

from typing_extensions import override

from visualizer.analyses.rollout.options import RolloutOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import Capture
from visualizer.render.video.size import for_video
from visualizer.storage.output import EpisodeFiles


class Videos(EpisodeFiles):
    """Writes episode_000.mp4 and so on. If the env has no picture, it raises at the end."""

    def __init__(self, options: RolloutOptions) -> None:
        super().__init__(options)
        self.suffix = f".{options.video_format}"
        self._capture = for_video(options, options.position)
        self._has_picture = True

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.shows("save_video")

    @override
    def capture(self, episode: int) -> Capture | None:
        return None if episode % self.options.video_every else self._capture

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        from visualizer.render.video.encoding import NoPicture, save_video

        if self.capture(episode.totals.episode) and self._has_picture:
            try:
                save_video(self.path(episode.totals.episode), episode, self.options)
            except NoPicture as error:
                self._has_picture = False
                # --pick films by default, so a missing video is an error only if it was asked for.
                self.failure = str(error) if self.options.save_video else ""
                warnings.warn(
                    "The env has no picture. Play goes on, so that the tables are still written.",
                    stacklevel=2,
                )

    def path(self, episode: int) -> Path:
        """Return where an episode's video goes."""
        return self.folder.path / self.name(episode)
