"""Give an env or a player global random generators of its own."""

import copy
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from .generator_memory import engine_of, spare_normal_of, twister_of

Result = TypeVar("Result")
Function = TypeVar("Function", bound="Callable[..., Any]")
_GLOBAL_STATE = threading.RLock()
# Exchanging NumPy's generator is many times faster than setting its state, and needs NumPy 1.24.
_CAN_SWAP = hasattr(np.random, "set_bit_generator")


class _NoSeed:
    """A seed sequence that does nothing, which saves time when the state is replaced at once."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return [0] * n_words


def _seeded_numpy(seed: int) -> Any:
    if not _CAN_SWAP:
        return np.random.RandomState(seed).get_state()
    generator = np.random.MT19937(cast(Any, _NoSeed()))
    np.random.RandomState(generator).seed(seed)
    return generator


_PYTHON: Any = cast(Any, random.random).__self__  # the generator behind the module's functions
_TWISTER = twister_of(_PYTHON)
_NUMPY: Any = cast(Any, np.random.normal).__self__
# Where NumPy's state is set instead, that includes the spare number.
_NUMPY_SPARE = spare_normal_of(_NUMPY) if _CAN_SWAP else memoryview(bytearray())
_torch_engine: Any = None  # that of the global generator, once torch is imported
_get_numpy, _set_numpy = (
    getattr(np.random, f"{verb}_bit_generator" if _CAN_SWAP else f"{verb}_state")
    for verb in ("get", "set")
)
if _CAN_SWAP:
    np.random.bit_generator.ISeedSequence.register(_NoSeed)


# The state of the global generators is that of Python's and NumPy's, each with the second of the
# two normal numbers that they draw at a time, and that of torch's, or None if it is not imported.
# It is a plain tuple, which is made far more quickly than a named one.
def _seeded(seed: int) -> "tuple[Any, ...]":
    """Return the state that random.seed, np.random.seed and torch.manual_seed would set."""
    python, numpy = random.Random(seed), _seeded_numpy(seed % 2**32)
    torch, state = sys.modules.get("torch"), None
    if torch:
        generator = torch.Generator().manual_seed(seed % 2**63)
        state = engine_of(torch, generator).tobytes()
        _find_torch_engine()
    return twister_of(python).tobytes(), None, numpy, bytes(len(_NUMPY_SPARE)), state


def _find_torch_engine() -> Any:
    global _torch_engine
    if not _torch_engine and "torch" in sys.modules:
        _torch_engine = engine_of(sys.modules["torch"], sys.modules["torch"].default_generator)
    return _torch_engine


def _current() -> "tuple[Any, ...]":
    engine = _torch_engine or _find_torch_engine()
    state = engine and engine.tobytes()
    return _TWISTER.tobytes(), _PYTHON.gauss_next, _get_numpy(), _NUMPY_SPARE.tobytes(), state


def _install(state: "tuple[Any, ...]") -> None:
    _TWISTER[:], _PYTHON.gauss_next, numpy, spare, torch = state
    _set_numpy(numpy)  # This drops the spare number.
    _NUMPY_SPARE[:] = spare
    if torch is not None:
        _torch_engine[:] = torch


def is_generator(value: Any) -> bool:
    """Tell whether a value is a random generator of Python, NumPy or torch."""
    homes = (np.random, sys.modules.get("torch"))
    kinds = [getattr(each, "Generator", random.Random) for each in homes]
    return issubclass(type(value), (random.Random, np.random.RandomState, *kinds))


def reseed(generator: Any, seed: int) -> None:
    """Seed such a generator in place."""
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        getattr(generator, "manual_seed", generator.seed)(seed)


def restoring_random_state(function: Function) -> Function:
    """Make a function put the global generators of Python, NumPy and torch back when it ends."""

    @wraps(function)
    def restoring(*args: Any, **keywords: Any) -> Any:
        with _GLOBAL_STATE:
            outer = _current()
            try:
                return function(*args, **keywords)
            finally:
                _install(outer)

    return cast(Function, restoring)


@contextmanager
def lending_random_state() -> "Iterator[None]":
    """Put the global generators back after a block that waits while another thread uses them."""
    outer = _current()
    _install(_seeded(0))
    try:
        yield
    finally:
        _install(outer)


class IsolatedRandomState:
    """Inside `with`, the global generators of Python, NumPy and torch are this object's own.

    Users' envs and functions draw from those generators, and one lane must not affect another.
    """

    def __init__(self, seed: int) -> None:
        self._state = _seeded(seed)

    def __enter__(self) -> None:
        _GLOBAL_STATE.acquire()
        self._swap()

    def __exit__(self, *exception: object) -> None:
        self._swap()
        _GLOBAL_STATE.release()

    def copy(self) -> "IsolatedRandomState":
        """Return a separate state that will give the same numbers as this one."""
        twin = copy.copy(self)
        # Only NumPy's generator changes in place.
        twin._state = (*self._state[:2], copy.deepcopy(self._state[2]), *self._state[3:])  # noqa: SLF001
        return twin

    def call(self, function: "Callable[..., Result]", *args: Any) -> Result:
        """Call `function` inside `with`."""
        with self:
            return function(*args)

    def call_in_turn(self, function: "Callable[..., Result]", *args: Any) -> Result:
        """Do the same, but leave the outer state to be restored later.

        For many calls inside one `restoring_random_state`, this costs half as much.
        """
        _install(self._state)
        try:
            return function(*args)
        finally:
            self._state = _current()

    def _swap(self) -> None:
        inner, self._state = self._state, _current()
        _install(inner)
