"""Draw an env's text as a terminal would show it: in a fixed-width font, with ANSI colours."""

import re
import warnings
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from rich.cells import cell_len
from rich.color import Color
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from visualizer.core import Array
from visualizer.system.fonts import face, fixed_width_font_for

MOST_COLUMNS, MOST_LINES = 200, 100
_WIDTH, _HEIGHT, _MARGIN = 560, 360, 16  # in pixels. The picture grows only for a large text.
_FONT_SIZES = range(40, 12, -1)
_CELL_WIDTH, _CELL_HEIGHT, _BASELINE = 0.6, 1.16, 0.93  # as shares of the font's size
_CLEAR_SCREEN = re.compile(r"\x1b\[[23]J|\x1bc|\f")
_BRIGHT = [(128, 135, 150), (255, 105, 97), (96, 214, 120), (250, 214, 90)]
_BRIGHT += [(112, 160, 255), (226, 130, 240), (90, 216, 226), (236, 239, 244)]
_THEME = TerminalTheme((12, 14, 19), _BRIGHT[-1], [(60, 66, 80), *_BRIGHT[1:]], _BRIGHT)

RGB = tuple[int, int, int]


class _Letter(NamedTuple):
    text: str
    ink: RGB
    paper: RGB
    bold: bool


class TextPainter:
    """Draws the texts of one episode, as large as the largest of them so far allows."""

    def __init__(self) -> None:
        self._columns = self._lines = 1

    def draw(self, text: str) -> Array:
        """Return the picture of a text, as [H, W, 3] uint8."""
        lines = _visible_lines(text)
        self._columns = max([self._columns, *(line.cell_len for line in lines)])
        self._lines = max(self._lines, len(lines))
        size = next(filter(self._fits, _FONT_SIZES), _FONT_SIZES[-1])
        height, width = self._extent(size)
        pixels = np.empty((max(height, _HEIGHT), max(width, _WIDTH), 3), np.uint8)
        pixels[0], top = _THEME.background_color, (len(pixels) - height) // 2 + _MARGIN
        pixels[1:] = pixels[0]
        for line in lines:
            tiles = [_tile(letter, size) for letter in _letters(line)]
            if tiles:
                row, left = np.hstack(tiles), (pixels.shape[1] - width) // 2 + _MARGIN
                area = pixels[top : top + len(row), left : left + row.shape[1]]
                area[:] = row[:, : area.shape[1]]
            top += _cell(size)[0]
        return pixels

    def _extent(self, size: int) -> tuple[int, int]:
        height, width = _cell(size)
        return self._lines * height + 2 * _MARGIN, self._columns * width + 2 * _MARGIN

    def _fits(self, size: int) -> bool:
        height, width = self._extent(size)
        return height <= _HEIGHT and width <= _WIDTH


def _visible_lines(text: str) -> list[Text]:
    shown = _CLEAR_SCREEN.split(text.rstrip())[-1].replace("\r\n", "\n").lstrip("\n")
    lines = list(Text.from_ansi(shown).split("\n"))
    for line in lines:
        line.expand_tabs(8)
    if len(lines) > MOST_LINES or any(line.cell_len > MOST_COLUMNS for line in lines):
        warnings.warn(
            f"The env's text is cut to its first {MOST_LINES} lines and {MOST_COLUMNS} columns.",
            stacklevel=1,
        )
        for line in lines[:MOST_LINES]:
            line.truncate(MOST_COLUMNS, overflow="crop")
    return lines[:MOST_LINES]


def _letters(line: Text) -> list[_Letter]:
    looks = [_look(Style.null())] * len(line.plain)
    for start, end, style in line.spans:
        looks[start:end] = [_look(style)] * len(looks[start:end])
    return [_Letter(text, *look) for text, look in zip(line.plain, looks, strict=True)]


@lru_cache(1024)
def _look(style: Style) -> tuple[RGB, RGB, bool]:
    ink = (style.color or Color.default()).get_truecolor(_THEME)
    paper = (style.bgcolor or Color.default()).get_truecolor(_THEME, foreground=False)
    if style.bgcolor and not style.color and sum(paper) > 384:
        ink = _THEME.background_color  # The usual light letters could not be read on this.
    return (paper, ink, bool(style.bold)) if style.reverse else (ink, paper, bool(style.bold))


def _cell(size: int) -> tuple[int, int]:
    return int(_CELL_HEIGHT * size), int(_CELL_WIDTH * size + 0.25)


@lru_cache(4096)
def _tile(letter: _Letter, size: int) -> Array:
    """Return the picture of one letter. A Chinese letter takes two cells, and an accent none."""
    height, width = _cell(size)
    image = Image.new("RGB", (width * cell_len(letter.text), height), letter.paper)
    if not image.width:
        return np.zeros((height, 0, 3), np.uint8)
    path = fixed_width_font_for(letter.text, letter.bold)
    # A letter from another font may be wider than its cells.
    share = min(1.1 * image.width / (face(path, size).getlength(letter.text) or 1), 1)
    place, font = (image.width / 2, round(_BASELINE * size)), face(path, int(share * size))
    ImageDraw.Draw(image).text(place, letter.text, letter.ink, font, anchor="ms")
    return np.asarray(image)
