"""The output that shows play in a window while it happens."""

from typing_extensions import override

from visualizer.analyses.rollout.options import RolloutOptions
from visualizer.core import Transition
from visualizer.episodes.data import EpisodeData
from visualizer.storage.output import Folder, Output
from visualizer.user_code.guarded_call import in_callers_thread


class LiveWindow(Output):
    """Shows each step, and writes no file."""

    is_live = True

    def __init__(self, options: RolloutOptions) -> None:
        from visualizer.render.video.window import Window

        super().__init__(options)
        in_callers_thread(lambda: Window(options).close())  # This fails if there is no display.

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
        in_callers_thread(self._window.close)
