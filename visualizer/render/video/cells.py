"""Draw an array as square cells."""

import math
from functools import lru_cache

import cv2
import numpy as np

from visualizer.core import Array
from visualizer.render.video.lettering import blank, stamp
from visualizer.render.video.tiles import resize_into

_GAP = 4


def draw_cells(area: Array, colors: Array, numbers: Array | None = None) -> None:
    """Fill an area with coloured cells. Large ones are set apart, and show their numbers."""
    size = min(area.shape[0] / colors.shape[0], area.shape[1] / colors.shape[1])
    size = math.floor(size) if size >= 1 else size
    height, width = (max(int(size * each), 1) for each in colors.shape[:2])
    board = area[:height, (area.shape[1] - width) // 2 :][:, :width]
    resize_into(board, np.ascontiguousarray(colors))
    if size >= 14:
        cv2.copyTo(blank(board.shape), _lines(height, width, int(size)), board)
    if numbers is not None and size >= 28:
        cells = np.argwhere(~np.isnan(numbers))
        texts = [f"{round(numbers[tuple(cell)], 2):.3g}" for cell in cells]
        font = int(min(1.1 * size / max(map(len, ["00", *texts])), 26))
        for cell, text in zip(cells, texts, strict=True):
            stamp(board, text, font, (cell + 0.5) * size)


@lru_cache(16)
def _lines(height: int, width: int, size: int) -> Array:
    """Return a mask of the lines between cells of this size."""
    rows, columns = (np.arange(each) % size < (1 if size < 60 else 3) for each in (height, width))
    return np.asarray(rows[:, None] | columns, np.uint8)


def draw_amounts(area: Array, channels: Array, ranges: Array) -> None:
    """Draw a heat map of each of the first four channels that vary. `ranges` is [channels, 2]."""
    shown = np.flatnonzero(ranges[:, 0] < ranges[:, 1])[:4].tolist() or [0]
    count = math.ceil(math.sqrt(len(shown)))
    parts = [part for row in np.array_split(area, count) for part in np.array_split(row, count, 1)]
    for channel, part in zip(shown, parts, strict=False):
        values, (low, high) = channels[channel], ranges[channel]
        shades = np.nan_to_num((values - low) / ((high - low) or 1)).clip(0, 1)
        colors = cv2.applyColorMap((255 * shades).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
        draw_cells(part[:-_GAP, :-_GAP], colors[..., ::-1], values)
