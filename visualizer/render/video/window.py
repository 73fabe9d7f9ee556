"""A live matplotlib window."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from visualizer.core import Array
from visualizer.episodes.data import Appearance, EpisodeTotals
from visualizer.errors import Flag, NoPicture, UserError
from visualizer.options.playing import VideoOptions
from visualizer.render.video.canvas import Canvas


class Window:
    """Shows the pictures that a video would have. If the user closes it, play goes on unseen."""

    def __init__(self, style: VideoOptions) -> None:
        from matplotlib import pyplot

        try:
            self._figure = pyplot.figure("visualize-rllib", facecolor="black")
        except ImportError as error:
            raise UserError(_no_display()) from error
        if self._figure.canvas.required_interactive_framework is None:
            pyplot.close(self._figure)
            raise UserError(_no_display())
        self._pyplot, self._style = pyplot, style
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._shown_agents: object = None
        self._image: Any = None

    def show(
        self, frame: Array | None, so_far: EpisodeTotals, appearance: Mapping[str, Appearance]
    ) -> None:
        """Draw a step, and wait for one frame's time."""
        if frame is None and not so_far.steps:
            return  # Some envs can draw only once they have stepped.
        if frame is None:
            raise NoPicture
        if not self._pyplot.fignum_exists(self._figure.number):
            return
        agents = so_far.episode, [(agent.agent, agent.policy) for agent in so_far.agents]
        if agents != self._shown_agents:
            self._shown_agents = agents
            self._canvas = Canvas(self._style, frame, replace(so_far, kpis=()), appearance)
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
        """Close the window."""
        self._pyplot.close(self._figure)


def _no_display() -> str:
    return (
        f"{Flag('render', True)} needs a display, and matplotlib found none that it can use. Use "
        f"{Flag('save_video', True)} or {Flag('html', True)} instead, or run on a desktop with Tk "
        "or Qt installed."
    )
