"""Give an env or a player global random generators of its own, with any NumPy and Python.

`system.randomness` gives the same numbers, but needs a recent Python.
"""

import copy
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

# Exchanging NumPy's generator is many times faster than setting its state.
_CAN_SWAP = hasattr(np.random, "set_bit_generator")


class Generators:
    """A state of the global generators of Python, NumPy and torch."""

    def __init__(self, seed: int) -> None:
        outer = _current()
        if _CAN_SWAP:
            np.random.mtrand.set_bit_generator(np.random.MT19937(0))
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if "torch" in sys.modules:
            sys.modules["torch"].default_generator.manual_seed(seed % 2**63)
        self._state = _current()
        _install(outer)

    def copy(self) -> "Generators":
        """Return a separate state that will give the same numbers as this one."""
        twin, (python, numpy, torch) = copy.copy(self), self._state
        twin._state = python, copy.deepcopy(numpy), torch  # noqa: SLF001
        return twin

    def call(self, function: "Callable[..., Any]", *args: Any, **kwargs: Any) -> Any:
        """Call `function` with this state, which moves on as the function draws numbers."""
        outer = _current()
        _install(self._state)
        try:
            return function(*args, **kwargs)
        finally:
            self._state = _current()
            _install(outer)


def _current() -> "tuple[Any, Any, Any]":
    torch = sys.modules.get("torch")
    numpy = np.random.mtrand.get_bit_generator() if _CAN_SWAP else np.random.get_state()
    return random.getstate(), numpy, torch and torch.get_rng_state()


def _install(state: "tuple[Any, Any, Any]") -> None:
    random.setstate(state[0])
    (np.random.mtrand.set_bit_generator if _CAN_SWAP else np.random.set_state)(state[1])
    if state[2] is not None:
        sys.modules["torch"].set_rng_state(state[2])
