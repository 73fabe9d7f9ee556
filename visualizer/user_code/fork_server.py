"""A server that imports torch and RLlib once, and then forks workers that are ready at once.

A worker that starts as a fresh interpreter needs seconds for those imports. The server is our own,
so that an env which uses Python's fork server gets one with the settings that it expects.
"""

import atexit
import multiprocessing
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from multiprocessing import forkserver, resource_tracker
from multiprocessing.context import BaseContext

import psutil

from visualizer.portable.patching import environment_variables, replaced

_started: list[forkserver.ForkServer] = []


def start(module: str, environment: Mapping[str, str]) -> None:
    """Start the server, which imports `module` while this process goes on, if that is possible."""
    resource_tracker.ensure_running()
    server, others = forkserver.ForkServer(), set(psutil.Process().children())
    server.set_forkserver_preload([module])
    # It finds the modules that this process finds, and no others in the current folder.
    search = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    # It inherits the blocked signal, so Ctrl-C does not make it print a traceback.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        with environment_variables(**environment, **search):
            server.ensure_running()
    except OSError:  # The temporary folder's path may be too long for a socket.
        return
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    _started.append(server)
    for process in set(psutil.Process().children()) - others:
        atexit.register(_end, process)


def context() -> BaseContext | None:
    """Return what starts processes by forking, or None if there is no server."""
    return multiprocessing.get_context("forkserver") if _started else None


def serving() -> AbstractContextManager[None]:
    """Have this server, if there is one, fork the processes that `context` starts in a block."""
    if not _started:
        return nullcontext()
    return replaced(forkserver, connect_to_new_process=_started[0].connect_to_new_process)


def _end(server: psutil.Process) -> None:
    """End the server, which would otherwise finish its imports after a short command has ended."""
    with suppress(psutil.NoSuchProcess):
        server.kill()
