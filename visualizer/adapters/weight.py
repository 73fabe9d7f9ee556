"""Weigh an env, to tell how many copies of it can exist at once."""

import gc
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from visualizer.adapters.factory import EnvFactory
from visualizer.errors import EnvError

_BYTES = 128_000_000  # for all copies with their observations
_MOST_COPIES, _MOST_WITH_PYGAME = 256, 64  # Each of pygame's fonts keeps a file open.
_SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType)  # No copy has its own.
_PLAIN = (str, bytes, int, float, list, tuple, dict, set, frozenset, range, deque, type(None))
# An instance of a class from one of these packages is as large as Python says it is.
_TRANSPARENT = ("builtins", "numpy", "_thread", "_random", "functools", "itertools")
_IS_IMMUTABLE_TYPE = 1 << 8  # This flag marks the classes that are written in C.


def copies_that_fit(
    env: EnvFactory, fewest: int, reset_options: Mapping[str, Any] | None = None
) -> int:
    """Reset one copy, weigh all that it holds, and return how many fit, but at least `fewest`.

    If the copy holds anything of unknown size, such as a simulator, a file or a socket, the answer
    is `fewest`.
    """
    # An error of the env will be raised again, and reported, in play.
    with suppress(EnvError), closing(env.open(reset_options=reset_options)) as batch:
        seen = [each.observation[0] for each in batch.reset([0]).agents.values()]
        total, most = 0, _MOST_COPIES
        for part in _parts([batch.copy_in(0), seen]):
            if type(part).__module__.startswith("pygame."):  # Most of PettingZoo draws with it.
                most = _MOST_WITH_PYGAME
            elif _is_opaque(part):
                return fewest
            if (total := total + _size(part)) * fewest > _BYTES:
                return fewest
        return max(min(most, _BYTES // total), fewest)
    return fewest


def _size(part: Any) -> int:
    if type(part).__module__ == "pygame.surface":
        with suppress(RuntimeError):  # The surface of a window that was closed holds nothing.
            return int(part.get_pitch() * part.get_height())
    return part.nbytes if isinstance(part, np.ndarray) else sys.getsizeof(part)


def _parts(whole: object) -> Iterator[object]:
    due, seen = [whole], set()
    while due:
        if id(part := due.pop()) not in seen and not isinstance(part, _SHARED):
            seen.add(id(part))
            yield part
            due += gc.get_referents(part)


def _is_opaque(part: object) -> bool:
    if isinstance(part, _PLAIN):
        return False
    compiled = (kind for kind in type(part).__mro__ if kind.__flags__ & _IS_IMMUTABLE_TYPE)
    is_foreign = any(kind.__module__.partition(".")[0] not in _TRANSPARENT for kind in compiled)
    # pybind11's classes look like Python's own, and a child process is known only by its id.
    return is_foreign or "pybind" in str(type(part).__mro__) or hasattr(type(part), "terminate")
