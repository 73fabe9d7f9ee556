"""The interpreter's settings, in processes that are this package's own."""

import atexit
import gc
import inspect

_SOURCELESS = (
    "<string>",
    "<frozen runpy>",
    "<frozen importlib._bootstrap>",
    "<frozen importlib._bootstrap_external>",
)


def tune_interpreter() -> None:
    """Spare the interpreter work that makes torch and RLlib slow to start."""
    gc.set_threshold(50_000)  # With the default, collecting is a quarter of torch's import.
    if hasattr(gc, "freeze"):  # Python 3.6, which --python may bring, lacks it.
        atexit.register(gc.freeze)  # This skips the final collection at exit.
    # Each of RLlib's connectors calls inspect.stack(). For a frame that has no file, that would
    # search all imported modules every time.
    inspect.modulesbyfile.update(dict.fromkeys(_SOURCELESS, ""))
