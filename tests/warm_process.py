"""Run the command in a process that is forked from one which has imported RLlib and torch.

Those imports take a fresh process about four seconds, which is most of a short command's time.
"""

import atexit
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["ray.rllib", "torch"])


def _run_command(arguments, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    sys.argv[1:] = arguments
    from visualizer.cli import main

    try:
        main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing would exit without them.


class WarmProcess:
    """A running command, with those parts of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments):
        self.stderr = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        given = (arguments, dict(os.environ), self.stderr.name)
        self._process = _FORKS.Process(target=_run_command, args=given)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, timeout):
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise TimeoutError(f"The command still ran after {timeout} seconds.")
        return None, Path(self.stderr.name).read_text()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.communicate(timeout=120)
