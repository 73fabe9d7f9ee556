"""Start worker processes on this machine, which are ours and run the user's code under the guard.

A worker that starts as a fresh interpreter needs several seconds to import torch and RLlib. So a
long command starts a server that imports them while it loads, and that then forks the workers.
Either way, a notebook or a script with no main guard is never run a second time.
"""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.context import BaseContext
from typing import Any

import psutil

from visualizer.portable.guard.guards import rules_now
from visualizer.portable.guard.kernel import freely
from visualizer.portable.guard.places import Rules
from visualizer.portable.interpreter import own_this_process
from visualizer.portable.patching import environment_variables, replaced
from visualizer.user_code.guarded_call import guarded

WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "RAY_ENABLE_AUTO_CONNECT": "0",  # An env that calls Ray must not start an instance here.
}
_servers: set[psutil.Process] = set()


def start_fork_server() -> None:
    """Start the server, if there is a second core and forking is safe, as it is on Linux alone.

    A process has only one such server. So this is for the command, which owns its process.
    """
    if sys.platform != "linux" or _servers or len(psutil.Process().cpu_affinity()) == 1:
        return
    from multiprocessing import forkserver, resource_tracker

    resource_tracker.ensure_running()
    others = set(psutil.Process().children())
    multiprocessing.set_forkserver_preload(["visualizer.execution.preload"])
    # The server inherits the blocked signal, so Ctrl-C does not make it print a traceback.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        # Without the safe path, a file in the current folder could take the place of a library.
        with environment_variables(**WORKER_ENVIRONMENT, PYTHONSAFEPATH="1"):
            forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    _servers.update(set(psutil.Process().children()) - others)
    atexit.register(_stop)


def fork_context() -> BaseContext | None:
    """Return what starts processes through the server, or None if there is no server."""
    return multiprocessing.get_context("forkserver") if _servers else None


def _stop() -> None:
    """End the server, which would otherwise finish its imports after a short command has ended."""
    for server in _servers:
        with suppress(psutil.NoSuchProcess):
            server.kill()


def _prepare(parent: int, environment: Mapping[str, str]) -> None:
    """Set a worker up to ignore Ctrl-C, and to end when the main process, `parent`, is killed.

    `environment` replaces the variables that a forked worker has inherited from its server.
    """

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    own_this_process()
    threading.Thread(target=watch, daemon=True).start()


def start_workers(count: int, idle_seconds: float | None = None) -> Any:
    """Return an executor with so many workers. One that is idle for too long ends."""
    import loky  # slow to import

    return freely(
        loky.ProcessPoolExecutor,
        count,
        timeout=idle_seconds,
        context=fork_context(),
        initializer=_prepare,
        initargs=[os.getpid(), os.environ | WORKER_ENVIRONMENT],
        env=WORKER_ENVIRONMENT,
    )


def submit(workers: Any, *task: Any) -> Future[Any]:
    """Have a worker call a function. It is started outside our guard, and puts up its own."""
    # A task may start the workers, which would run the main module if they knew it.
    with replaced(sys.modules["__main__"], __spec__=None, __file__=None):
        future: Future[Any] = freely(workers.submit, guarded, rules_now() or Rules(), *task)
    return future
