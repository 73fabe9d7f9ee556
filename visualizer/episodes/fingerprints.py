"""Checksums of play, which tell whether it went the same way twice, and which episodes repeat."""

import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

import numpy as np
import tree

from visualizer.core import Array, Mask, Step, Transition
from visualizer.system.randomness import scramble, stable_hash

# A built-in game's pictures are large, and a difference between two of its episodes lasts.
_VIEWS_EVERY = 16
_NUMBERS_AT_ONCE = 4096  # Reducing many steps in one call is far quicker than reducing each.
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
Fingerprints = Sequence[int]  # by episode


class FingerprintObserver:
    """Keeps a hash of each lane's episode, which the other lanes of its batch do not affect."""

    def __init__(self, lanes: int) -> None:
        self._values = np.zeros(lanes, np.int64)
        # Each entry has an agent, what it is of, the lanes in which it counts, and its numbers.
        self._columns: list[tuple[object, int, Mask, Array]] = []
        self._listed: list[tuple[object, int, Mask, list[float]]] = []
        self._most_pending = _NUMBERS_AT_ONCE // lanes

    @property
    def values(self) -> Array:
        """The hash of each lane."""
        self._reduce()
        return self._values

    def add(self, transition: Transition) -> None:
        """Take one transition."""
        time, before = transition.after.time, transition.before.agents
        of_action, of_reward, of_view = range(3 * time, 3 * time + 3)
        for agent, decision in transition.decisions.items():
            self._note(agent, of_action, before[agent].acts, decision.action)
        for agent, each in transition.after.agents.items():
            self._columns.append((agent, of_reward, each.present, each.reward))
            if each.raw_info is not None or time % _VIEWS_EVERY == 0:
                self._note(agent, of_view, each.observed, each.observation)
        if len(self._columns) + len(self._listed) > self._most_pending:
            self._reduce()

    def _note(self, agent: object, subject: int, lanes: Mask, column: Array) -> None:
        """Note a number for each row of a column, whichever way it holds its values."""
        if (kind := column.dtype.kind) in "biuf" and column.ndim == 1:
            self._columns.append((agent, subject, lanes, column))
            return
        if kind == "O":
            numbers = [0 if each is None else _number(each) for each in column]
        else:
            rows = _rows_of(column.nbytes // len(column))(column.tobytes())
            numbers = list(starmap(zlib.crc32, rows))
        self._listed.append((agent, subject, lanes, numbers))

    def _reduce(self) -> None:
        if not (self._columns or self._listed):
            return
        agents, subjects, lanes, numbers = zip(*self._columns, *self._listed, strict=True)
        listed = np.fromiter(chain.from_iterable(numbers[len(self._columns) :]), float)
        # A batch may hold the same number in columns of different types.
        bits = np.concatenate([*numbers[: len(self._columns)], listed], dtype=float).view(np.int64)
        counted = ((bits ^ (bits >> 32)) + 1) * np.concatenate(lanes)
        hashes = {agent: stable_hash(agent) for agent in set(agents)}
        places = np.fromiter(map(hashes.__getitem__, agents), np.uint64)
        factors = scramble(places + np.array(subjects, np.uint64)).view(np.int64) | 1
        self._values += factors @ counted.reshape(len(factors), -1)
        self._columns, self._listed = [], []


@lru_cache(256)
def _rows_of(size: int) -> Callable[[bytes], Iterable[tuple[bytes]]]:
    return struct.Struct(f"{size}s").iter_unpack


def _number(value: Any) -> float:
    """Return a number as it is, and anything else as its checksum."""
    if type(value) is dict:
        try:
            parts = map(value.__getitem__, sorted(value))
            return zlib.crc32(b"".join([e.tobytes() for e in parts if not e.dtype.hasobject]))
        except (AttributeError, TypeError):  # It has more than arrays.
            return checksum(value)
    if isinstance(value, np.ndarray) and value.ndim and not value.dtype.hasobject:
        return zlib.crc32(value.tobytes())
    return float(value) if isinstance(value, _NUMBERS) else checksum(value)


def are_all_same(*conditions: Fingerprints) -> bool:
    """Tell whether every seed gave the same episode, in each of these conditions.

    The seed then has no effect, and there is one observation. If only some episodes coincide, they
    are still independent draws.
    """
    return all(len(set(each)) <= 1 for each in conditions)


def checksum(values: Any, start: int = 0) -> int:
    """Continue a checksum over nested values. Objects that are no numbers or text are left out."""
    for leaf in map(np.asarray, tree.flatten(values)):
        if not leaf.dtype.hasobject:
            start = zlib.crc32(leaf.tobytes(), start)
    return start


def step_checksum(step: Step, start: int = 0) -> int:
    """Continue a checksum over who acts, and what the first and last lane see and earn."""
    for agent in sorted(step.agents, key=str):
        each = step.agents[agent]
        seen = [each.observation_in(lane) for lane in (0, -1)]
        start = checksum([str(agent), seen, each.reward, each.acts], start)
    return start


def lane_checksum(step: Step, lane: int) -> int:
    """Return a checksum of who acts in one lane, and of what they see and earn."""
    agents = sorted(step.agents.items(), key=lambda pair: str(pair[0]))
    present = ((agent, each) for agent, each in agents if each.present[lane])
    return checksum(
        [[str(a), e.observation_in(lane), e.reward[lane], e.acts[lane]] for a, e in present]
    )


def is_close(ours: Any, theirs: Any, tolerance: float = 1e-5) -> bool:
    """Tell whether two values have the same numbers and texts, however they are nested.

    The built-in games, and some wrappers, round to 32 bits at other places than RLlib does.
    """
    if isinstance(ours, _NUMBERS) and isinstance(theirs, _NUMBERS) and ours == theirs:
        return True
    leaves = [[np.ravel(leaf) for leaf in tree.flatten(each)] for each in (ours, theirs)]
    # The host sends any other object as text, which may hold its address.
    if any(each.dtype.hasobject for each in leaves[0]):
        return True
    if any(leaf.dtype.kind in "USO" for each in leaves for leaf in each):
        return [leaf.tolist() for leaf in leaves[0]] == [leaf.tolist() for leaf in leaves[1]]
    first, second = (np.concatenate([[], *each]) for each in leaves)
    return first.shape == second.shape and np.allclose(
        first, second, tolerance, tolerance, equal_nan=True
    )
