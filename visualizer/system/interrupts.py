"""Keep Ctrl-C from leaving a library half imported, which only a restart would mend."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import Any, TypeVar, cast

from visualizer.portable.patching import is_installed

Function = TypeVar("Function", bound=Callable[..., Any])
_RETRY_SECONDS = 0.05
_MARK = "_is_from_signal_handler"


def public(function: Function) -> Function:
    """Mark a way into the API, so that Ctrl-C lets a library's import finish."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        # In a notebook, Ray's imports advise installing ipywidgets, which nothing here uses.
        logging.getLogger("ray.widgets.util").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", "IProgress not found")
        with finishing_imports():
            return function(*arguments, **keywords)

    return cast(Function, call)


@contextmanager
def finishing_imports() -> Iterator[None]:
    """Delay an interrupt that arrives during a library's import until the import is done."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    retries: list[threading.Timer] = []

    def handle(number: int, frame: FrameType | None) -> None:
        while retries:
            retries.pop().cancel()
        if not is_importing_library(frame):
            usual(number, frame)
            return
        retries.append(threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]))
        retries[-1].start()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handle:
            signal.signal(signal.SIGINT, usual)
        if retries:
            retries.pop().cancel()
            usual(signal.SIGINT, None)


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
