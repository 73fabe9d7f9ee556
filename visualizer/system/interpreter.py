"""The interpreter's settings, in processes that are this package's own."""

import atexit
import gc
import inspect
import sys

_SOURCELESS = (
    "<string>",
    "<frozen runpy>",
    "<frozen importlib._bootstrap>",
    "<frozen importlib._bootstrap_external>",
)


class _ModulesByFile(dict):  # type: ignore[type-arg]
    """A cache for `inspect`, which would otherwise resolve the links in every module's path."""

    def __contains__(self, file: object) -> bool:
        if not super().__contains__(file):
            for module in filter(inspect.ismodule, list(sys.modules.values())):
                if vars(module).get("__file__") == file:
                    self[file] = module.__name__
        return super().__contains__(file)


def tune_interpreter() -> None:
    """Spare the interpreter work that makes torch and RLlib slow to start."""
    gc.set_threshold(50_000)  # With the default, collecting is a quarter of torch's import.
    if hasattr(gc, "freeze"):  # Python 3.6, which --python may bring, lacks it.
        atexit.register(gc.freeze)  # This skips the final collection at exit.
    # Torch and each of RLlib's connectors ask `inspect` for the module of a frame. For a frame that
    # has no file, it would search all imported modules every time.
    inspect.modulesbyfile = _ModulesByFile.fromkeys(_SOURCELESS, "")
