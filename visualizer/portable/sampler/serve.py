"""Run a `Host` as a program that reads requests from its standard input."""

import faulthandler
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..envs.camera import silence_pygame
from ..errors import Flag, UserError
from ..guard.changes import Change, real_play
from ..guard.guards import guard_for_good, naming_stopped_writes
from ..guard.kernel import freely
from ..guard.places import Rules, scratch
from ..inexact import PlayedAnyway
from ..interpreter import own_this_process
from ..scripts.old_imports import OldImports
from . import wire
from .host import Host
from .restoring import without_instance

_OUR_PACKAGE = str(Path(__file__).parents[2])


def main() -> None:
    """Serve on standard input and output, and keep the user's code from reading or writing them."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    silence_pygame()
    own_this_process()
    _print_stack_on_request()
    Flag.for_command_line = "--for-command-line" in sys.argv
    folder = tempfile.mkdtemp()
    os.environ["TUNE_RESULT_DIR"] = os.environ["RAY_AIR_LOCAL_CACHE_DIR"] = folder
    threading.Thread(target=_end_with, args=[os.getppid(), folder], daemon=True).start()
    guarded = _GuardedHost(Host(folder))
    _send_our_warnings(answers)
    with ExitStack() as patches:
        for line in requests:
            kind, values = wire.read(line)
            try:
                found = guarded.answer(kind, values)
                if kind == "import":
                    patches.enter_context(without_instance())
                    patches.enter_context(OldImports(Path(), is_script=False))
                wire.send(answers, "answer", **found)
            except Exception as error:
                text = str(error) if isinstance(error, UserError) else traceback.format_exc()
                wire.send(answers, "error", text=text)
        _end(folder)


class _GuardedHost:
    """Has a host work under the guard, and tells what the user's code wrote in real episodes."""

    def __init__(self, host: Host) -> None:
        self._host, self._real_play = host, ExitStack()
        self._changes: list[Change] | None = None

    def answer(self, kind: str, values: "dict[str, Any]") -> Any:
        """Carry out a request. The first one brings the guard's rules."""
        if "rules" in values:
            guard_for_good(Rules(*values.pop("rules")))
        if values.pop("is_real", False) and self._changes is None:
            self._changes = self._real_play.enter_context(real_play())
        with naming_stopped_writes():
            if kind != "changes":
                return self._host.answer(kind, **values)
            changes, self._changes = self._changes, None
            with self._real_play:
                self._host.answer("close_env", **values)
        sent = [
            (name, np.frombuffer(content, np.uint8), adds) for name, content, adds in changes or ()
        ]
        return {"changes": sent}


def _print_stack_on_request() -> None:
    faulthandler.enable(2, all_threads=False)
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1, 2)
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the process that started us.


def _send_our_warnings(answers: IO[bytes]) -> None:
    show = warnings.showwarning

    def send(message: Any, category: Any, filename: str, *rest: Any) -> None:
        if filename.startswith(_OUR_PACKAGE) and category in (UserWarning, PlayedAnyway):
            wire.send(answers, "warning", text=str(message), is_missing=category is PlayedAnyway)
        else:
            show(message, category, filename, *rest)

    warnings.showwarning = send  # type: ignore[assignment]


def _end_with(parent: int, folder: str) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    _end(folder)


def _end(folder: str) -> None:
    for each in (folder, str(scratch())):
        freely(shutil.rmtree, each, ignore_errors=True)
    sys.stdout.flush()
    os._exit(0)  # An Algorithm's threads would keep the process alive.
