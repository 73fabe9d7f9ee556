"""Randomness that belongs to an episode, whichever batch or process plays it."""

import copy
import ctypes
import hashlib
import random
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from visualizer.core import Array

Result = TypeVar("Result")
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_GLOBAL_STATE = threading.RLock()


@lru_cache(4096, typed=True)
def stable_hash(*parts: object) -> int:
    """Return a 64-bit hash that, unlike `hash`, is the same in every process."""
    text = "\0".join(map(str, parts)).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


def _scramble(bits: Array) -> Array:
    """Apply the output function of the SplitMix64 generator."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


class ForkedSeed(int):
    """A seed whose random streams are its own up to `step`, and those of `later` after that."""

    step: int
    later: int

    @classmethod
    def of(cls, seed: int, step: int, continuation: int) -> "ForkedSeed":
        """Return the seed of one continuation of an episode."""
        forked = cls(seed)
        forked.step, forked.later = step, stable_hash("continuation", seed, continuation)
        return forked


class RandomStreams:
    """Random numbers that depend only on the seed, the purpose, the agent and the step.

    A draw uses nothing up, so taking one agent out leaves the draws of the others unchanged.
    """

    # Numbers are computed for a block of steps at a time, which does not change them.
    MAX_STEPS, MAX_NUMBERS = 32, 2**13

    def __init__(self, seeds: Sequence[int], purpose: str) -> None:
        self._keys = np.array([stable_hash(purpose, seed) for seed in seeds], np.uint64)
        forked = [seed for seed in seeds if isinstance(seed, ForkedSeed)]
        self._fork = forked[0].step if forked else None  # All lanes of a batch fork at one step.
        self._later_keys = np.array(
            [stable_hash(purpose, each.later) for each in forked], np.uint64
        )
        self._period = -1
        self._blocks: dict[tuple[object, int], tuple[int, Array]] = {}  # each with its first step

    def uniform(self, agent: object, time: int, count: int) -> Array:
        """Return [B, count] numbers that lie strictly between 0 and 1."""
        if self._fork is not None and time > self._fork:
            self._keys, self._fork, self._blocks = self._later_keys, None, {}
        # This drops the blocks of agents that have left.
        if time // self.MAX_STEPS != self._period:
            self._period, self._blocks = time // self.MAX_STEPS, {}
        first, block = self._blocks.get((agent, count), (0, ()))
        if not first <= time < first + len(block):
            first, block = self._blocks[agent, count] = time, self._draw_block(agent, time, count)
        return np.asarray(block[time - first])

    def repeated(self, lanes: int) -> "RandomStreams":
        """Return streams that give each of so many lanes the numbers of this one's only lane."""
        streams = RandomStreams((), "")
        streams._keys = self._keys.repeat(lanes)
        return streams

    def _draw_block(self, agent: object, time: int, count: int) -> Array:
        fitting = self.MAX_NUMBERS // max(len(self._keys) * count, 1)
        steps = max(min(self.MAX_STEPS - time % self.MAX_STEPS, fitting), 1)
        keys = _scramble(self._keys ^ np.uint64(stable_hash(agent)))
        counters = np.arange(steps * count, dtype=np.uint64) + np.uint64(time * count)
        bits = _scramble(keys[:, None] + counters.reshape(steps, 1, count) * _GOLDEN)
        return ((bits >> np.uint64(12)) + 0.5) / 2.0**52


def _memory_of(owner: object, start: int, size: int) -> memoryview:
    """Return some of an object's own memory, which is valid while `owner` lives.

    Copying it is 50 times as fast as asking a generator for its state, which would cost as much as
    a small env's step.
    """
    return memoryview((ctypes.c_char * size).from_address(id(owner) + start)).cast("B")


def _twister_of(generator: random.Random) -> memoryview:
    """Return the memory of a generator's Mersenne Twister."""
    start, end = object.__basicsize__, random.Random.__mro__[1].__basicsize__
    return _memory_of(generator, start, end - start)


def _spare_normal_of(generator: np.random.RandomState) -> memoryview:
    """Return the memory in which NumPy keeps a flag and the second of two normal numbers.

    NumPy does not say where that is. So a probe draws one number, and its memory is searched for
    the spare one, which is a double that follows the flag.
    """
    probe = np.random.RandomState(0)
    probe.standard_normal()
    spare = struct.pack("d", cast(Any, probe.get_state())[-1])
    end = _memory_of(probe, 0, type(probe).__basicsize__).tobytes().index(spare) + len(spare)
    return _memory_of(generator, end - struct.calcsize("id"), struct.calcsize("id"))


_PYTHON: Any = cast(Any, random.random).__self__  # the generator behind the module's functions
_TWISTER = _twister_of(_PYTHON)
_NUMPY_SPARE = _spare_normal_of(cast(Any, np.random.normal).__self__)


class _Generators(NamedTuple):
    """The state of the global generators."""

    python: bytes
    python_spare: float | None  # Both libraries draw normal numbers two at a time.
    numpy: Any  # a bit generator
    numpy_spare: bytes
    torch: Any  # None if torch is not imported

    @classmethod
    def seeded(cls, seed: int) -> "_Generators":
        """Return the state that random.seed, np.random.seed and torch.manual_seed would set."""
        numpy, torch = np.random.MT19937(cast(Any, _NoSeed())), sys.modules.get("torch")
        np.random.RandomState(numpy).seed(seed % 2**32)
        state = torch and torch.Generator().manual_seed(seed % 2**63).get_state()
        python = random.Random(seed)
        return cls(_twister_of(python).tobytes(), None, numpy, bytes(len(_NUMPY_SPARE)), state)

    @classmethod
    def current(cls) -> "_Generators":
        torch = sys.modules.get("torch")
        state = torch and torch.default_generator.get_state()
        numpy = np.random.mtrand.get_bit_generator()
        return cls(_TWISTER.tobytes(), _PYTHON.gauss_next, numpy, _NUMPY_SPARE.tobytes(), state)

    def install(self) -> None:
        _TWISTER[:], _PYTHON.gauss_next = self.python, self.python_spare
        np.random.mtrand.set_bit_generator(self.numpy)  # This drops the spare number.
        _NUMPY_SPARE[:] = self.numpy_spare
        if self.torch is not None:
            sys.modules["torch"].default_generator.set_state(self.torch)


class _NoSeed(np.random.bit_generator.ISeedSequence):
    """A seed sequence that does nothing, which saves time when the state is replaced at once."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return [0] * n_words


@contextmanager
def restoring_random_state() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch back after the block."""
    with _GLOBAL_STATE:
        outer = _Generators.current()
        try:
            yield
        finally:
            outer.install()


@contextmanager
def lending_random_state() -> Iterator[None]:
    """Do the same for a block that waits while another thread uses the generators."""
    outer = _Generators.current()
    _Generators.seeded(0).install()
    try:
        yield
    finally:
        outer.install()


class IsolatedRandomState:
    """Inside `with`, the global generators of Python, NumPy and torch are this object's own.

    Users' envs and functions draw from those generators, and one lane must not affect another.
    """

    def __init__(self, seed: int) -> None:
        self._state = _Generators.seeded(seed)

    def __enter__(self) -> None:
        _GLOBAL_STATE.acquire()
        self._swap()

    def __exit__(self, *exception: object) -> None:
        self._swap()
        _GLOBAL_STATE.release()

    def copy(self) -> "IsolatedRandomState":
        """Return a separate state that will give the same numbers as this one."""
        twin = copy.copy(self)
        twin._state = self._state._replace(numpy=copy.deepcopy(self._state.numpy))  # noqa: SLF001
        return twin

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call `function` as inside `with`, but leave the outer state to be restored later.

        For many calls inside one `restoring_random_state`, this costs half as much as `with`.
        """
        self._state.install()
        try:
            return function(*args)
        finally:
            self._state = _Generators.current()

    def _swap(self) -> None:
        inner, self._state = self._state, _Generators.current()
        inner.install()
