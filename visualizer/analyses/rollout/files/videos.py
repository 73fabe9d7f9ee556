"""The output that writes a video of each episode."""

from pathlib import Path

from typing_extensions import override

from visualizer.analyses.rollout.options import RolloutOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import Capture
from visualizer.render.video.size import for_video
from visualizer.storage.output import EpisodeFiles


class Videos(EpisodeFiles):
    """Writes episode_000.mp4 and so on."""

    def __init__(self, options: RolloutOptions) -> None:
        super().__init__(options)
        self.suffix = f".{options.video_format}"
        self._capture = for_video(options, options.position)

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.shows("save_video")

    @override
    def capture(self, episode: int) -> Capture | None:
        return None if episode % self.options.video_every else self._capture

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        from visualizer.render.video.encoding import save_video

        if self.capture(episode.totals.episode):
            save_video(self.path(episode.totals.episode), episode, self.options)

    def path(self, episode: int) -> Path:
        """Return where an episode's video goes."""
        return self.folder.path / self.name(episode)
