"""Text as pixels, for videos."""

import importlib.util
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from visualizer.core import Array
from visualizer.outputs.numbers import shortened

BACKGROUND, RULE, INK, FAINT = (22, 25, 32), (52, 58, 70), (236, 239, 244), (148, 157, 173)


@lru_cache(256)
def lettering(
    text: str,
    shape: tuple[int, int],
    size: int,
    color: tuple[int, int, int],
    *,
    bold: bool = False,
    right: bool = False,
) -> Array:
    """Return a picture of this shape with `text` on the background, shortened to fit."""
    face, whole = font(size, bold), " ".join(text.split())
    text = shortened(whole, 120)
    while len(text) > 1 and face.getlength(text) > shape[1]:
        text = shortened(whole, len(text) - 1)
    image = Image.new("RGB", shape[::-1], BACKGROUND)
    ImageDraw.Draw(image).text(
        (shape[1] if right else 0, 0), text, color, face, "ra" if right else "la"
    )
    return np.asarray(image)


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Return matplotlib's own font, which covers most scripts. That need not be imported for it."""
    spec = importlib.util.find_spec("matplotlib")
    fonts = Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf"
    return ImageFont.truetype(
        fonts / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"),
        size,
        layout_engine=ImageFont.Layout.BASIC,
    )
