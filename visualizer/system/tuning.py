"""Set threads and garbage collection up for play, for the length of a block."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from visualizer.portable.interpreter import COLLECT_EVERY


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch and BLAS to one thread, since a sum's rounding depends on how threads split it."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 1
    try:
        if torch:
            torch.set_num_threads(1)
        with _blas_libraries(len(sys.modules)).limit(limits=1):
            yield
    finally:
        if torch:
            torch.set_num_threads(before)


@lru_cache(1)
def _blas_libraries(_module_count: int) -> ThreadpoolController:
    """Find the libraries. That is slow, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the garbage collector while libraries are imported, which leaves little garbage."""
    gc.disable()
    try:
        yield
    finally:
        # These two calls make all objects old, so that only a full collection will visit them.
        gc.freeze()
        gc.unfreeze()
        gc.enable()


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Collect garbage less often inside the block, in a process that may be the user's.

    A batch of envs makes so many objects that Python would otherwise run a full collection every
    few seconds, and each of those also visits all the objects of torch and RLlib.
    """
    usual = gc.get_threshold()[0]
    gc.set_threshold(usual and max(usual, COLLECT_EVERY))  # Zero means never.
    try:
        yield
    finally:
        gc.set_threshold(usual)
