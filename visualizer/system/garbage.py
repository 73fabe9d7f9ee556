"""The garbage collector's settings, in processes that are this package's own."""

import atexit
import gc


def collect_less_often() -> None:
    """Raise the collector's threshold.

    With the default, collecting is a quarter of torch's import.
    """
    gc.set_threshold(50_000)
    if hasattr(gc, "freeze"):  # Python 3.6, which --python may bring, lacks it.
        atexit.register(gc.freeze)  # This skips the final collection at exit.
