"""Have Linux stop a thread's writes, with Landlock, and keep one thread free for our own.

Landlock needs no root. It binds one thread for good, with all the threads and programs that it goes
on to start. A file that a free thread has opened can be written by any.
"""

import ctypes
import os
import queue
import struct
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from .places import Rules, scratch
from .scope import scope_of, trusted

# The numbers of the system calls are the same on all common processors.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE, _MAKE_SOCKET, _MOVE, _TRUNCATE = 1 << 1, 1 << 9, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = sum(1 << bit for bit in range(4, 13)) & ~_MAKE_SOCKET
# For each process, what its free thread is asked to do. A forked process has no such thread.
_tasks: "dict[int, Any]" = {}
_kept_alive: "dict[int, Any]" = {}


def _system_call(*arguments: Any) -> int:
    given = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return int(ctypes.CDLL(None, use_errno=True).syscall(*given))


@lru_cache(maxsize=1)
def landlock_version() -> int:
    """Return the version of Landlock, or 0 if there is none that we can use.

    Version 1 forbids every move of a file to another folder, which breaks too many programs.
    """
    version = _system_call(_CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    return version if version >= 2 else 0


def open_places(rules: Rules) -> "tuple[Path, ...]":
    """Return the places that the kernel leaves open."""
    caches = rules.caches()
    with suppress(OSError):  # A library could not make this folder once the thread is bound.
        Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).mkdir()  # noqa: PTH111
    return (scratch(), *rules.shared_folders(), *filter(os.path.isdir, caches))


def bind_this_thread(places: "tuple[Path, ...]") -> None:
    """Let this thread change nothing but `places`, devices and the standard streams."""
    on_files = _WRITE | (_TRUNCATE if landlock_version() >= 3 else 0)
    rights = on_files | _MAKE_AND_REMOVE | _MOVE
    ruleset = _system_call(_CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    devices = [each for each in Path("/dev").iterdir() if each.name != "shm"]
    for place in [*places, *devices, Path("/proc")]:
        with suppress(OSError):
            handle = os.open(str(place), os.O_PATH)
            rule = struct.pack("=Qi", rights if place.is_dir() else on_files, handle)
            _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            os.close(handle)
    ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    has_failed = _system_call(_RESTRICT_SELF, ruleset, 0)
    number = ctypes.get_errno()
    os.close(ruleset)
    if has_failed:
        raise OSError(number, f"Landlock could not be turned on: {os.strerror(number)}")


def start_free_thread() -> None:
    """Start the thread behind `freely`. The calling thread must not be bound yet."""
    if os.getpid() not in _tasks:
        # A SimpleQueue may be used from a finalizer, but Python 3.6 has none.
        tasks = _tasks[os.getpid()] = getattr(queue, "SimpleQueue", queue.Queue)()
        with trusted():
            threading.Thread(target=_serve, args=[tasks], name="free", daemon=True).start()


def _serve(tasks: Any) -> None:
    while True:
        settle(*tasks.get())


def settle(future: "Future[Any]", function: "Callable[[], Any]") -> None:
    """Call a function, and give its result or its exception to `future`."""
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def prepare_for_fork() -> None:
    """Keep this thread's PyAV converter alive, since another thread is about to work for it.

    If that one forks, the child would free the converter, and wait for ever for its helper threads.
    """
    own = getattr(sys.modules.get("av.video.frame"), "_thread_local", None)
    if own is not None:
        _kept_alive[threading.get_ident()] = vars(own)


def freely(function: "Callable[..., Any]", *args: Any, **kwargs: Any) -> Any:
    """Call a function of ours outside the guard. What it starts is not guarded either."""
    tasks = _tasks.get(os.getpid())
    if tasks is None or not scope_of(threading.current_thread()) or sys.is_finalizing():
        with trusted():
            return function(*args, **kwargs)
    prepare_for_fork()
    future: Future[Any] = Future()
    tasks.put((future, partial(function, *args, **kwargs)))
    try:
        return future.result()
    finally:
        del future  # Its exception refers to this frame.
