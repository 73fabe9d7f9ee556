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

from visualizer.system.patching import is_installed

Function = TypeVar("Function", bound=Callable[..., Any])
_RETRY_SECONDS = 0.05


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
        if not _is_importing_library(frame):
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


def is_from_signal_handler(error: BaseException) -> bool:
    """Tell whether a program's own handler of SIGTERM or SIGINT raised `error`."""
    handlers = (signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGINT))
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    return any(frame.f_code in codes for frame, _ in walk_tb(error.__traceback__))


def _is_importing_library(innermost: FrameType | None) -> bool:
    return any(
        getattr(frame.f_globals.get("__spec__"), "_initializing", False)
        and is_installed(Path(frame.f_code.co_filename))
        for frame, _ in walk_stack(innermost)
    )
