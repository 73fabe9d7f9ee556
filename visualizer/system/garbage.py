"""The garbage collector's settings, in processes that are this package's own."""

import atexit
import gc


def collect_less_often() -> None:
    """Importing torch makes so many objects that collecting takes a quarter of its time."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # spares the last collection
