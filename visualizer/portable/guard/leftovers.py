"""Keep what a script leaves behind from acting later, or from keeping the tool alive."""

import atexit
import io
import logging
import multiprocessing
import os
import signal
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..patching import replaced
from .files import is_covered, to_write
from .scope import Scope, guards_files, in_script, is_direct, scope_of, trusted
from .substitution import Patched

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM")
_SIGNALS = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
# A stream that wraps ours would close it when it is collected.
_streams_of_scripts: "list[Any]" = []


@contextmanager
def own_streams(argv: "list[str]") -> "Iterator[None]":
    """Give the block `argv` and an empty input, and have our own output back afterwards."""
    copies = {}
    for descriptor in (0, 1, 2):
        with suppress(OSError):
            copies[descriptor] = os.dup(descriptor)
    with replaced(sys, argv=argv, stdin=io.StringIO(), stdout=sys.stdout, stderr=sys.stderr):
        ours = [sys.stdout, sys.stderr]
        try:
            yield
        finally:
            _streams_of_scripts.extend([sys.stdout, sys.stderr])
            for stream in [sys.stdout, sys.stderr, *ours]:
                with suppress(Exception):
                    stream.flush()
            for descriptor, copy in copies.items():
                os.dup2(copy, descriptor)
                os.close(copy)


@contextmanager
def no_lasting_threads(scope: Scope) -> "Iterator[None]":
    """Let the process end without the threads of `scope`."""
    try:
        yield
    finally:
        joined = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {})
        for thread in list(joined):  # An executor waits for its threads at exit, even for daemons.
            if scope_of(thread) is scope:
                del joined[thread]


@contextmanager
def no_lasting_processes() -> "Iterator[None]":
    """End the Python processes that the block has started."""
    ours, earlier = os.getpid(), set(multiprocessing.active_children())
    try:
        yield
    finally:
        if os.getpid() != ours:  # A forked copy must not go on to replay the run too.
            with trusted():
                os._exit(0)
        for child in set(multiprocessing.active_children()) - earlier:
            child.terminate()


def _is_scripts_own_call() -> bool:
    return in_script() and is_direct()


@contextmanager
def no_exit_handlers() -> "Iterator[None]":
    """Drop what the user's code asks to have run at exit, on collection or on a signal."""
    finalize = weakref.finalize.__init__

    def finalize_nothing(finalizer: Any, *args: Any, **kwargs: Any) -> None:
        is_dropped = _is_scripts_own_call()
        with trusted():
            finalize(finalizer, *args, **kwargs)
        if is_dropped:
            finalizer.detach()

    register = Patched(
        atexit.register, lambda _, handler, *__, **___: handler, _is_scripts_own_call
    )
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        with replaced(atexit, register=register), replaced(
            weakref.finalize, __init__=finalize_nothing
        ):
            yield
    finally:
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
                if number == getattr(signal, "SIGALRM", None):
                    signal.alarm(0)


@contextmanager
def no_lasting_logs() -> "Iterator[None]":
    """Have the block's log handlers write to the overlay for good, and restore the root logger."""
    root, start = logging.getLogger(), logging.FileHandler.__init__
    level, handlers = root.level, list(root.handlers)

    def start_in_overlay(handler: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        if in_script() and guards_files():
            with trusted():
                if is_covered(filename):
                    filename = to_write(filename, keeps_content=False)
        start(handler, filename, *args, **kwargs)

    try:
        with replaced(logging.FileHandler, __init__=start_in_overlay):
            yield
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers
