"""Turn an env's pictures and colours into RGB bytes."""

import warnings
from typing import Any

import numpy as np
from PIL import ImageColor

from visualizer.core import Array
from visualizer.errors import UserError

# Colours from 0 to 1 can add up to more than 1, and 2 out of 255 would be black anyway.
_UNIT_LIMIT = 2.0


def color_as_rgb(color: Any) -> list[int] | None:
    """Convert a colour to three bytes. It may be a name, or channels in the form of a picture's."""
    if isinstance(color, str):
        color = ImageColor.getrgb(color)
    if color is None or len(color) < 3:
        return None
    return list(PictureReader().as_rgb([[list(color)[:3]]])[0, 0].tolist())


class PictureReader:
    """Converts the pictures of one episode to RGB bytes.

    A picture of floats may run from 0 to 1, or from 0 to 255. The first picture that is not black
    decides which range the whole episode has.
    """

    def __init__(self) -> None:
        self._is_unit: bool | None = None

    def as_rgb(self, picture: Any) -> Array:
        """Return [H, W, 3] uint8 from grey, RGB or RGBA."""
        pixels = _three_channels(picture)
        if pixels.dtype == np.uint8:
            return pixels.copy()
        if pixels.dtype.kind in "fb":
            pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0)
            pixels = pixels * self._factor(float(pixels.max()))
        return np.asarray(np.rint(pixels.clip(0, 255)), np.uint8)

    def _factor(self, brightest: float) -> int:
        if self._is_unit is None and brightest > 0:
            self._is_unit = brightest <= _UNIT_LIMIT
        if self._is_unit and brightest > _UNIT_LIMIT:
            warnings.warn(
                "The env's first pictures had values from 0 to 1, so its later pictures are "
                "clipped to that range. If the values run to 255, return the pictures as uint8.",
                stacklevel=1,
            )
        return 255 if self._is_unit else 1


def _three_channels(picture: Any) -> Array:
    pixels = np.asarray(picture)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise UserError(
            f"The env's picture has shape {pixels.shape}. Return [height, width, 3] from "
            "map_to_colors() or render()."
        )
    return pixels[..., :3] if pixels.shape[2] > 1 else pixels.repeat(3, axis=2)
