"""Copy observations that are made of arrays into one buffer.

A packed column has the dtype of its arrays, or is a NumPy record with a field for each key. It is
made, joined and read in a few calls, where a column of objects takes one for each array.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from visualizer.core import Array, value_in
from visualizer.spaces.batches import copied, objects

Form = tuple[type, np.dtype[Any], tuple[int, ...]]  # the class, dtype and shape of an array
_form_of: Callable[[Any], Form] = attrgetter("__class__", "dtype", "shape")


def packed(values: Sequence[Any]) -> Array | None:
    """Return a packed copy of the values, or None if they do not fit into one buffer.

    They fit if they are arrays of one dtype and shape, or dicts with such arrays for each key.
    """
    keys, parts = (), values
    if type(values[0]) is dict:
        keys = tuple(values[0])
        if {*map(type, values)} != {dict} or {*map(tuple, values)} != {keys}:
            return None
        if (take := _in_sorted_order(keys)) is None:
            return None
        parts = list(chain.from_iterable(map(take, values)))
    try:
        forms = list(map(_form_of, parts))
        first = forms[: len(keys) or 1]
        if forms != first * len(values) or (dtype := _dtype_of(keys, *first)) is None:
            return None
        return np.frombuffer(bytearray().join(parts), dtype)
    except (AttributeError, TypeError):  # A part is no array, or is not in one piece.
        return None


@lru_cache(256)
def _in_sorted_order(keys: tuple[Any, ...]) -> Callable[[Any], Iterable[Any]] | None:
    """Return what takes a dict's values, in the order in which a checksum reads them too."""
    if not (keys and all(type(key) is str and key for key in keys)):
        return None
    return itemgetter(*sorted(keys)) if len(keys) > 1 else dict.values


@lru_cache(256)
def _dtype_of(keys: tuple[str, ...], *forms: Form) -> np.dtype[Any] | None:
    """Return the dtype of one row. Its fields keep the order of `keys`, which a policy may read."""
    if not all(map(_can_be_packed, forms)):
        return None
    parts = [np.dtype((dtype, shape)) for _, dtype, shape in forms]
    if not keys:
        return parts[0]
    record = np.dtype(list(zip(sorted(keys), parts, strict=True)))
    return record[list(keys)]


def _can_be_packed(form: Form) -> bool:
    kind, dtype, shape = form
    return kind is np.ndarray and dtype.kind in "biuf" and bool(shape) and all(shape)


def _are_alike(columns: Sequence[Array]) -> bool:
    """Tell whether columns hold their values in the same way."""
    dtype, shape = columns[0].dtype, columns[0].shape[1:]
    return all(each.dtype == dtype and each.shape[1:] == shape for each in columns)


def unpacked(column: Array) -> Array:
    """Return a column of objects with the same values."""
    if column.dtype == object:
        return column
    return objects([value_in(column, row) for row in range(len(column))])


def separate_values(column: Array, rows: Sequence[int]) -> list[Any]:
    """Return the values in some rows. Changing one changes neither the column nor another."""
    if not (keys := column.dtype.names):
        return [copied(column[row]) for row in rows]
    if not _is_aligned(column.dtype):
        return [value_in(column, row) for row in rows]
    own = np.frombuffer(bytearray(column.tobytes()), column.dtype)
    return [dict(zip(keys, own.item(row))) for row in rows]  # noqa: B905


@lru_cache(256)
def _is_aligned(record: np.dtype[Any]) -> bool:
    """Tell whether compiled code can read each field where it lies, in any row."""
    rows = np.empty(2, record)
    return all(rows[key].flags.aligned for key in record.names or ())


def joined(columns: Sequence[Array]) -> Array:
    """Return a new column with the rows of all. If they are not alike, it holds objects."""
    if not _are_alike(columns):
        return np.concatenate(list(map(unpacked, columns)))
    if columns[0].dtype.names:  # NumPy would take far longer, and move the fields.
        return np.frombuffer(bytearray().join(map(np.ndarray.tobytes, columns)), columns[0].dtype)
    return np.concatenate(columns)
