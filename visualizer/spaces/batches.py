"""Values of gymnasium spaces, in batches.

A column is an array with one value in each row. For a Dict or Tuple space its dtype is `object`. A
batch holds the same data as a dict or tuple of arrays.
"""

import copy
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from numpy import ndarray

from visualizer.core import Array, Mask, Space
from visualizer.errors import Flag, UserError

_UNCHANGING = (int, float, str, np.number, np.bool_, type(None))
_WHOLE, _SEQUENCES = (int, np.integer), (list, tuple, ndarray)


class Batched(NamedTuple):
    """Stands in for a column whose values are a batch already."""

    batch: Any


def leaves(space: Space) -> list[Space]:
    """Return the simple spaces inside `space`, in RLlib's order."""
    if isinstance(space, Dict):
        return [leaf for key in sorted(space.spaces) for leaf in leaves(space[key])]
    if isinstance(space, Tuple):
        return [leaf for part in space.spaces for leaf in leaves(part)]
    return [space]


def map_leaves(function: Callable[..., Any], space: Space, *values: Any) -> Any:
    """Call `function(leaf, *its values)` in RLlib's order, and arrange the results like `space`."""
    if space.shape is not None:  # This spares the slow checks for abstract classes below.
        return function(space, *values)
    if isinstance(space, Dict):
        keys = sorted(space.spaces)
        return {k: map_leaves(function, space[k], *(value[k] for value in values)) for k in keys}
    if isinstance(space, Tuple):
        parts = enumerate(space.spaces)
        return tuple(map_leaves(function, s, *(value[i] for value in values)) for i, s in parts)
    return function(space, *values)


def objects(values: Sequence[Any] | Array) -> Array:
    """Return a column of dtype `object`, even if the values are sequences of equal length."""
    return np.fromiter(values, object, len(values))


def copied(value: Any) -> Any:
    """Return a deep copy. The usual values of an env take a small part of `deepcopy`'s time."""
    if type(value) is not dict:
        return _copied_part(value)
    return {  # Arrays are copied here, since calling `_copied_part` would double the time.
        key: each.copy()
        if type(each) is ndarray and not each.dtype.hasobject
        else _copied_part(each)
        for key, each in value.items()
    }


def _copied_part(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.copy()
    return value if isinstance(value, _UNCHANGING) else copy.deepcopy(value)


def map_arrays(function: Callable[[Any], Any], batch: Any) -> Any:
    """Do as `tree.map_structure` does, which is slow for an array and for plain nests."""
    if type(batch) is dict:
        return {
            key: function(part) if type(part) is ndarray else map_arrays(function, part)
            for key, part in batch.items()
        }
    if type(batch) is list or type(batch) is tuple:
        return type(batch)([map_arrays(function, part) for part in batch])
    return function(batch) if hasattr(batch, "shape") else tree.map_structure(function, batch)


def where(lanes: Mask, chosen: Array, otherwise: Array) -> Array:
    """Join two columns: `chosen` in these lanes, and `otherwise` in the rest."""
    if object in (chosen.dtype, otherwise.dtype):
        chosen, otherwise = objects(chosen), objects(otherwise)
    return np.where(lanes.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)


def as_position(value: Any) -> tuple[float, float]:
    """Return x and y from up to three numbers.

    A single number is x, and anything else gives NaN.
    """
    if not isinstance(value, _SEQUENCES) and isinstance(value, Mapping):
        value = [value.get("x"), value.get("y", 0)]
    try:
        numbers = np.asarray(value, float).ravel().tolist()
    except (TypeError, ValueError):
        numbers = []
    if not (0 < len(numbers) <= 3 and all(map(math.isfinite, numbers))):
        return math.nan, math.nan
    return numbers[0], numbers[1] if len(numbers) > 1 else 0.0


def blank_column(space: Space | None, rows: int) -> Array:
    """Return a column for `rows` values of `space`."""
    if space is None or space.shape is None:
        return np.empty(rows, object)
    return np.zeros((rows, *space.shape), space.dtype)


def as_column(space: Space | None, values: Sequence[Any]) -> Array:
    """Return a column that holds these values of `space`."""
    is_typed = blank_column(space, 0).dtype != object
    return np.array(values) if is_typed else objects(values)


def as_member(space: Space | None, value: Any) -> Any:
    """Return `value` with the dtypes of `space`. Raise ValueError if it is not in that space."""

    def convert(leaf: Space, part: Any) -> Any:
        typed = part if leaf.shape is None else np.asarray(part, leaf.dtype)
        if not leaf.contains(typed) or (leaf.shape is not None and not np.allclose(typed, part)):
            raise ValueError(part)
        return typed if leaf.shape is None else typed[()]

    if space is None:
        return value
    try:
        if isinstance(space, Dict | Tuple) and len(value) != len(space):
            raise ValueError(value)
        return map_leaves(convert, space, value)
    except (TypeError, LookupError, OverflowError, RuntimeError) as error:
        raise ValueError(value) from error


def member_of(space: Space | None) -> Callable[[Any], Any]:
    """Return a quicker `as_member` for one space. A valid whole number keeps its type."""
    if type(space) is not Discrete:
        return partial(as_member, space)
    valid = range(int(space.start), int(space.start) + int(space.n))
    return lambda v: v if isinstance(v, _WHOLE) and int(v) in valid else as_member(space, v)


def are_within(space: Space, column: Array) -> bool:
    """Tell whether all values of a column keep to the bounds of `space`, apart from rounding."""

    def is_within(leaf: Any, values: Array) -> bool:
        if isinstance(leaf, Box):
            slack = 1e-5 * np.abs(values)
            return bool(((values + slack >= leaf.low) & (values - slack <= leaf.high)).all())
        if not isinstance(leaf, Discrete | MultiDiscrete):
            return True
        count: Any = leaf.n if isinstance(leaf, Discrete) else leaf.nvec
        return bool(((values >= leaf.start) & (values < leaf.start + count)).all())

    return all(tree.flatten(map_leaves(is_within, space, to_batch(space, column))))


def to_batch(space: Space, column: Sequence[Any] | Array) -> Any:
    """Turn a column into a batch. A value of the wrong size is refused."""
    if type(column) is ndarray and column.shape[1:] == space.shape and not column.dtype.hasobject:
        return column
    if isinstance(column, Batched):
        return column.batch
    if space.shape is None:
        return _composite_batch(space, column)
    is_typed = type(column) is list or (isinstance(column, np.ndarray) and column.dtype != object)
    batch = np.asarray(column if is_typed else list(column))
    if batch.shape[1:] == space.shape:
        return batch
    if batch.size != len(batch) * math.prod(space.shape or ()):
        raise UserError(
            f"The env gave a value of shape {batch.shape[1:]} where the policy expects {space}. "
            f"Check {Flag('env')} and {Flag('env_config')} against the run."
        )
    return batch.reshape(len(batch), *(space.shape or ()))


def _composite_batch(space: Space, column: Sequence[Any] | Array) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.names and isinstance(space, Dict):
        parts = space.spaces  # The fields of a record lie apart, and a network wants them whole.
        return {key: to_batch(parts[key], column[key].copy()) for key in sorted(parts)}
    rows = list(column)
    if isinstance(space, Dict):
        keys = rows[0] if isinstance(rows[0], OrderedDict) else sorted(space.spaces)
        return {key: to_batch(space.spaces[key], [value[key] for value in rows]) for key in keys}
    if isinstance(space, Tuple):
        return tuple(to_batch(s, [value[i] for value in rows]) for i, s in enumerate(space))
    return objects(column)  # such as lists of varying length


def to_column(space: Space, batch: Any, rows: int) -> Array:
    """Turn a batch of `rows` values into a column."""
    if space.shape is not None or not isinstance(space, Dict | Tuple):
        return np.asarray(batch)
    return objects([_row(space, batch, row) for row in range(rows)])


def _row(space: Space, batch: Any, row: int) -> Any:
    return map_leaves(lambda _, values: values[row], space, batch)


def flatten(space: Space, batch: Any, *, sort_keys: bool = True) -> Array:
    """Flatten a batch to float32 of shape [rows, features], with its discrete parts one-hot."""
    if isinstance(space, Dict):
        keys = sorted(batch) if sort_keys else batch
        return _join(flatten(space[key], batch[key], sort_keys=sort_keys) for key in keys)
    if isinstance(space, Tuple):
        return _join(flatten(s, b, sort_keys=sort_keys) for s, b in zip(space, batch, strict=True))
    if isinstance(space, Discrete):
        return np.asarray(_one_hot(batch, int(space.n)), np.float32)
    if isinstance(space, MultiDiscrete):
        parts = zip(batch.reshape(len(batch), -1).T, choices(space), strict=True)
        return _join(_one_hot(values, count) for values, count in parts)
    return np.asarray(batch, np.float32).reshape(len(batch), -1)


def _one_hot(values: Array, count: int) -> Array:
    # RLlib uses each value as an index, so a negative one counts from the end.
    return np.asarray(np.where(values < 0, values + count, values)[:, None] == np.arange(count))


def _join(parts: Iterable[Array]) -> Array:
    return np.concatenate(list(parts), axis=1, dtype=np.float32)


def flat_size(space: Space) -> int:
    """Return the length of a flattened value."""
    return sum(sum(choices(leaf)) or int(np.prod(leaf.shape or ())) for leaf in leaves(space))


def choices(leaf: Space) -> list[int]:
    """Return how many options each discrete part of `leaf` has."""
    if isinstance(leaf, Discrete):
        return [int(leaf.n)]
    return leaf.nvec.ravel().tolist() if isinstance(leaf, MultiDiscrete) else []


def has_bounds(space: Space | None) -> bool:
    """Tell whether a space is declared, and none of its numbers can grow without limit."""
    boxes = () if space is None else (leaf for leaf in leaves(space) if isinstance(leaf, Box))
    return space is not None and all(each.is_bounded() for each in boxes)


def first_action(space: Space | None) -> int:
    """Return the lowest value of a Discrete space, and 0 for any other."""
    return int(space.start) if isinstance(space, Discrete) else 0


def with_dtypes(space: Space, batch: Any) -> Any:
    """Cast each part of a batch to its space's dtype, as gymnasium's vector envs do."""
    return map_leaves(
        lambda leaf, values: np.asarray(values, leaf.dtype if leaf.shape is not None else object),
        space,
        batch,
    )


def check_fit(
    what: str, agent: object, policy: str, given: Space | None, trained: Space | None
) -> None:
    """Refuse a space that differs from training's. `what` is "observation" or "action"."""
    if given is None or trained is None:
        return
    if _outline(given) != _outline(trained) or (
        what == "action" and _bounds_differ(given, trained)
    ):
        advice = (
            f"Check {Flag('env')}, {Flag('env_config')} and {Flag('policy_map')} against the run."
        )
        raise UserError(
            f"The env's {what} space for agent {agent!r} is {given}, but policy {policy!r} was "
            f"trained on {trained}. {advice}"
        )


def space_key(space: Space | None) -> Any:
    """Return a key that equal spaces share. Comparing the spaces themselves is far slower."""
    if isinstance(space, Box):
        return space.shape, space.dtype, space.low.tobytes(), space.high.tobytes()
    if isinstance(space, MultiDiscrete):
        return space.shape, space.dtype, space.nvec.tobytes(), space.start.tobytes(), type(space)
    if isinstance(space, Dict):
        return Dict, *[(key, space_key(part)) for key, part in space.spaces.items()]
    return (Tuple, *map(space_key, space)) if isinstance(space, Tuple) else repr(space)


def _outline(space: Space) -> Any:
    return map_leaves(lambda leaf: (choices(leaf), leaf.shape), space)


def _bounds_differ(given: Space, trained: Space) -> bool:
    """Tell whether bounds differ by more than rounding.

    DDPG's target updates cause rounding errors in the bounds.
    """
    ours, theirs = (
        np.concatenate(
            [[], *(np.ravel([x.low, x.high]) for x in leaves(space) if isinstance(x, Box))]
        )
        for space in (given, trained)
    )
    return ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-4)
