"""Replace attributes for the length of a `with` block, and tell whose code is calling."""

import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from traceback import walk_stack
from types import FrameType, SimpleNamespace
from typing import Any

_STANDARD_LIBRARY = Path(os.__file__).parent
OUR_PACKAGE = Path(__file__).parents[1]
_GUARD_FOLDERS = (
    Path(__file__).parent,
    OUR_PACKAGE / "system",
    *(Path(__file__).parent / name for name in ("guard", "scripts")),
)
_ABSENT = object()
_LIBRARIES = ("ray", "torch", "builtins", "abc", "typing", "tensorflow", "keras")


@contextmanager
def replaced(owner: Any, **values: Any) -> "Iterator[None]":
    """Give `owner` these attributes for the length of a block, and then restore its own."""
    before = {name: vars(owner).get(name, _ABSENT) for name in values}
    for name, value in values.items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, value)


@contextmanager
def environment_variables(**values: str) -> "Iterator[None]":
    """Set environment variables for the length of a block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def find(*names: str) -> Any:
    """Return the first of these "module:attribute" names that can be imported, or None."""
    for name in names:
        module, _, attribute = name.partition(":")
        with suppress(ImportError, AttributeError):
            found = importlib.import_module(module)
            return getattr(found, attribute) if attribute else found
    return None


@lru_cache(maxsize=4096)
def is_installed(path: Path) -> bool:
    """Tell whether a file or folder belongs to Python, to a library or to this package."""
    is_library = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_library or _is_standard(path) or OUR_PACKAGE in path.parents


@lru_cache(maxsize=4096)
def _is_standard(path: Path) -> bool:
    is_frozen = str(path).startswith("<")
    return is_frozen or (
        _STANDARD_LIBRARY in [path, *path.parents] and "site-packages" not in path.parts
    )


def is_users(frame: FrameType, script: "Path | None") -> bool:
    """Tell whether a frame runs the script, or another file that is not installed."""
    file = Path(frame.f_code.co_filename)
    return file == script or not is_installed(file)


def callers() -> "Iterator[FrameType]":
    """Yield the calling frames, innermost first.

    Those of the standard library and of the guard are left out.
    """
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame:
        if not _is_plumbing(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


@lru_cache(maxsize=4096)
def _is_plumbing(file: str) -> bool:
    return _is_standard(Path(file)) or Path(file).parent in _GUARD_FOLDERS


@contextmanager
def plain_lstm_sizes() -> "Iterator[None]":
    """Let an LSTM's size be a NumPy integer in the block, as a space's size is."""
    if "torch" not in sys.modules:
        yield
        return
    recurrent = sys.modules["torch"].nn.RNNBase
    start = recurrent.__init__

    def start_with_int(layer: Any, mode: str, input_size: Any, *args: Any, **kwargs: Any) -> None:
        start(layer, mode, int(input_size), *args, **kwargs)

    with replaced(recurrent, __init__=start_with_int):
        yield


def is_before(*version: int) -> bool:
    """Tell whether the installed Ray is older than (major, minor)."""
    return tuple(map(int, sys.modules["ray"].__version__.split(".")[:2])) < version


def has_gymnasium_api() -> bool:
    """Tell whether RLlib has taken up gymnasium's API, and given up its own horizon."""
    return not is_before(2, 3)


def is_users_module(name: str) -> bool:
    """Tell a user's module from a library's. RLlib's examples count as the user's."""
    return name.partition(".")[0] not in _LIBRARIES or ".examples." in name


@contextmanager
def quick_connectors() -> "Iterator[None]":
    """Let RLlib make connectors without looking up the source of every frame on the stack.

    Their constructor reads only its caller's arguments, and the first look takes half a second.
    """

    def stack() -> "list[Any]":
        return [SimpleNamespace(frame=frame) for frame, _ in walk_stack(sys._getframe(1))]  # noqa: SLF001

    home = find("ray.rllib.connectors.connector_v2") or SimpleNamespace()
    with replaced(home, inspect=SimpleNamespace(**{**vars(inspect), "stack": stack})):
        yield
