"""What is kept of an agent's observations: an image, grids of cells, and named numbers."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from visualizer.core import AgentSpec, Array, Space
from visualizer.episodes.data import GRID, Track
from visualizer.spaces.packing import unpacked

MAX_VIEW_PIXELS, MAX_GRID_NUMBERS, MAX_NUMBERS = 128 * 128, 2**16, 1024
_SMALLEST_GRID, _SMALLEST_FLOAT_IMAGE = 3, 10  # the length of a side


class Part(NamedTuple):
    """A simple space inside an observation space, and the keys that lead to it."""

    keys: tuple[Any, ...]
    space: Space

    @property
    def name(self) -> str:
        """Its keys, joined with dots. It is empty if the part is the whole observation."""
        return ".".join(map(str, self.keys))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its values."""
        return self.space.shape or ()

    @property
    def size(self) -> int:
        """How many numbers it has."""
        return math.prod(self.shape)

    def of(self, observation: Any) -> Any:
        """Return this part of one observation."""
        for key in self.keys:
            observation = observation[key]
        return observation

    def is_packed_in(self, column: Array) -> bool:
        """Tell whether `of` gives this part of all observations, if it is given a whole column."""
        depth = 1 if column.dtype.names else 0  # A packed dict has one level of keys.
        return column.dtype != object and len(self.keys) == depth

    def values(self, column: Array) -> Array:
        """Return this part of each observation, with zeros where there is no observation."""
        if self.is_packed_in(column):
            return np.reshape(self.of(column), (len(column), *self.shape))
        column = unpacked(column)
        rows = column.tolist()
        if type(None) not in map(type, rows):
            with suppress(ValueError):  # The rows may differ in their shapes.
                for key in self.keys:
                    rows = list(map(itemgetter(key), rows))
                return np.array(rows).reshape(len(column), *self.shape)
        blank = np.zeros(self.shape, self.space.dtype)
        parts = [
            blank if each is None else np.reshape(self.of(each), self.shape) for each in column
        ]
        return np.array(parts)

    def number_names(self) -> Iterator[str]:
        """Yield a name for each of its numbers."""
        if not self.shape or (self.size == 1 and self.name):
            yield self.name or "state"
        else:
            yield from (self.name + str(list(index)) for index in np.ndindex(self.shape))


def parts_of(space: Space, keys: tuple[Any, ...] = ()) -> list[Part]:
    """Return the simple spaces inside `space`, in RLlib's order."""
    if not isinstance(space, Dict | Tuple):
        return [Part(keys, space)]
    inner: Any = sorted(space.spaces) if isinstance(space, Dict) else range(len(space))
    return [part for key in inner for part in parts_of(space[key], (*keys, key))]


class ObservationLayout:
    """Says how each part of an agent's observation is kept.

    Attributes:
        view: The first small image, or None.
        grids: The other parts that have rows and columns.
        numbers: The parts that are kept as numbers. A small grid is among them too.
        names: The name of each number that is kept.
        left_out: A description of each part that is not kept.
    """

    def __init__(self, spec: AgentSpec) -> None:
        space = spec.observation_space
        parts = [] if space is None else parts_of(space)
        self.view = next(filter(_is_image, parts), None)
        others = [part for part in parts if part is not self.view]
        self.grids = [part for part in others if _is_grid(part) and part.size <= MAX_GRID_NUMBERS]
        self.numbers = list(filter(_is_numbers, others))
        kept = {part.keys for part in (*self.grids, *self.numbers)}
        self.left_out = [_described(part) for part in others if part.keys not in kept]
        if space is None:
            self.left_out.append("all of it, because the env declares no observation space")
        self.names = list(islice(_names(self.numbers, spec.observation_names), MAX_NUMBERS))
        if more := sum(part.size for part in self.numbers) - len(self.names):
            self.left_out.append(f"{more:,} more numbers")

    def places_of(self, part: Part) -> range:
        """Return where the numbers of a part are in the column `observation`, if they are kept."""
        start = 0
        for each in self.numbers:
            if each.keys == part.keys:
                return range(len(self.names))[start : start + each.size]
            start += each.size
        return range(0)

    def names_of(self, part: Part) -> list[str]:
        """Return the names of those numbers of a part that are kept."""
        return [self.names[place] for place in self.places_of(part)]

    def number_column(self, column: Array) -> Track:
        """Return the column `observation` for some observations, if they have numbers."""
        found = []
        for part in self.numbers:
            found.append(np.full((len(column), part.size), np.nan, np.float32))
            # The observation may not have the shape that the env declared.
            with suppress(TypeError, ValueError, LookupError):
                found[-1][:] = part.values(column).reshape(len(column), -1)
        return {"observation": np.hstack(found)[:, :MAX_NUMBERS]} if found else {}

    def columns(self, column: Array) -> Track:
        """Return the columns `observation`, `view` and `grid_NAME` for some observations."""
        found = self.number_column(column)
        with suppress(TypeError, ValueError, LookupError):
            if self.view and isinstance(self.view.space, Box):
                found["view"] = _as_bytes(self.view.values(column), self.view.space)
            for part in self.grids:
                found[GRID + part.name] = _as_channels(part.values(column))
        return found


def has_channels_first(shape: Sequence[int]) -> bool:
    """Tell whether a grid with three dimensions has its channels before its rows and columns."""
    return shape[0] != shape[1] and (shape[1] == shape[2] or shape[0] < shape[2])


def _names(parts: Sequence[Part], given: Sequence[str] | None) -> Iterator[str]:
    """Yield the names of the numbers. The env may name them all, or those of one part."""
    sizes = [part.size for part in parts]
    names = [] if given is None or callable(given) else list(map(str, given))
    if names and len(names) == sum(sizes):
        yield from names
        return
    if names and sizes.count(len(names)) != 1:
        warnings.warn(
            f"The env's observation_names has {len(names)} names for {sum(sizes)} numbers, so it "
            "is not used. Give one name for each number.",
            stacklevel=1,
        )
        names = []
    for part in parts:
        yield from names if part.size == len(names) else part.number_names()


def _described(part: Part) -> str:
    name = part.name or "the observation"
    if part.space.shape is None:
        return f"{name}, which is a {type(part.space).__name__}"
    return f"{name}, which has {' x '.join(map(str, part.shape))} numbers"


def _as_channels(grids: Array) -> Array:
    """Return grids as [rows, channels, height, width]."""
    grids = grids.astype(np.uint8 if grids.dtype in (np.uint8, bool) else np.float32)
    if grids.ndim == 3:
        return grids[:, None]
    return grids if has_channels_first(grids.shape[1:]) else grids.transpose(0, 3, 1, 2)


def _as_bytes(images: Array, space: Box) -> Array:
    if images.dtype != np.uint8 or space.high.max() < 255:
        low, high = float(space.low.min()), float(space.high.max())
        images = np.rint((images - low) * (255 / ((high - low) or 1))).clip(0, 255).astype(np.uint8)
    return images.repeat(3, axis=3) if space.shape[2] == 1 else images


def _is_image(part: Part) -> bool:
    """Tell whether a part is a small picture, and not a grid whose channels hold flags or codes."""
    space = part.space
    if not (isinstance(space, Box) and len(space.shape) == 3 and space.is_bounded()):
        return False
    height, width, channels = space.shape
    is_large = space.low.dtype.kind == "f" and min(height, width) >= _SMALLEST_FLOAT_IMAGE
    has_colors = is_large or space.high.max() == 255
    return channels in (1, 3) and height * width <= MAX_VIEW_PIXELS and has_colors


def _is_grid(part: Part) -> bool:
    return len(part.shape) in (2, 3) and sorted(part.shape)[-2] >= _SMALLEST_GRID


def _is_numbers(part: Part) -> bool:
    return part.space.shape is not None and (part.size <= MAX_NUMBERS or len(part.shape) == 1)
