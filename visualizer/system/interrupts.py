"""The signals that stop a run, and what tells their exceptions from those of the user's code."""

import signal
from pathlib import Path
from traceback import walk_stack, walk_tb
from types import FrameType

from visualizer.portable.patching import is_installed

_MARK = "_is_from_signal_handler"


def ending_signals() -> list[signal.Signals]:
    """Return SIGTERM, and SIGHUP unless the system lacks it or nohup has turned it off."""
    hangup = getattr(signal, "SIGHUP", None)
    is_heeded = hangup is not None and signal.getsignal(hangup) != signal.SIG_IGN
    return [signal.SIGTERM, hangup] if hangup and is_heeded else [signal.SIGTERM]


def is_from_signal_handler(error: BaseException) -> bool:
    """Tell whether a program's own handler of a signal that stops it has raised `error`."""
    handlers = (signal.getsignal(each) for each in (signal.SIGINT, *ending_signals()))
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return _MARK in vars(error) or any(frame.f_code in codes for frame in frames)


def passed_on(error: BaseException) -> BaseException:
    """Prepare an exception to be raised in another thread, where it gets a new traceback."""
    if is_from_signal_handler(error):
        vars(error)[_MARK] = True
    return error


def is_importing_library(innermost: FrameType | None) -> bool:
    """Tell whether the stack that ends in this frame is in the middle of a library's import."""
    return innermost is not None and any(
        getattr(frame.f_globals.get("__spec__"), "_initializing", False)
        and is_installed(Path(frame.f_code.co_filename))
        for frame, _ in walk_stack(innermost)
    )
