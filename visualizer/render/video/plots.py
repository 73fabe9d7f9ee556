"""Plots of an episode's series, which grow step by step."""

import math
from collections import defaultdict
from typing import Any

import cv2
import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.overview import MOST_AGENTS, Overview
from visualizer.render.numbers import short
from visualizer.render.palette import line_colors
from visualizer.render.video.lettering import BACKGROUND, FAINT, INK, RULE, lettering, write_number

_MOST_VALUES = 4
_WIDTH, _PLOT_HEIGHT, _LINE, _MARGIN, _AXIS, _VALUE = 420, 146, 20, 12, 56, 62
_FIXED_POINT = 4  # OpenCV takes coordinates with this many binary places.


class Plots:
    """Draws all curves once, faint and bright, and then uncovers the bright ones as time passes.

    Attributes:
        names: The series that it shows.
    """

    def __init__(
        self, episode: EpisodeData, overview: Overview, names: list[str], more: int, columns: int
    ) -> None:
        """`more` is the number of the series that are not shown."""
        self.names, rows = names, max(math.ceil(len(names) / columns), 1)
        shape = rows * _PLOT_HEIGHT + 2 * _LINE, columns * _WIDTH, 3
        self._pixels = np.full(shape, BACKGROUND, np.uint8)
        colors, width = line_colors(episode), _WIDTH
        self._plots = {}
        for index, name in enumerate(self.names):
            row, column = divmod(index, columns)
            area = self._pixels[row * _PLOT_HEIGHT :, column * width :][:_PLOT_HEIGHT, :width]
            self._plots[name] = _Plot(area, name, overview, colors, episode.totals.steps)
        notes = [f"Steps 0 to {episode.totals.steps} run from left to right."]
        notes += [f"Not shown: {more:,} more series."] * bool(more)
        is_crowded = len(episode.totals.agents) > MOST_AGENTS
        notes += [f"Only the first {MOST_AGENTS} agents have lines."] * is_crowded
        _write(self._pixels[-_LINE:, _MARGIN:], " ".join(notes), 11, FAINT)

    def draw(self, time: int, changes: list[tuple[str, str, Any]]) -> Array:
        """Return the picture after `time` steps. The next call reuses the array."""
        texts: dict[str, list[str]] = defaultdict(list)
        for name, agent, value in changes:
            if isinstance(value, str):
                texts[f"{name.removeprefix('info.')}: {value}"] += [agent] * bool(agent)
            elif name in self._plots:
                self._plots[name].show_value(agent, value)
        if texts:
            told = (text + f" ({', '.join(who)})" * bool(who) for text, who in texts.items())
            line = self._pixels[-2 * _LINE : -_LINE, _MARGIN:]
            _write(line, f"Step {time} · {' · '.join(told)}", 13, INK)
        for plot in self._plots.values():
            plot.advance(time)
        return self._pixels


class _Plot:
    def __init__(
        self, area: Array, name: str, overview: Overview, colors: dict[str, Any], steps: int
    ) -> None:
        curves, self._colors, self._steps = overview.curves[name], colors, max(steps, 1)
        low, high = overview.range_of(name)
        if low == high:
            low, high = low - 1, high + 1
        _write(area[8 : 8 + _LINE, _MARGIN:], name.removeprefix("info."), 13, INK, bold=True)
        self._live = area[_LINE + 14 : -8, _AXIS + 6 : -_VALUE - 16]
        write_number(area[_LINE + 10 :][:14, :_AXIS], _narrow(high), 11, FAINT)
        write_number(area[-20:][:14, :_AXIS], _narrow(low), 11, FAINT)
        height, width = self._live.shape[:2]
        self._live[[2, -3]] = RULE
        self._bright, self._column = self._live.copy(), 0
        for order, (agent, curve) in enumerate(curves.items()):
            times, values = curve.points()
            x, y = (
                times / self._steps * (width - 1),
                2 + (high - values) / (high - low) * (height - 5),
            )
            # Each line lies a little lower than the last, so that equal series all show.
            points = np.c_[x, y + (order - (len(curves) - 1) / 2) * 2 / len(curves)]
            _draw_line(self._bright, points, colors[agent], 1 if steps > 150 else 2)
        self._live[:] = np.rint(0.25 * self._bright + 0.75 * np.array(BACKGROUND))
        tops = range(_LINE + 14, _LINE + 14 + _LINE * _MOST_VALUES, _LINE)
        self._values = {
            agent: area[top : top + _LINE - 2, -_VALUE - 14 : -14]
            for agent, top in zip(curves, tops, strict=False)
        }

    def show_value(self, agent: str, value: float) -> None:
        if agent in self._values:
            red, green, blue = (min(part + 40, 255) for part in self._colors[agent])
            write_number(self._values[agent], _narrow(value), 12, (red, green, blue))

    def advance(self, time: int) -> None:
        column = round(time / self._steps * (self._live.shape[1] - 1))
        self._live[:, self._column : column] = self._bright[:, self._column : column]
        self._live[:, column], self._column = FAINT, column


def _narrow(value: float) -> str:
    """Write a number in at most eight characters."""
    text = "NaN" if math.isnan(value) else short(value)
    return text if len(text) <= 8 else f"{value:.1e}"


def _draw_line(picture: Array, points: Array, color: Any, thickness: int) -> None:
    fixed = np.rint(points * 2**_FIXED_POINT).astype(np.int32)
    if len(fixed) == 1:
        cv2.circle(picture, fixed[0].tolist(), 3 << _FIXED_POINT, color, -1, shift=_FIXED_POINT)
    cv2.polylines(picture, [fixed], False, color, thickness, cv2.LINE_AA, _FIXED_POINT)


def _write(
    area: Array, text: str, size: int, color: tuple[int, int, int], *, bold: bool = False
) -> None:
    area[:] = lettering(text, area.shape[:2], size, color, bold=bold)
