"""The files as guarded code sees them: the real ones, under a layer that takes all changes."""

import atexit
import errno
import os
import shutil
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

from .scope import trusted


@lru_cache(maxsize=1)
def scratch() -> Path:
    """Return a folder for guarded code to write to.

    It outlives a script, since an env may keep files there.
    """
    with trusted():
        folder = Path(tempfile.mkdtemp(prefix="visualize-rllib-")).resolve()
        atexit.register(shutil.rmtree, str(folder), ignore_errors=True)
    return folder


def is_path(value: Any) -> bool:
    """Tell a path from a file descriptor or an open file."""
    return isinstance(value, (str, bytes, os.PathLike))


def is_free(path: Any) -> bool:
    """Tell whether writing to a path can harm none of the user's files."""
    file = Path(os.path.realpath(os.fsdecode(path)))
    is_stream = file.is_char_device() or file.is_fifo() or str(path).startswith("/dev/")
    return is_stream or "__pycache__" in file.parts or scratch() in [file, *file.parents]


class Overlay:
    """Maps the paths that code names to the places where it may really read and write.

    Its methods use the real file functions, so they must be called inside `trusted()`.

    Attributes:
        is_used: Whether anything was changed. Until then, every path stands for itself.
    """

    def __init__(self) -> None:
        with trusted():
            self._root = Path(tempfile.mkdtemp(dir=str(scratch())))
        self._removed: set[Path] = set()
        self.is_used = False

    def covers(self, path: Any) -> bool:
        """Tell whether changes to a path go to the layer."""
        return is_path(path) and not is_free(self._named(path))

    def to_read(self, path: Any) -> str:
        """Return where a file or folder is, or else a place where nothing is."""
        named = self._named(path)
        upper = self._upper(named)
        is_real = named.is_dir() or not os.path.lexists(str(upper))
        return str(named if is_real and not self._is_removed(named) else upper)

    def to_write(self, path: Any, *, keeps_content: bool) -> str:
        """Return the place in the layer that takes the writes to a path."""
        named, now = self._named(path), Path(self.to_read(path))
        if not Path(self.to_read(named.parent)).is_dir():
            raise _error(errno.ENOENT, path)
        upper, self.is_used = self._upper(named), True
        upper.parent.mkdir(parents=True, exist_ok=True)
        if now.is_dir():
            upper.mkdir(exist_ok=True)
        elif now.is_file() and (now != upper or upper.is_symlink()):
            source = now.resolve()
            if upper.is_symlink():
                upper.unlink()
            if keeps_content:
                shutil.copyfile(str(source), str(upper))
        return str(upper)

    def entries(self, folder: Any) -> "list[Any]":
        """Return what `os.scandir` would find in a folder."""
        named = self._named(folder)
        found = {each.name: each for each in os.scandir(self.to_read(folder))}
        if self._upper(named).is_dir():
            found.update((each.name, each) for each in os.scandir(str(self._upper(named))))
        return [each for name, each in found.items() if os.path.lexists(self.to_read(named / name))]

    def remove(self, path: Any) -> None:
        """Make a file, or a folder with all in it, disappear."""
        named = self._named(path, follows_link=False)
        upper = self._upper(named)
        if not os.path.lexists(str(upper if self._is_removed(named) else named)):
            self.require(path)
        if upper.is_dir() and not upper.is_symlink():
            shutil.rmtree(str(upper))
        elif os.path.lexists(str(upper)):
            upper.unlink()
        self._removed.add(named)
        self.is_used = True

    def link(self, source: Any, target: Any) -> None:
        """Make `target` show what `source` has. No real file is copied until it is changed."""
        now = Path(self.require(source))
        if os.path.lexists(self.to_read(target)):
            self.remove(target)
        upper = Path(self.to_write(target, keeps_content=False))
        if now.is_dir():
            upper.mkdir()
            for each in self.entries(source):
                self.link(self._named(source) / each.name, self._named(target) / each.name)
        elif scratch() in now.resolve().parents:
            shutil.copyfile(str(now), str(upper))
        else:
            upper.symlink_to(now.resolve())

    def require(self, path: Any) -> str:
        """Return where a file or folder is, or raise the error for a missing one."""
        if not os.path.lexists(self.to_read(path)):
            raise _error(errno.ENOENT, path)
        return self.to_read(path)

    def _named(self, path: Any, *, follows_link: bool = True) -> Path:
        """Return the absolute path that the code means. It may have learned one in the layer."""
        named = Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100
        if self._root in named.parents:
            return named.anchor / named.relative_to(self._root)
        return named.resolve() if follows_link else named.parent.resolve() / named.name

    def _upper(self, named: Path) -> Path:
        return self._root.joinpath(*named.parts[1:])

    def _is_removed(self, named: Path) -> bool:
        return not self._removed.isdisjoint([named, *named.parents])


def _error(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), os.fsdecode(path))
