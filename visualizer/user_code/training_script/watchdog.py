"""Say where a script is, if it takes long to get to its training."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...system.patching import is_users
from .failures import place_in

SLOW_SECONDS = 10.0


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
