"""Start the host program under the user's interpreter, and exchange messages with it."""

import math
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from traceback import walk_stack
from typing import IO, Any

from typing_extensions import override

from visualizer.errors import Flag, UserError
from visualizer.portable.guard.changes import Change, joins_real_play
from visualizer.portable.guard.guards import rules_now
from visualizer.portable.guard.places import Rules
from visualizer.portable.inexact import pass_on
from visualizer.portable.sampler import wire
from visualizer.rllib.hosted.connection import Connection
from visualizer.system import whereabouts
from visualizer.user_code.imports import locate

_PROGRAM = Path(wire.__file__).parents[1] / "start.py"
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
_STACK_LINE = re.compile(r'File "(.+)", line (\d+) in ')  # as faulthandler prints it


class HostProcess(Connection):
    """A host in a program of its own. It starts on first use, and ends with this object."""

    def __init__(self, python: str | None, imports: Sequence[str], arguments: str | None) -> None:
        """Find the interpreter and the user's modules.

        Args:
            python: An interpreter, the folder of an environment that has one, or None for our own.
            imports: The modules that the program imports first.
            arguments: The command line of the last of them.
        """
        super().__init__()
        self.has_our_interpreter = not python
        self._name = f"{Flag('python', python)}" if python else "RLlib's own sampler"
        path = Path(python or sys.executable).expanduser()
        program = next(filter(None, map(shutil.which, _interpreters_in(path))), None)
        if program is None:
            raise UserError(
                f"{self._name} is no program. Give the path of the Python that trained the run, "
                "such as .venv/bin/python."
            )
        self._program, self._folder = Path(program).absolute(), Path.cwd()
        places = [(str(folder), name, "") for folder, name in map(locate, imports)]
        places[-1:] = [(folder, name, arguments or "") for folder, name, _ in places[-1:]]
        self._rules = rules_now() or Rules()
        self._setup = {"imports": places, "path": [] if python else list(sys.path)}

    def __getstate__(self) -> dict[str, Any]:
        kept = ("_name", "_program", "_folder", "_setup", "_rules", "has_our_interpreter")
        return {name: vars(self)[name] for name in kept} | {"dropped": []}

    def _start(self) -> None:
        self._printed = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            [self._program, _PROGRAM, *["--for-command-line"] * Flag.for_command_line],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            cwd=self._folder,
            env=os.environ | _ENVIRONMENT,
        )
        self._lines: queue.Queue[bytes] = queue.Queue()
        arguments = self._process.stdout, self._lines
        threading.Thread(target=_forward, args=arguments, daemon=True).start()
        weakref.finalize(self, _end, self._process, self._printed)
        self._ray_version: str = self._exchange("import", self._setup | {"rules": self._rules})[
            "ray"
        ]

    def python_version(self) -> tuple[int, ...]:
        """Return the interpreter's major and minor version, or nothing if it does not say."""
        asked = subprocess.run([self._program, "--version"], capture_output=True, check=False)
        found = re.search(rb"Python (\d+)\.(\d+)", asked.stdout + asked.stderr)
        return tuple(map(int, found.groups())) if found else ()

    @property
    def ray_version(self) -> str:
        """The Ray that the program has."""
        if not hasattr(self, "_process"):
            self._start()
        return self._ray_version

    @override
    def _exchange(self, kind: str, values: dict[str, Any]) -> dict[str, Any]:
        if not hasattr(self, "_process"):
            self._start()
        assert self._process.stdin
        is_real = kind != "import" and joins_real_play(self._fetch_changes)
        with suppress(BrokenPipeError):
            wire.send(self._process.stdin, kind, is_real=is_real and kind != "changes", **values)
        try:
            while True:
                kind, answer = self._receive()
                if kind == "error":
                    raise self._error(f"failed:\n{answer['text'].strip()}")
                if kind != "warning":
                    return answer
                pass_on(answer["text"], is_missing=answer["is_missing"])
        except KeyboardInterrupt as error:
            for line in self._line_reached():
                error.add_note(f"{self._name} was at {line}.")
            # Otherwise its late answer would be taken for the answer to the next request.
            self._process.kill()
            self._process.wait()
            raise

    def _receive(self) -> tuple[str, dict[str, Any]]:
        late_at = time.monotonic() + whereabouts.HANG_SECONDS
        while True:
            has_ended = self._process.poll() is not None
            with suppress(queue.Empty):
                return wire.read(self._lines.get(timeout=0.2))
            if has_ended:
                ending = [f"ended with status {self._process.returncode}", *self._line_in(0)]
                raise self._error(f"{', at '.join(ending)}.")
            if time.monotonic() > late_at:
                late_at = math.inf
                for line in self._line_reached():
                    whereabouts.say_hung(f"at {line}, under {self._name}")

    def _fetch_changes(self) -> list[Change]:
        if self._process.poll() is not None:
            return []
        sent = self.ask("changes")["changes"]
        return [Change(name, content.tobytes(), adds) for name, content, adds in sent]

    def _line_reached(self) -> list[str]:
        """Have the program print its stack, and return the line of the user's code, if any."""
        if not (hasattr(signal, "SIGUSR1") and hasattr(self, "_ray_version")):
            return []
        start = self._printed.seek(0, os.SEEK_END)
        self._process.send_signal(signal.SIGUSR1)
        time.sleep(0.2)
        return self._line_in(start)

    def _line_in(self, start: int) -> list[str]:
        self._printed.seek(max(start, self._printed.seek(0, os.SEEK_END) - 100_000))
        found = _STACK_LINE.findall(self._printed.read().decode(errors="replace"))
        return whereabouts.line_among([(Path(file), int(line)) for file, line in found])

    def _error(self, what: str) -> UserError:
        self._printed.seek(max(0, self._printed.seek(0, os.SEEK_END) - 4000))
        lines = self._printed.read().decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
        printed = "\nThe last that it printed:" + "".join(f"\n  {line}" for line in lines)
        place = whereabouts.place_among(walk_stack(None))
        when = f"In {place}, " if place else ""
        return UserError(f"{when}{self._name} {what}{printed if lines else ''}")


def _interpreters_in(path: Path) -> list[Path]:
    """Return the places of an environment's Python, on Unix and in a venv or conda on Windows."""
    names = ("bin/python", "Scripts/python.exe", "python.exe")
    return [path / name for name in names] if path.is_dir() else [path]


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
