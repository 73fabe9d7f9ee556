"""Turn an env's pictures and colours into RGB bytes."""

from typing import Any

import numpy as np
from PIL import ImageColor

from visualizer.core import Array
from visualizer.errors import UserError


def color_as_rgb(color: Any) -> list[int] | None:
    """Convert a colour's name, or its channels in any form that `as_rgb` takes, to bytes."""
    if isinstance(color, str):
        color = ImageColor.getrgb(color)
    if color is None or len(color) < 3:
        return None
    return list(as_rgb([[list(color)[:3]]])[0, 0].tolist())


def as_rgb(picture: Any) -> Array:
    """[H, W, 3] uint8 from grey, RGB or RGBA, in 0 to 255 or, as floats, in 0 to 1."""
    pixels = np.asarray(picture)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise UserError(
            f"The env's picture has shape {pixels.shape}. Return [height, width, 3] from "
            "map_to_colors() or render()."
        )
    pixels = pixels[..., :3] if pixels.shape[2] > 1 else pixels.repeat(3, axis=2)
    if pixels.dtype == np.uint8:
        return pixels.copy()
    if pixels.dtype.kind in "fb" and pixels.max() <= 1:
        pixels = pixels * 255.0
    return np.asarray(np.rint(pixels.clip(0, 255)), np.uint8)
