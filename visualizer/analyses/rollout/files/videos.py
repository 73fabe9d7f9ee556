"""The outputs that film episodes, and that show play in a window while it happens."""

import gc
from pathlib import Path

from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.core import Transition
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import Capture
from visualizer.render.video.moments import for_video
from visualizer.storage.output import EpisodeFiles, Folder, Output
from visualizer.user_code.guarded_call import in_callers_thread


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


class LiveWindow(Output):
    """Shows each step, and writes no file."""

    is_live = True

    def __init__(self, options: RolloutOptions) -> None:
        from visualizer.render.video.window import Window

        super().__init__(options)
        self._window = in_callers_thread(Window, options)  # This fails if there is no display.
        self.close()

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.render

    @override
    def open(self, folder: Folder, finished: int) -> None:
        from visualizer.render.video.window import Window

        self._window = in_callers_thread(Window, self.options)

    @override
    def show_step(self, transition: Transition, so_far: EpisodeData) -> None:
        in_callers_thread(self._window.show, transition.frame(0), so_far.totals, so_far.appearance)

    @override
    def close(self) -> None:
        in_callers_thread(lambda: vars(self).pop("_window").close())
        in_callers_thread(gc.collect)  # Tk aborts if another thread collects its objects.
