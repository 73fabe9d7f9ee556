"""Tell whether an env is so light that hundreds of copies of it can exist at once."""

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

_MOST_BYTES = 500_000  # of one copy with its observations
_SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType)  # No copy has its own.
_PLAIN = (str, bytes, int, float, list, tuple, dict, set, frozenset, range, deque, type(None))
# An instance of a class from one of these packages is as large as Python says it is.
_TRANSPARENT = ("builtins", "numpy", "_thread", "_random", "functools", "itertools")
_IS_IMMUTABLE_TYPE = 1 << 8  # This flag marks the classes that are written in C.


def is_light(env: EnvFactory, reset_options: Mapping[str, Any] | None = None) -> bool:
    """Reset one copy, and weigh all that it holds.

    A copy that holds anything of unknown size, such as a simulator, a file or a socket, is heavy.
    """
    # The same error will be raised, and reported, in play.
    with suppress(EnvError), closing(env.open(reset_options=reset_options)) as batch:
        seen = [each.observation[0] for each in batch.reset([0]).agents.values()]
        total = 0
        for part in _parts([batch.copy_in(0), seen]):
            total += part.nbytes if isinstance(part, np.ndarray) else sys.getsizeof(part)
            if total > _MOST_BYTES or _is_opaque(part):
                return False
        return True
    return False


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
