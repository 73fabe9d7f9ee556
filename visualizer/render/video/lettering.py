"""Text as pixels, for videos."""

import math
from functools import lru_cache
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from visualizer.core import Array
from visualizer.options.references import brief
from visualizer.render.numbers import shortened
from visualizer.system.fonts import face, font_for, usual_font

BACKGROUND, RULE, INK, FAINT = (22, 25, 32), (52, 58, 70), (236, 239, 244), (148, 157, 173)


@lru_cache(256)
def lettering(
    text: str,
    shape: tuple[int, int],
    size: int,
    color: tuple[int, int, int],
    *,
    bold: bool = False,
    is_number: bool = False,
) -> Array:
    """Return a picture of `text`. To fit, a name is shortened and a number is set smaller."""
    whole = brief(" ".join(text.split()))
    text = shortened(whole, 120)
    while min(len(text), size) > 1 and text_width(text, size, bold=bold) > shape[1]:
        text, size = (text, size - 1) if is_number else (shortened(whole, len(text) - 1), size)
    image = Image.new("RGB", shape[::-1], BACKGROUND)
    left = (shape[1] - text_width(text, size, bold=bold)) * is_number
    _draw(image, text, (left, round(0.95 * size)), size, bold, fill=color)
    return np.asarray(image)


def write_number(area: Array, text: str, size: int, color: tuple[int, int, int]) -> None:
    """Write `text` at the right end of `area`, from letters that are drawn only once."""
    strip = np.hstack([_letter(each, len(area), size, color) for each in text])
    area[:] = BACKGROUND
    area[:, -strip.shape[1] :] = strip[:, : area.shape[1]]


@lru_cache(1024)
def _letter(letter: str, height: int, size: int, color: tuple[int, int, int]) -> Array:
    return lettering(letter, (height, math.ceil(text_width(letter, size))), size, color)


def stamp(picture: Array, text: str, size: int, middle: Array) -> None:
    """Write legible text on a picture, as near to `middle` as it fits."""
    colors, opacity = outlined(text, size)
    extent, room = np.array(opacity.shape[:2]), np.array(picture.shape[:2])
    if (extent <= room).all():
        top, left = np.clip(np.rint(middle - extent / 2), 0, room - extent).astype(int)
        part = picture[top : top + extent[0], left : left + extent[1]]
        part[:] = part * (1 - opacity) + colors * opacity


@lru_cache(256)
def outlined(text: str, size: int) -> tuple[Array, Array]:
    """Return the colours and opacity of white text with a dark edge, which is always legible."""
    edge = max(size // 9, 1)
    image = Image.new("RGBA", (round(text_width(text, size, bold=True)) + 4 * edge, 2 * size))
    style = {"fill": "white", "stroke_width": edge, "stroke_fill": (20, 20, 20)}
    if len(text) > 2:  # A word is easier to read on a plate.
        box = (0, round(0.4 * size), image.width - 1, round(1.75 * size))
        ImageDraw.Draw(image).rounded_rectangle(box, size // 3, (20, 20, 20, 190))
        style["stroke_width"] = 0
    _draw(image, " ".join(text.split()), (2 * edge, round(1.4 * size)), size, True, **style)
    pixels = np.asarray(image.crop(image.getbbox()), np.float32)
    return pixels[..., :3], pixels[..., 3:] / 255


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
