"""Explain why a script ended early or takes long, with the fix that fits the cause."""

import os
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..advice import advice_for
from ..errors import Flag, UserError
from ..patching import is_installed, is_users
from . import notebooks
from .source import PROJECT_DEPTH

_PARSERS = {"argparse", "optparse", "getopt", "click", "typer", "fire", "docopt", "absl", "hydra"}
SLOW_SECONDS = 10.0


def describe(error: BaseException, file: Path) -> str:
    """Return where and why the script `file` ended early."""
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, UserError):
        cause = str(error)
    elif isinstance(error, SystemExit):
        cause = f"it exited with {error.code!r}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if Path(f.filename) == file or not is_installed(Path(f.filename))]
    place = place_in(Path(own[-1].filename), own[-1].lineno or 1, file) if own else "its start"
    if isinstance(error, SyntaxError) and not own:
        place, cause = place_in(file, error.lineno or 1, file), f"SyntaxError: {error.msg}"
    advice = advice_for(error)
    if not advice and _is_about_arguments(frames, own):
        advice = f"Pass the arguments that it was trained with in {Flag('import_args')}."
    return f"{file.name} stopped at {place}: {cause.rstrip('.')}. {advice}".strip()


def place_in(file: Path, line: int, script: Path) -> str:
    """Return the words for a line of `script`, or of a file that it has imported."""
    if file.suffix == notebooks.SUFFIX:
        return notebooks.place_of(notebooks.as_script(file), line)
    return f"line {line}" if file == script else f"line {line} of {file.name}"


def _is_about_arguments(
    frames: "list[traceback.FrameSummary]", own: "list[traceback.FrameSummary]"
) -> bool:
    """Tell whether a parser of arguments gave up, or the failing line reads an argument."""
    last = Path(frames[-1].filename)
    is_parser = not _PARSERS.isdisjoint([last.stem, *last.parts]) and is_installed(last)
    return is_parser or any(re.search(r"\bargv\b|\bargs\.", each.line or "") for each in own[-1:])


def expected_folder(error: "BaseException | None", script: Path) -> "Path | None":
    """Return the folder to work in, if `error` is about a file that lies relative to the script."""
    if not isinstance(error, FileNotFoundError):
        return None
    if error.filename is None:  # NumPy does not say which file it was.
        return None if script.parent == Path.cwd() else script.parent
    relative = os.path.relpath(os.fsdecode(error.filename))
    folders = [each for each in list(script.parents)[:PROJECT_DEPTH] if each != Path.cwd()]
    return next((each for each in folders if (each / relative).exists()), None)


@contextmanager
def naming_if_slow(script: Path) -> "Iterator[None]":
    """Warn once, with the line that `script` has reached, if the block runs for long."""
    thread = threading.get_ident()

    def name_it() -> None:
        frame: Any = sys._current_frames().get(thread)  # noqa: SLF001
        while frame and not is_users(frame, script):
            frame = frame.f_back
        if frame:
            place = place_in(Path(frame.f_code.co_filename), frame.f_lineno, script)
            warnings.warn(
                f"{script.name} is still running after {SLOW_SECONDS:g} seconds, at {place}. It "
                "runs until it would begin to train. If it never gets there, press Ctrl-C, and "
                "import a module that only registers your env.",
                stacklevel=1,
            )

    timer = threading.Timer(SLOW_SECONDS, name_it)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
