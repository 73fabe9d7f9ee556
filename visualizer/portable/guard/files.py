"""Substitutes for Python's file functions, which work on the overlay instead.

Each takes the real function, and then that function's arguments.
"""

import builtins
import errno
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..patching import find
from . import stale
from .kernel import freely
from .overlay import OVERLAY
from .places import is_free, is_path
from .scope import guards_files, is_ours, nearest_caller, note, scope_of, trusted
from .substitution import Patched

WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_PATH_KEYWORDS = ("file", "path", "src", "database")


def patches() -> "list[Patched]":
    """Return a substitute for each function."""
    changing: dict[Any, list[Any]] = {
        _make: [os.mkdir, find("os:mkfifo")],
        _remove: [os.remove, os.unlink, os.rmdir, shutil.rmtree],
        _rename: [os.rename, os.replace],
        _link: [os.link, os.symlink],
        _change: [os.chmod, os.utime, os.truncate, find("os:chown")],
        _connect: [find("sqlite3:connect")],
    }
    reading: dict[Any, list[Any]] = {
        read: [os.stat, os.lstat, os.access, os.chdir],
        _list: [os.listdir, os.scandir],
    }
    return [
        *(Patched(real, _open, guards_files) for real in (builtins.open, os.open)),
        *(
            Patched(real, wrap(instead), applies)
            for group, wrap, applies in (
                (changing, _changing, guards_files),
                (reading, _reading, reads_overlay),
            )
            for instead, functions in group.items()
            for real in filter(None, functions)
        ),
    ]


def reads_overlay() -> bool:
    """Tell whether the current call must look at the overlay to read a file."""
    return OVERLAY.is_used and guards_files() and not is_ours()


def is_covered(path: Any) -> bool:
    """Tell whether changes to a path go to the overlay. This must be called inside `trusted()`."""
    caches = getattr(scope_of(threading.current_thread()), "caches", [])
    return is_path(path) and (_is_in_layer(path) or not is_free(path, caches))


def _is_in_layer(path: Any) -> bool:
    return OVERLAY.root in Path(os.fsdecode(path)).absolute().parents


def to_write(path: Any, *, keeps_content: bool, appends: bool = False) -> str:
    """Return the place that takes the writes to a path, and note that they were held back."""
    stale.look()
    place = OVERLAY.to_write(path, keeps_content=keeps_content, appends=appends)
    stale.watch(OVERLAY.named(path))
    if place != os.fsdecode(path):
        note(os.fsdecode(path))
    return place


def _path_first(args: "tuple[Any, ...]", kwargs: "dict[str, Any]") -> "tuple[Any, ...]":
    named = [kwargs.pop(key) for key in _PATH_KEYWORDS if key in kwargs and not args]
    path, *rest = args or named or ["."]
    return ("." if path is None else path, *rest)


def _is_plain(path: Any, kwargs: "dict[str, Any]") -> bool:
    """Tell whether a call names its file by a path alone. The audit hook sees to any other."""
    return is_path(path) and all(v is None for k, v in kwargs.items() if "dir_fd" in k)


def _reading(instead: "Callable[..., Any]") -> "Callable[..., Any]":
    def call(real: Any, *args: Any, **kwargs: Any) -> Any:
        args = _path_first(args, kwargs)
        if OVERLAY.is_plain_library(args[0]):  # RLlib asks about thousands of these.
            return real(*args, **kwargs)
        with trusted():
            if _is_plain(args[0], kwargs) and is_covered(args[0]) and not _loads_run(args[0]):
                return instead(real, *args, **kwargs)
            return real(*args, **kwargs)

    return call


def _loads_run(path: Any) -> bool:
    """Tell whether we are loading a run. Its script may have deleted it in the overlay."""
    named = OVERLAY.named(path)
    is_in_run = not OVERLAY.runs.isdisjoint([named, *named.parents]) and os.path.lexists(str(named))
    return is_in_run and nearest_caller().startswith(("rllib/", "portable/sampler/"))


def _changing(instead: "Callable[..., Any]") -> "Callable[..., Any]":
    def call(real: Any, *args: Any, **kwargs: Any) -> Any:
        args = _path_first(args, kwargs)
        if is_ours():
            return freely(real, *args, **kwargs)
        if not _is_plain(args[0], kwargs):
            return real(*args, **kwargs)
        paths = [*args, kwargs.get("dst")][: 2 if instead in (_rename, _link) else 1]
        with trusted():
            if any(map(is_covered, paths)):
                return instead(real, *args, **kwargs)
            if instead is _connect:  # A connection belongs to the thread that has made it.
                return real(*args, **kwargs)
        return freely(real, *args, **kwargs)

    return call


def read(real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    """Call a function that reads a path on the place where that file is."""
    place = OVERLAY.to_read(path)
    is_unchanged = place == os.path.realpath(os.fsdecode(path))
    try:
        return real(path if is_unchanged else place, *args, **kwargs)
    except OSError as error:
        error.filename = path
        raise


def _list(real: Any, path: Any) -> Any:
    entries = OVERLAY.entries(path)
    if real.__name__ == "listdir":
        return [each.name for each in entries]
    return _Entries(_Entry(each, path) for each in entries)


def _intent(how: Any) -> "tuple[bool, bool, bool, bool]":
    """Tell from a mode or from flags whether a file is written, emptied, appended to, and new."""
    if isinstance(how, int):
        flags = WRITING_FLAGS, os.O_TRUNC, os.O_APPEND, os.O_EXCL
        return tuple(bool(how & each) for each in flags)  # type: ignore[return-value]
    return bool(set(how) & set("wax+")), "w" in how, "a" in how, "x" in how


def _open(real: Any, *args: Any, **kwargs: Any) -> Any:
    path, *rest = _path_first(args, kwargs)
    writes, *_ = _intent(rest[0] if rest else kwargs.get("flags", kwargs.get("mode", "r")))
    if not is_path(path) or not (writes or reads_overlay()):
        return real(path, *rest, **kwargs)
    if kwargs.get("opener"):  # It decides which file is opened, so it is what we guard.
        kwargs["opener"] = trusted(is_given=False)(kwargs["opener"])
        with trusted():
            return real(path, *rest, **kwargs)
    return (_changing(_open_to_write) if writes else _reading(read))(real, path, *rest, **kwargs)


def _open_to_write(real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    _, empties, appends, is_new = _intent(
        args[0] if args else kwargs.get("flags", kwargs.get("mode"))
    )
    if is_new:
        _refuse_existing(path)
    place = to_write(path, keeps_content=not empties, appends=appends)
    opened = real(place, *args, **kwargs)
    if not isinstance(opened, int):
        OVERLAY.handles[opened] = Path(place)
    return opened


def _make(real: Any, path: Any, *_: Any, **__: Any) -> None:
    _refuse_existing(path)
    real(to_write(path, keeps_content=False))


def _refuse_existing(path: Any) -> None:
    if os.path.lexists(OVERLAY.to_read(path)):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fsdecode(path))


def _remove(real: Any, path: Any, ignore_errors: bool = False, *_: Any, **__: Any) -> None:
    if real.__name__ == "rmdir" and OVERLAY.entries(path):
        raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), os.fsdecode(path))
    with suppress(OSError if ignore_errors else ()):  # type: ignore[arg-type]
        OVERLAY.remove(path)
        note(os.fsdecode(path))


def _rename(_: Any, source: Any, dst: Any, **__: Any) -> None:
    _copy(source, dst)
    if is_covered(source):
        OVERLAY.remove(source)
        note(os.fsdecode(source))
    else:
        freely(shutil.rmtree if os.path.isdir(source) else os.remove, source)  # noqa: PTH112


def _link(real: Any, source: Any, dst: Any, *_: Any, **__: Any) -> None:
    _refuse_existing(dst)
    if real.__name__ == "symlink":  # Its source is relative to the link, and need not exist.
        source = os.path.join(os.path.dirname(dst), source)  # noqa: PTH118, PTH120
    if os.path.lexists(OVERLAY.to_read(source)):
        _copy(source, dst)


def _copy(source: Any, target: Any) -> None:
    if is_covered(target):
        stale.look()
        OVERLAY.link(source, target)
        stale.watch(OVERLAY.named(target))
        note(os.fsdecode(target))
    else:
        place = OVERLAY.require(source)
        freely(shutil.copytree if os.path.isdir(place) else shutil.copy, place, target)  # noqa: PTH112


def _change(real: Any, path: Any, *args: Any, **kwargs: Any) -> None:
    OVERLAY.require(path)
    real(to_write(path, keeps_content=True), *args, **kwargs)


def _connect(real: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
    name = os.fsdecode(database)
    if is_database_kept(name):
        return real(database, *args, **kwargs)
    if name.startswith("file:") and kwargs.get("uri"):
        name = name[len("file:") :].partition("?")[0]
    return real(to_write(name, keeps_content=True), *args, **kwargs)


def is_database_kept(name: str) -> bool:
    """Tell whether SQLite changes no file for the database of this name."""
    return not name or any(each in name for each in (":memory:", "mode=memory", "mode=ro"))


class _Entry:
    """An entry of a folder, whose path begins as the folder's was given."""

    def __init__(self, entry: Any, folder: Any) -> None:
        self._entry = entry
        self.path = os.path.join(os.fsdecode(folder), entry.name)  # noqa: PTH118

    def __fspath__(self) -> str:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)


class _Entries:
    """What `os.scandir` returns."""

    def __init__(self, entries: "Iterator[_Entry]") -> None:
        self._entries = entries

    def __iter__(self) -> "_Entries":
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    __enter__ = __iter__

    def __exit__(self, *_: object) -> None:
        pass

    close = __exit__
