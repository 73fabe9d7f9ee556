"""Run a `Host` as a program that reads requests from its standard input."""

import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from ...adapters.renderers import silence_pygame
from ...errors import Flag, UserError
from ...system.interpreter import tune_interpreter
from ...user_code.training_script.old_imports import OldImports
from . import wire
from .any_ray import without_instance
from .host import Host

_OUR_PACKAGE = str(Path(__file__).parents[2])


def main() -> None:
    """Serve on standard input and output, and keep the user's code from reading or writing them."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    silence_pygame()
    tune_interpreter()
    Flag.for_command_line = "--for-command-line" in sys.argv
    folder = tempfile.mkdtemp()
    os.environ["TUNE_RESULT_DIR"] = os.environ["RAY_AIR_LOCAL_CACHE_DIR"] = folder
    threading.Thread(target=_end_with, args=[os.getppid(), folder], daemon=True).start()
    host = Host(folder)
    _send_our_warnings(answers)
    with ExitStack() as patches:
        for line in requests:
            kind, values = wire.read(line)
            try:
                found = host.answer(kind, **values)
                if kind == "import":
                    patches.enter_context(without_instance())
                    patches.enter_context(OldImports(Path(), is_script=False).active())
                wire.send(answers, "answer", **found)
            except Exception as error:
                text = str(error) if isinstance(error, UserError) else traceback.format_exc()
                wire.send(answers, "error", text=text)
        _end(folder)


def _send_our_warnings(answers: IO[bytes]) -> None:
    show = warnings.showwarning

    def send(message: Any, category: Any, filename: str, *rest: Any) -> None:
        if filename.startswith(_OUR_PACKAGE) and category is UserWarning:
            wire.send(answers, "warning", text=str(message))
        else:
            show(message, category, filename, *rest)

    warnings.showwarning = send  # type: ignore[assignment]


def _end_with(parent: int, folder: str) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    _end(folder)


def _end(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    sys.stdout.flush()
    os._exit(0)  # An Algorithm's threads would keep the process alive.
