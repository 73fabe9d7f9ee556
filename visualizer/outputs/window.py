"""A live matplotlib window."""

from collections.abc import Mapping
from typing import Any

from visualizer.core import Array, UserError
from visualizer.metrics import EpisodeTotals
from visualizer.outputs.canvas import Canvas
from visualizer.outputs.style import VideoStyle
from visualizer.outputs.tracks import Looks
from visualizer.outputs.video import NoPicture

_NO_DISPLAY = (
    "--render needs a display, and matplotlib found none that it can use. Use --save-video or "
    "--html instead, or run on a desktop with Tk or Qt installed."
)


class Window:
    """Closing it lets play run on unseen."""

    def __init__(self, style: VideoStyle) -> None:
        from matplotlib import pyplot

        try:
            self._figure = pyplot.figure("visualize-rllib", facecolor="black")
        except ImportError as error:
            raise UserError(_NO_DISPLAY) from error
        if self._figure.canvas.required_interactive_framework is None:
            pyplot.close(self._figure)
            raise UserError(_NO_DISPLAY)
        self._pyplot, self._style = pyplot, style
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._cast: object = None
        self._image: Any = None

    def show(self, frame: Array | None, so_far: EpisodeTotals, looks: Mapping[str, Looks]) -> None:
        if frame is None:
            raise NoPicture
        if not self._pyplot.fignum_exists(self._figure.number):
            return
        cast = so_far.episode, [(agent.agent, agent.policy) for agent in so_far.agents]
        if cast != self._cast:
            self._cast = cast
            self._canvas = Canvas(self._style, frame, so_far, looks)
            self._image = None
        picture = self._canvas.draw(frame, so_far.steps, [agent.reward for agent in so_far.agents])
        if self._image is None:
            self._axes.clear()
            self._axes.set_axis_off()
            self._figure.set_size_inches(
                picture.shape[1] / self._figure.dpi, len(picture) / self._figure.dpi
            )
            self._image = self._axes.imshow(picture, interpolation="nearest")
        self._image.set_data(picture)
        self._pyplot.pause(1 / self._style.fps)

    def close(self) -> None:
        self._pyplot.close(self._figure)
