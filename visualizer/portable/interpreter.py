"""The interpreter's settings. They are changed for good only in this package's own processes."""

import atexit
import gc
import os

COLLECT_EVERY = 50_000  # new objects
_own: "set[int]" = set()


def own_this_process() -> None:
    """Declare that this process runs only this package, so that it may be changed for good."""
    _own.add(os.getpid())
    tune_interpreter()


def is_own_process() -> bool:
    """Tell whether this process is ours, and not a notebook or a program of the user's."""
    return os.getpid() in _own


def tune_interpreter() -> None:
    """Spare the interpreter work that makes torch and RLlib slow to start."""
    gc.set_threshold(COLLECT_EVERY)  # By default, collecting is a quarter of torch's import.
    if hasattr(gc, "freeze"):  # Python 3.6, which --python may bring, lacks it.
        atexit.register(gc.freeze)  # This skips the final collection at exit.
