"""Keep the infos that an env gives, and read them as numbers and texts.

An info is kept at once, since the env may change it. It is read only when something asks, and then
key by key for many steps or lanes, because a loop over every value would take as long as a small
env's own step.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from itertools import chain, compress, count, islice
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np

from visualizer.core import MASK_KEY, AgentStep, Info, Infos, InnerKey

# An info may have a new key for every order or vehicle, so the keys of an episode are limited too.
MAX_LISTED, MAX_INNER_KEYS, MAX_TEXT = 32, 256, 200
# These types are checked for every agent and step, so the slow abstract class comes last.
NUMBERS = (float, int, np.floating, np.integer, np.bool_, Real)
PLAIN = frozenset([int, float, bool, np.bool_, np.int32, np.int64, np.float32, np.float64])
_FLAGS, _PLAIN_OR_NONE = frozenset([bool, np.bool_]), PLAIN | {NoneType}
_TOO_LARGE = ...  # This stands for a value with too many numbers. It survives pickling.


class InfoKeeper:
    """Keeps the infos of a batch of episodes."""

    def __init__(self, lanes: int) -> None:
        self._inner_keys: list[dict[str, InnerKey]] = [{} for _ in range(lanes)]

    def kept(self, infos: list[dict[Any, Any]], lanes: Iterable[int]) -> Sequence[Info]:
        """Return infos in which nothing can change. `lanes` has the lane of each."""
        if _is_fixed(tuple(chain.from_iterable(map(dict.values, infos)))):
            return infos
        return list(map(_flattened, infos, map(self._inner_keys.__getitem__, lanes)))


def _is_fixed(value: Any) -> bool:
    """Tell whether no number or text in a value can change, which is so if it can be hashed."""
    try:
        hash(value)
    except Exception:
        return False
    return True


def _flattened(info: Info, known: dict[str, InnerKey]) -> Info:
    """Return `info` with the parts of each list, array or dict under their dotted keys."""
    flat = {}
    for key, value in info.items():
        if type(value) in PLAIN or _is_fixed(value):
            flat[key] = value
        elif key != MASK_KEY:
            for path, part in _bounded_parts(str(key), value):
                if path not in known and len(known) < MAX_INNER_KEYS:
                    known[path] = InnerKey(path)
                if path in known:
                    flat[known[path]] = part
                else:
                    flat[key] = _TOO_LARGE
    return flat


def infos_of(step: AgentStep) -> Infos:
    """Return an agent's infos in all lanes."""
    return step.infos if isinstance(step.infos, Infos) else read(step.infos)


def read(kept: Sequence[Info]) -> Infos:
    """Return the numbers and texts of some kept infos. The table has a column for each info."""
    reading = _Reading([*compress(count(), kept)])  # Many may be empty, as where an episode ended.
    for key, values in _by_key([*filter(None, kept)]):
        if key != MASK_KEY:
            reading.add(key if type(key) is InnerKey else str(key), values)
    return reading.infos(len(kept))


def _by_key(infos: Sequence[Any]) -> Iterable[tuple[Any, list[Any]]]:
    """Return each key with its value in each info, which is None if an info lacks it."""
    given = [*chain.from_iterable(infos)]
    if infos and given == (keys := [*infos[0]]) * len(infos):  # Then no key need be looked up.
        values = [*chain.from_iterable(map(dict.values, infos))]
        return [(key, values[place :: len(keys)]) for place, key in enumerate(keys)]
    return [(key, [each.get(key) for each in infos]) for key in dict.fromkeys(given)]


class _Reading:
    def __init__(self, columns: Sequence[int]) -> None:
        """`columns` says where in the table each info goes."""
        self._columns, self._flags, self._large = columns, set[str](), set[str]()
        self._numbers: dict[str, list[Any]] = {}  # A key has None where it was not given.
        self._texts: dict[str, dict[int, str]] = {}

    def add(self, key: str, values: list[Any]) -> None:
        """Take the values of one key. Plain numbers, and tuples of them, are taken all at once."""
        kinds = {*map(type, values)}
        if kinds <= _PLAIN_OR_NONE and key not in self._numbers:
            if kinds != {NoneType}:
                self._numbers[key] = values
            if kinds & _FLAGS:
                self._flags.add(key)
        elif kinds == {tuple} and (parts := _vector_parts(values)):
            for place, path in enumerate(_numbered(key, width := len(values[0]))):
                self.add(path, parts[place::width])
        else:
            for place, value in enumerate(values):
                if type(value) is str or value is _TOO_LARGE or isinstance(value, NUMBERS):
                    self._add_part(key, place, value)
                elif value is not None:
                    for inner, part in _bounded_parts(key, value):
                        self._add_part(InnerKey(inner), place, part)

    def _add_part(self, key: str, place: int, part: Any) -> None:
        if part is _TOO_LARGE:
            self._large.add(str(key))
        elif not isinstance(part, str):
            if key not in self._numbers:
                self._numbers[key] = [None] * len(self._columns)
            self._numbers[key][place] = part
            if type(part) in _FLAGS:
                self._flags.add(key)
        elif part:
            self._texts.setdefault(str(key), {})[self._columns[place]] = part[:MAX_TEXT]

    def infos(self, width: int) -> Infos:
        keys, numbers = tuple(self._numbers), self._numbers
        table = np.fromiter(chain.from_iterable(numbers.values()), float)
        table = table.reshape(len(keys), len(self._columns))
        # In the table, NaN means that the env did not give an info.
        for key in (keys[row] for row in np.isnan(table).any(axis=1).nonzero()[0]):
            for place in [place for place, value in enumerate(numbers[key]) if value != value]:
                self._add_part(key, place, "NaN")
        if len(self._columns) < width:
            given, table = table, np.full((len(keys), width), np.nan)
            table[:, self._columns] = given
        return Infos(keys, table, self._texts, frozenset(self._flags), frozenset(self._large))


def _vector_parts(tuples: Sequence[Sequence[Any]]) -> list[Any]:
    """Return all parts of short tuples of one length, if those are plain numbers."""
    if len({*map(len, tuples)}) > 1 or len(tuples[0]) > MAX_LISTED:
        return []
    parts = [*chain.from_iterable(tuples)]
    return parts if PLAIN.issuperset(map(type, parts)) else []


def _bounded_parts(path: str, value: Any) -> Iterable[tuple[str, Any]]:
    return islice(_parts(path, value), MAX_INNER_KEYS + 1)


def _parts(path: str, value: Any, depth: int = 8) -> Iterable[tuple[str, Any]]:
    """Return each number and text with its path, and `_TOO_LARGE` for a list that is too long."""
    if isinstance(value, list | tuple) and depth:
        return _listed(path, value, depth)
    if isinstance(value, (str, *NUMBERS)):
        return [(path, value)]
    if isinstance(value, Enum):
        return [(path, value.name)]
    if isinstance(value, np.ndarray):
        is_small = value.size <= MAX_LISTED
        return _parts(path, value.tolist(), depth) if is_small else [(path, _TOO_LARGE)]
    if isinstance(value, Mapping) and depth:  # The depth ends a dict that holds itself.
        return (e for key, part in value.items() for e in _parts(f"{path}.{key}", part, depth - 1))
    return ()


def _listed(path: str, values: Sequence[Any], depth: int) -> Iterable[tuple[str, Any]]:
    if 0 < len(values) <= MAX_LISTED and PLAIN.issuperset(map(type, values)):
        return zip(_numbered(path, len(values)), values, strict=True)
    if all(isinstance(each, str) for each in values):
        return [(path, ", ".join(values))]
    inner = (_parts(f"{path}.{index}", part, depth - 1) for index, part in enumerate(values))
    found = list(islice((each for parts in inner for each in parts), MAX_LISTED + 1))
    return found if len(found) <= MAX_LISTED else [(path, _TOO_LARGE)]


@lru_cache(1024)
def _numbered(path: str, length: int) -> list[InnerKey]:
    return [InnerKey(f"{path}.{index}") for index in range(length)]
