"""Turn an env's pictures and colours into RGB bytes."""

import warnings
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import ImageColor

from visualizer.core import Array
from visualizer.errors import UserError

if TYPE_CHECKING:
    from visualizer.adapters.text_picture import TextPainter

# Colours from 0 to 1 can add up to more than 1, and 2 out of 255 would be black anyway.
_UNIT_LIMIT = 2.0


def color_as_rgb(color: Any) -> list[int] | None:
    """Convert a colour to three bytes. It may be a name, or channels in the form of a picture's."""
    if isinstance(color, str):
        color = ImageColor.getrgb(color)
    if color is None or len(color) < 3:
        return None
    return list(_channels_as_rgb(*list(color)[:3]))


@lru_cache(1024, typed=True)  # The whole number 1 is nearly black, and 1.0 is white.
def _channels_as_rgb(*channels: Any) -> Any:
    return PictureReader().as_rgb([[channels]])[0, 0].tolist()


class PictureReader:
    """Converts the pictures of one episode to RGB bytes.

    A picture of floats may run from 0 to 1, or from 0 to 255. The first picture that is not black
    decides which range the whole episode has.
    """

    def __init__(self) -> None:
        self._is_unit: bool | None = None

    def as_rgb(self, picture: Any) -> Array:
        """Return [H, W, 3] uint8 from text, or from grey or RGB pixels with or without alpha."""
        if isinstance(picture, str):
            return self._painter.draw(picture)
        pixels = _channels_last(picture)
        colors = self._as_bytes(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]])
        return colors if pixels.shape[2] % 2 else _on_white(colors, pixels[..., -1:])

    @cached_property
    def _painter(self) -> "TextPainter":
        from visualizer.adapters.text_picture import TextPainter  # slow to import

        return TextPainter()

    def _as_bytes(self, pixels: Array) -> Array:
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


def _channels_last(picture: Any) -> Array:
    given = np.asarray(picture)
    pixels = given[..., None] if given.ndim == 2 else given
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # torch puts the channels first.
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise UserError(
            f"The env's picture has shape {given.shape}. Return [height, width, 3] from "
            "map_to_colors() or render()."
        )
    return pixels


def _on_white(colors: Array, alpha: Array) -> Array:
    """Lay a picture on white. An alpha that is the same everywhere is only padding."""
    if alpha.min() == (highest := alpha.max()):
        return colors
    opacity = np.clip(alpha / np.float32(1 if highest <= 1 else 255), 0, 1)
    return np.asarray(np.rint(colors * opacity + 255 * (1 - opacity)), np.uint8)
