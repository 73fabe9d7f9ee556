"""Say in which episode, and at which line, the user's code hangs, is interrupted or crashes.

That code is called through a function that is named after its episode. So every stack tells the
episode, even the one that Python prints as it crashes, and play keeps no record for this.
"""

import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import FrameType, FunctionType
from typing import Any

from visualizer.portable.interpreter import is_own_process
from visualizer.portable.patching import is_installed

HANG_SECONDS = 30.0
_episodes: ContextVar[Mapping[int, int] | None] = ContextVar("episodes", default=None)


def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def caller_in(seed: int | None) -> Callable[..., Any]:
    """Return a function that calls its first argument with the others, in the name of an episode.

    None stands for the first copy of the env, which plays no episode.
    """
    episode = (_episodes.get() or {}).get(seed or 0)
    name = f"a trial episode, seed {seed}" if episode is None else f"episode {episode}, seed {seed}"
    name = "the making of the env" if seed is None else name
    return FunctionType(_call.__code__.replace(co_name=name, co_qualname=name), globals())


@contextmanager
def numbering(episodes: Mapping[int, int]) -> Iterator[None]:
    """Give the number of the episode that each seed plays in the block."""
    token = _episodes.set(episodes)
    try:
        yield
    finally:
        _episodes.reset(token)


def _is_named(frame: FrameType) -> bool:
    return frame.f_globals is globals() and " " in frame.f_code.co_name


def place_among(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """Return the episode and the line that a stack shows. Its innermost frame comes first."""
    inner: list[tuple[Path, int]] = []
    for frame, line in frames:
        if _is_named(frame):
            return ", at ".join([frame.f_code.co_name, *line_among(inner)])
        inner.append((Path(frame.f_code.co_filename), line))
    return None


def line_among(lines: list[tuple[Path, int]]) -> list[str]:
    """Return the innermost line of the user's own files, or else of a library, if any."""
    foreign = [each for each in lines if "-packages" in str(each[0])]
    own = [each for each in lines if not is_installed(each[0])]
    return [f"{file}, line {line}" for file, line in (own or foreign)[:1]]


def watch() -> None:
    """See to it that a hang or a crash of the user's code in this process will be named."""
    _start_watching(os.getpid())


@cache
def _start_watching(process: int) -> None:
    if not faulthandler.is_enabled() and is_own_process():
        faulthandler.enable(2, all_threads=False)
    if is_own_process() and hasattr(os, "register_at_fork"):
        os.register_at_fork(before=faulthandler.cancel_dump_traceback_later)
    threading.Thread(target=_watch, name="watchdog", daemon=True).start()


def _watch() -> None:
    seen: dict[FrameType, float] = {}
    while True:
        if is_own_process():  # Compiled code that hangs may keep this thread from running.
            faulthandler.dump_traceback_later(HANG_SECONDS, file=2)
        time.sleep(min(1.0, HANG_SECONDS / 4))
        seen = _look(seen)


def _look(seen: Mapping[FrameType, float]) -> dict[FrameType, float]:
    """Return since when each call of the user's code has run, and name those that take too long."""
    since, now = {}, time.monotonic()
    for innermost in sys._current_frames().values():  # noqa: SLF001
        stack = list(walk_stack(innermost))
        for call in [frame for frame, _ in stack if _is_named(frame)][:1]:
            since[call] = seen.get(call, now)
            if now - since[call] >= HANG_SECONDS:
                since[call] = float("inf")
                say_hung(f"in {place_among(stack)}")
    return since


def say_hung(place: str) -> None:
    """Tell the user at once. A worker would pass a warning on only when its work is done."""
    with suppress(OSError, ValueError):
        print(
            f"Warning: Your code has not come back for {HANG_SECONDS:g} seconds. It is {place}. "
            "If it hangs, press Ctrl-C.",
            file=sys.stderr,
            flush=True,
        )
