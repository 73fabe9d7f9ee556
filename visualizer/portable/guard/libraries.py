"""Send the common compiled readers and writers of files to the overlay too."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial, reduce
from importlib.machinery import PathFinder
from typing import Any

from ..patching import find, replaced
from . import mirror
from .files import is_covered, to_write
from .overlay import OVERLAY
from .scope import guards_files, is_ours, trusted
from .substitution import Patched, PatchedMethod

# For each module, its functions that take a path: the name, the place and the keyword of the path,
# and the mode. If the function has a mode of its own, which follows the path, that counts.
_FUNCTIONS = {
    "av": ["open 0 file mode"],
    "cv2": [
        *("imwrite 0 filename w", "VideoWriter 0 filename w"),
        *("imread 0 filename r", "VideoCapture 0 filename r"),
    ],
    "h5py": ["File.__init__ 1 name mode"],
    "mujoco": ["MjModel.from_xml_path 0 filename r"],
    "pyarrow": [
        *("OSFile 0 path mode", "memory_map 0 path mode"),
        *("output_stream 0 source w", "input_stream 0 source r"),
    ],
    "pyarrow.csv": ["write_csv 1 output_file w", "read_csv 0 input_file r"],
    "pyarrow.dataset": ["write_dataset 1 base_dir a", "dataset 0 source r"],
    "pyarrow.feather": ["write_feather 1 dest w", "read_table 0 source r"],
    "pyarrow.ipc": ["new_file 0 sink w", "new_stream 0 sink w", "open_file 0 source r"],
    "pyarrow.parquet": [
        *("ParquetWriter.__init__ 1 where w", "write_to_dataset 1 root_path a"),
        *("read_table 0 source r", "ParquetFile.__init__ 1 source r"),
    ],
    "pygame": ["image.save 1 file w", "image.load 0 file r"],
    "torch": ["save 1 f w", "jit.save 1 f w", "jit.load 0 f r"],
}


@contextmanager
def substitutes() -> "Iterator[None]":
    """Patch the libraries that are imported, and each of the others as soon as it is."""
    with ExitStack() as stack:
        for name in _FUNCTIONS.keys() & sys.modules.keys():
            _patch(name, stack)
        if start_pools.cache_info().currsize:
            _keep_pools_free(sys.modules["pyarrow"], stack)
        finder: Any = _Finder(partial(_patch, stack=stack))
        sys.meta_path.insert(0, finder)
        stack.callback(sys.meta_path.remove, finder)
        yield


def _keep_pools_free(pyarrow: Any, stack: ExitStack) -> None:
    """Leave each of pyarrow's pools one free thread, and let it start no other for now.

    A thread that the guarded one starts would stay bound, and later fail the notebook's writes.
    """
    for name in ("cpu_count", "io_thread_count"):
        resize = getattr(pyarrow, f"set_{name}")
        stack.callback(resize, getattr(pyarrow, name)())
        resize(1)


@lru_cache(maxsize=1)
def start_pools() -> None:
    """Have each of pyarrow's pools start a thread. The calling thread must not be bound."""
    find("pyarrow.csv").read_csv(io.BytesIO(b"column\n1\n"))


class _Finder:
    """Finds a library as Python does, and calls a function when it has been imported."""

    def __init__(self, on_import: "Callable[[str], None]") -> None:
        self._on_import = on_import

    def find_spec(self, name: str, path: Any = None, _: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in _FUNCTIONS else None
        if not (spec and spec.origin and spec.origin.endswith(".py")):
            return None

        def run_and_patch(module: Any) -> None:
            del spec.loader.exec_module
            spec.loader.exec_module(module)
            self._on_import(name)

        spec.loader.exec_module = run_and_patch
        return spec


def _patch(module: str, stack: ExitStack) -> None:
    for entry in _FUNCTIONS[module]:
        dotted, index, keyword, mode = entry.split()
        *owners, name = dotted.split(".")
        with suppress(AttributeError, NotImplementedError):  # Some versions lack it.
            owner = reduce(getattr, owners, sys.modules[module])
            kind = PatchedMethod if name == "__init__" else Patched
            instead = partial(_on_overlay, int(index), keyword, mode)
            patch = kind(getattr(owner, name), instead, lambda: guards_files() and not is_ours())
            stack.enter_context(replaced(owner, **{name: patch}))


def _on_overlay(index: int, keyword: str, usual: str, real: Any, *args: Any, **kwargs: Any) -> Any:
    given, mode = list(args), usual
    if usual == "mode":
        mode = str(args[index + 1] if len(args) > index + 1 else kwargs.get("mode") or "r")
    holder, key = (given, index) if len(args) > index else (kwargs, keyword)
    with trusted():
        path = holder[key] if key is index or key in kwargs else None  # type: ignore[index]
        # Bytes are content here, and an address is no path.
        if not isinstance(path, bytes) and is_covered(path) and "://" not in str(path):
            holder[key] = _place(path, mode)  # type: ignore[index]
    return real(*given, **kwargs)


def _place(path: Any, mode: str) -> Any:
    if mode.strip("bt") != "r":
        return to_write(path, keeps_content=mode.strip("bt") != "w")
    place = OVERLAY.to_read(path)
    if place == str(OVERLAY.named(path)):
        return path
    mirror.link_the_rest()  # The file may refer to its neighbours.
    return place
