"""Substitutes for the functions that work on files, which work on an overlay instead."""

import builtins
import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ...system.patching import find
from .overlay import Overlay, is_path
from .scope import Patched, Scope, trusted

WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_PATH_KEYWORDS = ("file", "path", "src", "database")


class FileSubstitutes:
    """Each method takes the real function, and then that function's arguments."""

    def __init__(self, scope: Scope, overlay: Overlay) -> None:
        self._scope, self._overlay = scope, overlay

    def patches(self) -> "list[Patched]":
        """Return a substitute for each function."""
        changing: dict[Any, list[Any]] = {
            self._open: [builtins.open, os.open],
            self._make_folder: [os.mkdir],
            self._remove: [os.remove, os.unlink, os.rmdir, shutil.rmtree],
            self._rename: [os.rename, os.replace],
            self._link: [os.link, os.symlink],
            self._change: [os.chmod, os.utime, os.truncate, find("os:chown", "os:chmod")],
            self._connect: [find("sqlite3:connect")],
        }
        reading: dict[Any, list[Any]] = {
            self._read: [os.stat, os.lstat, os.access, os.chdir],
            self._list: [os.listdir, os.scandir],
        }
        scope, overlay = self._scope, self._overlay
        patches = [
            Patched(real, self._on_path(instead), applies)
            for group, applies in (
                (changing, scope.applies),
                (reading, lambda: overlay.is_used and scope.applies()),
            )
            for instead, functions in group.items()
            for real in filter(None, functions)
        ]
        if "torch" in sys.modules:  # It writes in compiled code, which no hook can see.
            patches.append(Patched(sys.modules["torch"].save, self._save, scope.applies))
        return patches

    def _on_path(self, instead: "Callable[..., Any]") -> "Callable[..., Any]":
        """Give `instead` its path as the first argument, if that path needs guarding."""

        def call(real: Any, *args: Any, **kwargs: Any) -> Any:
            named = [kwargs.pop(key) for key in _PATH_KEYWORDS if key in kwargs and not args]
            path, *rest = args or named or ["."]
            path = "." if path is None else path
            if not is_path(path) or any(v is not None for k, v in kwargs.items() if "dir_fd" in k):
                return real(path, *rest, **kwargs)  # The audit hook stops this, if it must.
            with trusted():
                if kwargs.get("opener"):  # It decides which file is opened, so it is what we guard.
                    kwargs["opener"] = trusted(is_given=False)(kwargs["opener"])
                    return real(path, *rest, **kwargs)
                has_target = instead in (self._rename, self._link)
                paths = [path, *(rest[:1] or [kwargs.get("dst")])] if has_target else [path]
                if any(map(self._overlay.covers, paths)):
                    return instead(real, path, *rest, **kwargs)
                return real(path, *rest, **kwargs)

        return call

    def _to_write(self, path: Any, *, keeps_content: bool) -> str:
        place = self._overlay.to_write(path, keeps_content=keeps_content)
        if place != os.fsdecode(path):
            self._scope.note(os.fsdecode(path))
        return place

    def _read(self, real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        place = self._overlay.to_read(path)
        is_unchanged = place == os.path.realpath(os.fsdecode(path))
        try:
            return real(path if is_unchanged else place, *args, **kwargs)
        except OSError as error:
            error.filename = path
            raise

    def _list(self, real: Any, path: Any) -> Any:
        entries = self._overlay.entries(path)
        if real.__name__ == "listdir":
            return [each.name for each in entries]
        return _Entries(_Entry(each, path) for each in entries)

    def _open(self, real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        how = args[0] if args else kwargs.get("flags", kwargs.get("mode", "r"))
        if isinstance(how, int):
            writes, empties, is_new = how & WRITING_FLAGS, how & os.O_TRUNC, how & os.O_EXCL
        else:
            writes, empties, is_new = bool(set(how) & set("wax+")), "w" in how, "x" in how
        if not writes:
            return self._read(real, path, *args, **kwargs)
        if is_new:
            self._refuse_existing(path)
        return real(self._to_write(path, keeps_content=not empties), *args, **kwargs)

    def _make_folder(self, real: Any, path: Any, *_: Any, **__: Any) -> None:
        self._refuse_existing(path)
        real(self._to_write(path, keeps_content=False))

    def _refuse_existing(self, path: Any) -> None:
        if os.path.lexists(self._overlay.to_read(path)):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fsdecode(path))

    def _remove(
        self, real: Any, path: Any, ignore_errors: bool = False, *_: Any, **__: Any
    ) -> None:
        if real.__name__ == "rmdir" and self._overlay.entries(path):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), os.fsdecode(path))
        with suppress(OSError if ignore_errors else ()):  # type: ignore[arg-type]
            self._overlay.remove(path)
            self._scope.note(os.fsdecode(path))

    def _rename(self, _: Any, source: Any, dst: Any, **__: Any) -> None:
        self._copy(source, dst)
        if self._overlay.covers(source):
            self._overlay.remove(source)
            self._scope.note(os.fsdecode(source))

    def _link(self, real: Any, source: Any, dst: Any, *_: Any, **__: Any) -> None:
        self._refuse_existing(dst)
        if real.__name__ == "symlink":  # Its source is relative to the link, and need not exist.
            source = os.path.join(os.path.dirname(dst), source)  # noqa: PTH118, PTH120
        if os.path.lexists(self._overlay.to_read(source)):
            self._copy(source, dst)

    def _copy(self, source: Any, target: Any) -> None:
        if self._overlay.covers(target):
            self._overlay.link(source, target)
            self._scope.note(os.fsdecode(target))
        else:
            place = self._overlay.require(source)
            (shutil.copytree if os.path.isdir(place) else shutil.copyfile)(place, target)  # noqa: PTH112

    def _change(self, real: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        self._overlay.require(path)
        real(self._to_write(path, keeps_content=True), *args, **kwargs)

    def _connect(self, real: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
        name = os.fsdecode(database)
        if is_database_kept(name):
            return real(database, *args, **kwargs)
        if name.startswith("file:") and kwargs.get("uri"):
            name = name[len("file:") :].partition("?")[0]
        return real(self._to_write(name, keeps_content=True), *args, **kwargs)

    def _save(self, real: Any, obj: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
        with trusted():
            place = self._to_write(f, keeps_content=False) if self._overlay.covers(f) else f
            return real(obj, place, *args, **kwargs)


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
