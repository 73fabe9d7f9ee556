"""A process that imports torch and RLlib while the command loads, and then forks the workers.

A worker that starts as a fresh interpreter needs several seconds for those imports.
"""

import atexit
import multiprocessing
import signal
import sys
from contextlib import suppress
from multiprocessing.context import BaseContext

import psutil

from visualizer.portable.patching import environment_variables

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
