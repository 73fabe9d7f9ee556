"""One picture of a video: the upscaled board with its agents' names, and a panel beside it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import cv2
import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import Appearance, EpisodeTotals
from visualizer.options.playing import VideoOptions
from visualizer.render.numbers import shortened
from visualizer.render.video.lettering import BACKGROUND, stamp
from visualizer.render.video.moments import Marks, short_names, video_scale
from visualizer.render.video.panel import Panel
from visualizer.render.video.tiles import fitted_size, resize_into

_MOST_NAMED = 30


class Canvas:
    """Draws the pictures of one episode's video."""

    def __init__(
        self,
        style: VideoOptions,
        first_frame: Array,
        totals: EpisodeTotals,
        appearance: Mapping[str, Appearance],
        shows_actions: bool = False,
    ) -> None:
        scale = video_scale(style.scale, first_frame)
        height, width = (scale * side for side in first_frame.shape[:2])
        self._panel = (
            Panel(totals, appearance, height, shows_actions) if style.style == "pretty" else None
        )
        rows, extra = self._panel.pixels.shape[:2] if self._panel else (height, 0)
        # H.264's colour planes need even sizes.
        self._pixels = np.zeros((rows + rows % 2, width + width % 2 + extra, 3), np.uint8)
        self._pixels[:] = BACKGROUND if self._panel else 0
        top = (rows - height) // 4 * 2
        self._board = self._pixels[top : top + height, :width]
        self._side = self._pixels[:rows, width + width % 2 :]
        is_named = self._panel and 1 < len(totals.agents) <= _MOST_NAMED
        names = short_names(list(totals.returns)) if is_named else {}
        self._names = {agent: shortened(name, 16) for agent, name in names.items()}
        self._name_size = max(round(0.65 * scale), height // 54, 10)

    def draw(
        self,
        frame: Array,
        step: int,
        returns: Sequence[float],
        marks: Marks | None = None,
        kpis: Sequence[float] = (),
        actions: Mapping[str, str] | None = None,
    ) -> Array:
        """Return the picture of a step. The next call reuses the array."""
        board, (height, width) = self._board, fitted_size(frame.shape, self._board.shape)
        if (height, width) != board.shape[:2]:  # The env's picture has changed its shape.
            top, left = (len(board) - height) // 2, (board.shape[1] - width) // 2
            board[:] = BACKGROUND
            board = board[top : top + height, left : left + width]
        resize_into(board, frame)
        for agent, (across, down, *way) in (marks or {}).items() if self._panel else ():
            if way:
                _outline(board, (across, down), len(board) / len(frame), int(way[0]))
            if self._names:
                self._write_name(board, self._names[agent], (across, down))
        if self._panel:
            self._side[:] = self._panel.update(step, returns, kpis, actions or {})
        return self._pixels

    def _write_name(self, board: Array, name: str, place: Sequence[float]) -> None:
        """Write a number on top of its agent, or a longer name above the agent."""
        above = (len(name) > 2) * 2 * self._name_size
        stamp(
            board, name, self._name_size, (place[1] * len(board) - above, place[0] * board.shape[1])
        )


def _outline(board: Array, place: Sequence[float], cell: float, way: int) -> None:
    """Draw a white frame around an agent's cell, with a tip on the side that it faces."""
    middle = place[0] * board.shape[1] - 0.5, place[1] * len(board) - 0.5
    points, white = np.rint(_corners(cell, way) + middle).astype(np.int32), (255, 255, 255)
    cv2.polylines(board, [points], True, white, max(int(cell) // 12, 1))
    cv2.fillPoly(board, [points[1:4]], white)


@lru_cache(64)
def _corners(cell: float, way: int) -> Array:
    corners = np.array([(-1, -1), (-0.55, -1), (0, -1.7), (0.55, -1), (1, -1), (1, 1), (-1, 1)])
    for _ in range(way):
        corners = corners @ [[0, 1], [-1, 0]]
    return np.asarray(corners * (cell - 1) / 2)
