"""Text as pixels, for videos."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from visualizer.core import Array
from visualizer.options.references import brief
from visualizer.render.numbers import shortened
from visualizer.system.fonts import face, font_for, usual_font

Color = tuple[int, int, int]
BACKGROUND, RULE, INK, FAINT = (22, 25, 32), (52, 58, 70), (236, 239, 244), (148, 157, 173)


@lru_cache(256)
def lettering(
    text: str, shape: tuple[int, int], size: int, color: Color, *, bold: bool = False
) -> Array:
    """Return a picture of `text`, which is shortened to fit."""
    whole = brief(" ".join(text.split()))
    text = shortened(whole, 120)
    while len(text) > 1 and text_width(text, size, bold=bold) > shape[1]:
        text = shortened(whole, len(text) - 1)
    image = Image.new("RGB", shape[::-1], BACKGROUND)
    _draw(image, text, (0, round(0.95 * size)), size, bold, fill=color)
    return np.asarray(image)


def write_number(
    area: Array, text: str, size: int, color: Color, *, bold: bool = False, at_left: bool = False
) -> None:
    """Write `text` at one end of `area`, from letters that are drawn only once.

    It is set smaller if it does not fit, since a shortened number would mislead.
    """
    height, room = area.shape[:2]
    for smaller in range(size, 0, -1):
        strip = np.concatenate([_letter(e, height, smaller, color, bold) for e in text], axis=1)
        if (width := strip.shape[1]) <= room:
            area[:] = blank(area.shape)
            area[:, slice(width) if at_left else slice(room - width, room)] = strip
            return


@lru_cache(1024)
def _letter(letter: str, height: int, size: int, color: Color, bold: bool) -> Array:
    width = math.ceil(face(usual_font(bold), size).getlength(letter))
    return lettering(letter, (height, width), size, color, bold=bold)


@lru_cache(64)
def blank(shape: tuple[int, ...], color: Color = BACKGROUND) -> Array:
    """Return a picture of one colour. NumPy copies that far faster than it repeats a colour."""
    return np.full(shape, color, np.uint8)


def stamp(picture: Array, text: str, size: int, middle: Iterable[float]) -> None:
    """Write legible text on a picture, as near to the row and column of `middle` as it fits."""
    colors, clearness = _outlined(text, size)
    (height, width), (down, across) = colors.shape[:2], middle
    top = min(max(round(down - height / 2), 0), picture.shape[0] - height)
    left = min(max(round(across - width / 2), 0), picture.shape[1] - width)
    if top >= 0 and left >= 0:
        part = picture[top : top + height, left : left + width]
        part[:] = part * clearness + colors


@lru_cache(256)
def _outlined(text: str, size: int) -> tuple[Array, Array]:
    """Return what white text with a dark edge adds to a picture, and how much it lets through."""
    edge = max(size // 9, 1)
    image = Image.new("RGBA", (round(text_width(text, size, bold=True)) + 4 * edge, 2 * size))
    style = {"fill": "white", "stroke_width": edge, "stroke_fill": (20, 20, 20)}
    if len(text) > 2:  # A word is easier to read on a plate.
        box = (0, round(0.4 * size), image.width - 1, round(1.75 * size))
        ImageDraw.Draw(image).rounded_rectangle(box, size // 3, (20, 20, 20, 190))
        style["stroke_width"] = 0
    _draw(image, " ".join(text.split()), (2 * edge, round(1.4 * size)), size, True, **style)
    pixels = np.asarray(image.crop(image.getbbox()), np.float32)
    opacity = pixels[..., 3:].repeat(3, axis=2) / 255
    return pixels[..., :3] * opacity, 1 - opacity


def text_width(text: str, size: int, *, bold: bool = False) -> float:
    """Return the width of `text` in pixels."""
    return sum(font.getlength(part) for part, font in _runs(" ".join(text.split()), size, bold))


def _draw(
    image: Image.Image, text: str, start: tuple[float, int], size: int, bold: bool, **style: object
) -> None:
    (x, baseline), pen = start, ImageDraw.Draw(image)
    for part, font in _runs(text, size, bold):
        pen.text((x, baseline), part, font=font, anchor="ls", **style)  # type: ignore[arg-type]
        x += font.getlength(part)


def _runs(text: str, size: int, bold: bool) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """Split `text` into stretches, each with the font that has its letters."""
    parts = groupby(text, lambda letter: font_for(letter) or usual_font(bold))
    return [("".join(letters), face(path, size)) for path, letters in parts]
