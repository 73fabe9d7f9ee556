"""A drawing is what an env shows of itself: an array of pixels, or text."""

import sys
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np

from .env_layers import declared
from .figures import figure_of, figure_pixels

_SURFACE_NAMES = ("screen", "window", "canvas", "display", "surface", "surf")


def as_drawing(value: Any) -> Any:
    """Return what `render()` gave as pixels or as text, or None if it is neither."""
    if isinstance(value, np.ndarray):
        return _array_as_drawing(value)
    if value is None or isinstance(value, (Number, np.generic, Mapping)):
        return value if isinstance(value, str) else None
    if isinstance(value, (list, tuple)):
        return _sequence_as_drawing(value)
    if hasattr(value, "getvalue"):  # gym's mode "ansi" gives a StringIO.
        value = value.getvalue()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    pixels = _object_pixels(value)
    if pixels is not None:
        return pixels
    has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    return str(value) if has_own_text else None


def held_drawing(stack: "list[Any]") -> Any:
    """Return the pixels of a pygame surface or a figure that the env or its viewer holds."""
    owners = [*stack, declared(stack, "viewer", "renderer")]
    pixels = map(_library_pixels, _attributes(owners))
    return next((each for each in pixels if each is not None), None)


def _attributes(owners: "list[Any]") -> "Iterator[Any]":
    yield from (declared([owner], name) for name in _SURFACE_NAMES for owner in owners)
    for owner in owners:
        yield from filter(figure_of, list(getattr(owner, "__dict__", {}).values()))


def _library_pixels(value: Any) -> Any:
    pygame, figure = sys.modules.get("pygame"), figure_of(value)
    if pygame and isinstance(value, pygame.Surface):
        return pygame.surfarray.array3d(value).swapaxes(0, 1)
    return None if figure is None else figure_pixels(figure)


def _object_pixels(value: Any) -> Any:
    if hasattr(value, "convert") and hasattr(value, "getbands"):  # an image of Pillow
        return np.asarray(value.convert("RGBA"))
    if hasattr(value, "__array__"):
        return _array_as_drawing(np.asarray(value.detach() if hasattr(value, "detach") else value))
    return _library_pixels(value)


def _array_as_drawing(array: Any) -> Any:
    if array.dtype.kind in "US":
        return "\n".join(
            " ".join(map(str, np.ravel(row))) for row in np.atleast_1d(array.astype(str))
        )
    if array.dtype.kind == "O":
        return as_drawing(array.tolist())
    if array.ndim == 4:  # These are the frames since the last call.
        return array[-1] if len(array) else None
    return array if array.ndim >= 2 else None


def _sequence_as_drawing(parts: Any) -> Any:
    """Tell the lines of a text, and the rows of one picture, from a list of frames."""
    if not parts:
        return None
    if all(isinstance(each, str) for each in parts):
        return parts[-1] if all("\n" in each.strip() for each in parts) else "\n".join(parts)
    if figure_of(parts[0]):  # as from plt.subplots()
        return as_drawing(parts[0])
    last = parts[-1]
    if not isinstance(last, (list, tuple, np.ndarray)):
        return as_drawing(last)
    shape = np.shape(last)
    is_row = len(shape) == 1 or (len(shape) == 2 and shape[1] in (1, 3, 4))
    return _array_as_drawing(np.asarray(parts if is_row else last))
