"""What a recording keeps of an agent's observations, and of infos that are not plain numbers."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Tuple

from visualizer.core import AgentStep, Array, Space
from visualizer.episodes.data import INFO, Track
from visualizer.spaces.batches import leaves

MAX_VIEW_PIXELS, MAX_OBSERVED_NUMBERS, MAX_INFO_NUMBERS = 128 * 128, 128, 32


def observation_columns(agent_step: AgentStep, lanes: Array, space: Space | None) -> Track:
    """Return the first small image as the column `view`, and the first numbers as `observation`."""
    parts, column = [] if space is None else leaves(space), agent_step.observation[lanes]
    found, numbers = dict[str, Array](), []
    for index, part in enumerate(parts):
        if isinstance(part, Box) and _is_small_image(part) and not found:
            found["view"] = _as_bytes(_leaf(column, index, parts), part)
        elif _is_numbers(part):
            size = math.prod(part.shape or ())
            numbers.append(np.full((len(lanes), size), np.nan, np.float32))
            # The observation may not have the shape that the env declared.
            with suppress(TypeError, ValueError, IndexError):
                numbers[-1][:] = _leaf(column, index, parts).reshape(len(lanes), size)
    return found | (
        {"observation": np.hstack(numbers)[:, :MAX_OBSERVED_NUMBERS]} if numbers else {}
    )


def observation_names(space: Space | None) -> list[str] | None:
    """Return the name of each number in `observation`, followed by a count of any left out."""

    def walk(part: Space, path: str) -> Iterator[str]:
        if isinstance(part, Dict | Tuple):
            keys = sorted(part.spaces) if isinstance(part, Dict) else range(len(part))
            for key in keys:
                yield from walk(part[key], f"{path}.{key}" if path else str(key))  # type: ignore[index]
        elif _is_numbers(part):
            indices = np.ndindex(part.shape or ())
            yield from (path + str(list(each)) if each else path or "state" for each in indices)

    names = [] if space is None else list(walk(space, ""))
    more = len(names) - MAX_OBSERVED_NUMBERS
    return names[:MAX_OBSERVED_NUMBERS] + [f"and {more:,} more"] * (more > 0) or None


def nested_infos(agent_step: AgentStep, lanes: Array) -> Track:
    """Return a column such as info_KEY.0 for each number in a small array or dict."""
    found: Track = {}
    for row, info in enumerate(() if agent_step.raw_info is None else agent_step.raw_info[lanes]):
        for key, value in (info or {}).items():
            if str(key) in agent_step.infos or value is None:
                continue
            numbers = list(islice(_numbers(value, str(key)), MAX_INFO_NUMBERS + 1))
            if 0 < len(numbers) <= MAX_INFO_NUMBERS:
                for name, number in numbers:
                    found.setdefault(INFO + name, np.full(len(lanes), np.nan))[row] = number
            elif numbers or isinstance(value, str):
                warnings.warn(
                    f"The info {key!r} is not recorded, because it is text or has more than "
                    f"{MAX_INFO_NUMBERS} numbers.",
                    stacklevel=1,
                )
    return found


def _numbers(value: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, Real | np.bool_):
        yield path, float(value)
    elif isinstance(value, np.ndarray) and not value.ndim:
        yield from _numbers(value.item(), path)
    elif isinstance(value, Mapping | list | tuple | np.ndarray):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _numbers(part, f"{path}.{key}")


def _leaf(column: Array, index: int, parts: list[Space]) -> Array:
    """Return one leaf of each observation, with zeros where there is no observation."""
    if column.dtype.names:
        return np.asarray(column[sorted(column.dtype.names)[index]])
    if column.dtype != object:
        return column
    blank = np.zeros(parts[index].shape or (), parts[index].dtype)
    return np.array([blank if each is None else _part(each, index, len(parts)) for each in column])


def _part(observation: Any, index: int, count: int) -> Any:
    is_nested = count > 1 or isinstance(observation, dict | tuple)
    return tree.flatten(observation)[index] if is_nested else observation


def _as_bytes(images: Array, space: Box) -> Array:
    if images.dtype != np.uint8 or space.high.max() < 255:
        low, high = (
            (float(space.low.min()), float(space.high.max())) if space.is_bounded() else (0, 255)
        )
        images = np.rint((images - low) * (255 / ((high - low) or 1))).clip(0, 255).astype(np.uint8)
    return images.repeat(3, axis=3) if space.shape[2] == 1 else images


def _is_small_image(space: Box) -> bool:
    height, width, channels = space.shape if len(space.shape) == 3 else (0, 0, 0)
    return channels in (1, 3) and height * width <= MAX_VIEW_PIXELS


def _is_numbers(space: Space) -> bool:
    """Tell whether a space is small enough to show as numbers.

    A larger one is probably a picture.
    """
    is_image = isinstance(space, Box) and _is_small_image(space)
    return (
        space.shape is not None
        and not is_image
        and math.prod(space.shape) <= 8 * MAX_OBSERVED_NUMBERS
    )
