"""Start worker processes on this machine, which are ours and run the user's code under the guard.

Each is a fresh interpreter, or a fork of a server. A notebook, or a script with no main guard, is
never run a second time.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import psutil

from visualizer.portable.guard.guards import rules_now
from visualizer.portable.guard.kernel import freely
from visualizer.portable.guard.places import Rules
from visualizer.portable.interpreter import own_this_process
from visualizer.portable.patching import replaced
from visualizer.user_code import fork_server
from visualizer.user_code.guarded_call import guarded

WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "RAY_ENABLE_AUTO_CONNECT": "0",  # An env that calls Ray must not start an instance here.
}


def prepare_workers(module: str) -> None:
    """Have `module` imported from now on for all later workers, if there is a second core.

    Once the guard is up, the user's code may have run, and nothing is prepared.
    """
    if len(psutil.Process().cpu_affinity()) > 1 and not (fork_server.context() or rules_now()):
        fork_server.start(module, WORKER_ENVIRONMENT)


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
        context=fork_server.context(),
        initializer=_prepare,
        initargs=[os.getpid(), os.environ | WORKER_ENVIRONMENT],
        env=WORKER_ENVIRONMENT,
    )


def submit(workers: Any, *task: Any) -> Future[Any]:
    """Have a worker call a function. It is started outside our guard, and puts up its own."""
    # A task may start the workers, which would run the main module if they knew it.
    with replaced(sys.modules["__main__"], __spec__=None, __file__=None), fork_server.serving():
        future: Future[Any] = freely(workers.submit, guarded, rules_now() or Rules(), *task)
    return future
