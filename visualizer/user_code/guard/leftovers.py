"""Keep what a script leaves behind from acting later, or from keeping the tool alive."""

import atexit
import io
import logging
import multiprocessing
import multiprocessing.util
import os
import signal
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...system.patching import replaced
from .overlay import Overlay
from .scope import Patched, Scope, trusted

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)
]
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
    """Keep the block's threads under guard for good, and let the process end without them."""
    start = threading.Thread.start

    def start_guarded(thread: threading.Thread) -> None:
        if scope.applies():
            thread.daemon = True
            scope.threads.add(thread)
        start(thread)

    try:
        with replaced(threading.Thread, start=start_guarded):
            yield
    finally:
        scope.threads = {each for each in scope.threads if each.is_alive()}
        joined = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {})
        for thread in scope.threads:  # An executor waits for its threads at exit, even for daemons.
            joined.pop(thread, None)


@contextmanager
def no_lasting_processes(scope: Scope) -> "Iterator[None]":
    """End the processes that the block has forked. As copies of this one, they are guarded."""
    ours, earlier = os.getpid(), set(multiprocessing.active_children())

    def refuse(*_: Any) -> None:
        scope.note("a new Python process")
        raise PermissionError("A replay cannot guard a process that is spawned, and not forked")

    spawn = Patched(multiprocessing.util.spawnv_passfds, refuse, scope.applies)
    try:
        with replaced(multiprocessing.util, spawnv_passfds=spawn):
            yield
    finally:
        if os.getpid() != ours:  # The copy must not go on to replay the run too.
            with trusted():
                os._exit(0)
        for child in set(multiprocessing.active_children()) - earlier:
            child.terminate()


@contextmanager
def no_exit_handlers(scope: Scope) -> "Iterator[None]":
    """Drop what the user's code asks to have run at exit, on collection or on a signal."""
    finalize = weakref.finalize.__init__

    def finalize_nothing(finalizer: Any, *args: Any, **kwargs: Any) -> None:
        is_dropped = scope.is_direct()
        with trusted():
            finalize(finalizer, *args, **kwargs)
        if is_dropped:
            finalizer.detach()

    register = Patched(atexit.register, lambda _, handler, *__, **___: handler, scope.is_direct)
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
def no_lasting_logs(scope: Scope, overlay: Overlay) -> "Iterator[None]":
    """Have the block's log handlers write to the overlay for good, and restore the root logger."""
    root, start = logging.getLogger(), logging.FileHandler.__init__
    level, handlers = root.level, list(root.handlers)

    def start_in_overlay(handler: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        if scope.applies():
            with trusted():
                if overlay.covers(filename):
                    scope.note(os.fsdecode(filename))
                    filename = overlay.to_write(filename, keeps_content=False)
        start(handler, filename, *args, **kwargs)

    try:
        with replaced(logging.FileHandler, __init__=start_in_overlay):
            yield
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers
