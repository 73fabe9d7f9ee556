"""Notice when a batch of episodes takes too much memory, while it plays."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import psutil

MOST_BYTES = 10**9
_SHARE_OF_MACHINE = 8
# In seconds. A look is slow, and one at the programs that an env has started is slower.
_LOOK_EVERY, _LOOK_AT_PROGRAMS_EVERY = 0.005, 0.25
_FASTEST_FILLING = 2e10  # in bytes a second. No look is needed before the rest could be filled.


class OverBudget(BaseException):
    """A batch has outgrown its memory. No `except Exception` takes this for a fault of the env."""


@cache
def budget() -> int:
    """Return the memory that one batch may take: 1 GB, or less on a small machine."""
    sizes = [psutil.virtual_memory().total]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # those of a container
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(MOST_BYTES, int(min(sizes)) // _SHARE_OF_MACHINE)


class _Watch:
    def __init__(self) -> None:
        self._process, self._earlier_programs = psutil.Process(), _programs()
        self._limit = self._process.memory_info().rss + budget()
        self._in_programs, self.next_look, self._next_look_at_programs = 0, 0.0, 0.0

    def look(self, now: float) -> None:
        if now >= self._next_look_at_programs:
            self._next_look_at_programs = now + _LOOK_AT_PROGRAMS_EVERY
            self._in_programs = sum(map(_memory_of, _programs() - self._earlier_programs))
        if (left := self._limit - self._process.memory_info().rss - self._in_programs) < 0:
            raise OverBudget
        self.next_look = now + max(left / _FASTEST_FILLING, _LOOK_EVERY)


def _programs() -> set[int]:
    """Return the processes that this thread has started. Only Linux tells them from our workers."""
    with suppress(OSError):
        listing = Path(f"/proc/self/task/{threading.get_native_id()}/children")
        return set(map(int, listing.read_text().split()))
    return set()


def _memory_of(program: int) -> int:
    with suppress(psutil.Error):
        process = psutil.Process(program)
        return sum(each.memory_full_info().uss for each in [process, *process.children(True)])
    return 0


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


@contextmanager
def within_budget() -> Iterator[None]:
    """Have `check_memory` raise `OverBudget` once the block has added more than the budget."""
    token = _watch.set(_Watch())
    try:
        yield
    finally:
        _watch.reset(token)


def check_memory() -> None:
    """Look at the memory, if it is being watched. Call this before each lane's turn."""
    if (watch := _watch.get()) and (now := time.monotonic()) >= watch.next_look:
        watch.look(now)
