"""Start the host program under the user's interpreter, and exchange messages with it."""

import os
import queue
import shutil
import subprocess
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from visualizer.errors import Flag, UserError
from visualizer.rllib.sampler import wire

_PROGRAM = Path(wire.__file__).with_name("start.py")
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # RLlib iterates over sets of agents and policies, whose order must not vary.
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "OMP_NUM_THREADS": "1",
}
_LAST_LINES = 15


class HostProcess:
    """Sends requests and waits for the answers. The program ends when this object does."""

    def __init__(self, python: str) -> None:
        """Start the program.

        `python` is an interpreter, or the folder of an environment that has one.
        """
        self._name, path = f"{Flag('python', python)}", Path(python).expanduser()
        program = shutil.which(path / "bin/python" if path.is_dir() else path)
        if program is None:
            raise UserError(
                f"{self._name} is no program. Give the path of the Python that trained the run, "
                "such as .venv/bin/python."
            )
        self._printed = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            [program, _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            env=os.environ | _ENVIRONMENT,
        )
        self._lines: queue.Queue[bytes] = queue.Queue()
        arguments = self._process.stdout, self._lines
        threading.Thread(target=_forward, args=arguments, daemon=True).start()
        weakref.finalize(self, _end, self._process, self._printed)

    def ask(self, kind: str, **values: Any) -> dict[str, Any]:
        """Send a request and return the answer. If the program fails or dies, raise `UserError`."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            wire.send(self._process.stdin, kind, **values)
        while True:
            has_ended = self._process.poll() is not None
            try:
                kind, answer = wire.read(self._lines.get(timeout=0.2))
            except queue.Empty:
                if has_ended:
                    raise self._error(f"ended with status {self._process.returncode}.") from None
                continue
            except KeyboardInterrupt:
                # Otherwise its late answer would be taken for the answer to the next request.
                self._process.kill()
                raise
            if kind == "error":
                raise self._error(f"failed:\n{answer['text'].strip()}")
            return answer

    def _error(self, what: str) -> UserError:
        self._printed.seek(max(0, self._printed.seek(0, os.SEEK_END) - 4000))
        lines = self._printed.read().decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
        printed = "\nThe last that it printed:" + "".join(f"\n  {line}" for line in lines)
        return UserError(f"{self._name} {what}{printed if lines else ''}")


def _forward(stream: IO[bytes], lines: queue.Queue[bytes]) -> None:
    with stream:
        for line in stream:
            if wire.MARK in line and line.endswith(b"\n"):
                lines.put(line)


def _end(process: subprocess.Popen[bytes], printed: IO[bytes]) -> None:
    with suppress(BrokenPipeError, subprocess.TimeoutExpired):
        process.stdin.close()  # type: ignore[union-attr]
        process.wait(5)
    process.kill()
    process.wait()
    printed.close()
