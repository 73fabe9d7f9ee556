"""The interpreter's settings. They are changed for good only in this package's own processes."""

import atexit
import gc
import inspect
import os
import sys

COLLECT_EVERY = 50_000  # new objects
_own: "set[int]" = set()


class _ModulesByFile(dict):  # type: ignore[type-arg]
    """The name of each file's module, which torch and RLlib's connectors ask `inspect` for.

    If its own cache lacks a file, `inspect` resolves the links in the paths of all modules.
    """

    def __contains__(self, file: object) -> bool:
        if super().__contains__(file):
            return True
        if not os.path.exists(str(file)):  # noqa: PTH110  Path.exists raises for some names.
            self[file] = ""  # Code such as an unpickled lambda has no module.
        for names in map(vars, filter(inspect.ismodule, list(sys.modules.values()))):
            if isinstance(names.get("__file__"), str) and "__name__" in names:
                self[names["__file__"]] = names["__name__"]
        return super().__contains__(file)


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
    inspect.modulesbyfile = _ModulesByFile()
