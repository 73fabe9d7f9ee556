"""The files as guarded code sees them: the real ones, under a layer that takes all changes."""

import errno
import os
import shutil
import stat
import weakref
import zlib
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..patching import is_installed
from .places import is_within, resolved, scratch

_SAMPLE = 4096  # A stamp covers so many bytes at each end of a file.


class Stamp(NamedTuple):
    """What a file was like at some time, as far as is needed to see how it has changed."""

    size: int
    time: int
    checksum: int

    @classmethod
    def of(cls, file: Path) -> "Stamp":
        """Return the stamp of a file as it is now."""
        facts = file.stat()
        return cls(facts.st_size, facts.st_mtime_ns, _checksum(file, facts.st_size))

    def has_only_grown(self, file: Path) -> bool:
        """Tell whether something was added to the end of the file, and the rest is as it was."""
        return file.stat().st_size > self.size and _checksum(file, self.size) == self.checksum


def _checksum(file: Path, size: int) -> int:
    with file.open("rb") as content:
        start = content.read(min(size, _SAMPLE))
        content.seek(size - len(start))
        return zlib.crc32(start + content.read(len(start)))


class Overlay:
    """Maps the paths that code names to the places where it may really read and write.

    Its methods use the real file functions, so they must be called inside `trusted()`.

    Attributes:
        root: The layer. The file /a/b has the place root/a/b in it.
        is_used: Whether anything was changed. Until then, every path stands for itself.
        removed: The real files and folders that are hidden, with the `identity` of each.
        covered: The same for the real files that have a newer version in the layer.
        shown: The real files and folders that were put into the layer for a program to find.
        stamps: The stamp of each file in the layer, from before its latest changes.
        rewrites: How often each file in the layer has been opened since then, other than to append.
        appended: The files in the layer that have been opened to append since then.
        handles: The open files in the layer, with their places.
        runs: The folders of the runs that are loaded, which our loader sees as they really are.
    """

    def __init__(self) -> None:
        self.root, self.is_used, self._has_libraries = Path(), False, False
        self.removed: dict[Path, Any] = {}
        self.covered: dict[Path, Any] = {}
        self.shown: set[Path] = set()
        self.stamps: dict[Path, Stamp] = {}
        self.rewrites: Counter[Path] = Counter()
        self.appended: set[Path] = set()
        self.runs: set[Path] = set()
        self.handles: weakref.WeakKeyDictionary[Any, Path] = weakref.WeakKeyDictionary()

    def prepare(self) -> None:
        """Make the layer, unless it exists."""
        if self.root == Path():
            self.root = scratch() / "files"
            self.root.mkdir(exist_ok=True)

    def is_plain_library(self, path: Any) -> bool:
        """Tell at a glance that a path is that of an installed file, and stands for itself."""
        return not self._has_libraries and isinstance(path, str) and _is_library(path)

    def to_read(self, path: Any) -> str:
        """Return where a file or folder is, or else a place where nothing is."""
        named = self.named(path)
        upper = self.upper(named)
        if os.path.lexists(str(upper)):
            is_same = resolved(upper) == named or (upper.is_dir() and named.is_dir())
        else:
            is_same = True
        return str(named if is_same and not self.is_removed(named) else upper)

    def to_write(self, path: Any, *, keeps_content: bool, appends: bool = False) -> str:
        """Return the place in the layer that takes the writes to a path."""
        named, now = self.named(path), Path(self.to_read(path))
        if not Path(self.to_read(named.parent)).is_dir():
            raise _error(errno.ENOENT, path)
        if now.is_dir():
            return str(self.own_folder(named))
        upper = self.own_folder(named.parent) / named.name
        self.covered.setdefault(named, identity(named))
        if upper.is_symlink() or not upper.exists():
            source = resolved(now)
            if upper.is_symlink():
                upper.unlink()
            if keeps_content and source.is_file():
                self.copy(source, upper)
        if appends:
            self.appended.add(upper)
        else:
            self.rewrites[upper] += 1
        return str(upper)

    def copy(self, source: Path, upper: Path) -> None:
        """Copy a real file into the layer. That does not count as a change."""
        shutil.copy2(str(source), str(upper))
        upper.chmod(upper.stat().st_mode | stat.S_IWUSR)
        self.stamps[upper] = Stamp.of(upper)

    def own_folder(self, named: Path) -> Path:
        """Return a folder's place in the layer, and see that no link leads from there outside."""
        upper, self.is_used = self.root, True
        self._has_libraries = self._has_libraries or is_installed(named)
        for name in self.upper(named).relative_to(self.root).parts:
            upper = upper / name
            if upper.is_symlink():
                entries = list(resolved(upper).iterdir())
                upper.unlink()
                upper.mkdir()
                for each in entries:
                    (upper / each.name).symlink_to(each)
            elif not upper.is_dir():
                upper.mkdir(exist_ok=True)
        return upper

    def entries(self, folder: Any) -> "list[Any]":
        """Return what `os.scandir` would find in a folder."""
        named, upper = self.named(folder), self.upper(self.named(folder))
        found = {each.name: each for each in os.scandir(self.to_read(folder))}
        if not upper.is_dir() and not self.removed:
            return list(found.values())
        for each in os.scandir(str(upper)) if upper.is_dir() else ():
            if resolved(each.path) != resolved(named / each.name):
                found[each.name] = each
        return [
            each
            for name, each in found.items()
            if not self.is_removed(named / name) or os.path.lexists(str(upper / name))
        ]

    def remove(self, path: Any) -> None:
        """Make a file, or a folder with all in it, disappear."""
        named = self.named(path, follows_link=False)
        if self.is_removed(named) or not os.path.lexists(str(named)):
            self.require(path)
        upper = self.own_folder(named.parent) / named.name
        if upper.is_dir() and not upper.is_symlink():
            shutil.rmtree(str(upper))
        elif os.path.lexists(str(upper)):
            upper.unlink()
        self.stamps.pop(upper, None)
        self.removed[named] = identity(named)

    def link(self, source: Any, target: Any) -> None:
        """Make `target` show what `source` has. No real file is copied until it is changed."""
        now = Path(self.require(source))
        if os.path.lexists(self.to_read(target)):
            self.remove(target)
        upper = Path(self.to_write(target, keeps_content=False))
        if now.is_dir():
            upper.mkdir()
            for each in self.entries(source):
                self.link(self.named(source) / each.name, self.named(target) / each.name)
        elif os.name == "nt" or is_within(resolved(now), scratch()):  # Windows restricts links.
            shutil.copy(str(now), str(upper))
        else:
            upper.symlink_to(resolved(now))

    def require(self, path: Any) -> str:
        """Return where a file or folder is, or raise the error for a missing one."""
        if not os.path.lexists(self.to_read(path)):
            raise _error(errno.ENOENT, path)
        return self.to_read(path)

    def named(self, path: Any, *, follows_link: bool = True) -> Path:
        """Return the absolute path that the code means. It may have learned one in the layer."""
        named = Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100
        if is_within(named, self.root):
            return named.anchor / named.relative_to(self.root)
        return resolved(path) if follows_link else resolved(named.parent) / named.name

    def upper(self, named: Path) -> Path:
        """Return the place of a path in the layer."""
        return self.root.joinpath(*named.parts[1:])

    def is_removed(self, named: Path) -> bool:
        """Tell whether the real file at this path is hidden."""
        for each in [named, *named.parents] if self.removed or self.shown else ():
            if each in self.removed and self.removed[each] == identity(each):
                return True
            if each in self.shown and not os.path.lexists(str(self.upper(each))):
                return True  # A program has removed it.
        return False


def identity(file: Path) -> Any:
    """Return a value that changes when a real file is changed or replaced. None if it is absent."""
    try:
        facts = file.lstat()
    except OSError:
        return None
    return facts.st_ino, None if stat.S_ISDIR(facts.st_mode) else facts.st_mtime_ns


@lru_cache(maxsize=4096)
def _is_library(path: str) -> bool:
    file = Path(path)
    return file.is_absolute() and ".." not in file.parts and is_installed(file.parent)


def _error(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), os.fsdecode(path))


# A module of the user's is imported once in a process, so what it wrote must last as long.
OVERLAY = Overlay()
