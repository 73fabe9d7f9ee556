"""Look through the folders of the user's project."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

_LEVELS_DOWN, _MAX_FOLDERS = 6, 3000
_NOT_OWN = re.compile(r"\..*|__pycache__|node_modules|(site|dist)-packages|checkpoint_\d+")


def exists(path: "str | Path") -> bool:
    """Tell whether there is anything at a path, which may start with `~`."""
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111  These never raise.


def is_own_folder(folder: Path) -> bool:
    """Tell whether a folder may hold the user's own files, and not packages or our results."""
    is_written = folder.name == "written" and exists(folder.parent / "run.json")
    return not (is_written or exists(folder / "pyvenv.cfg") or exists(folder / "conda-meta"))


def folders_under(top: Path) -> "Iterator[Path]":
    """Yield a folder and those of the project inside it, the nearest first."""
    return islice(_walk(top), _MAX_FOLDERS)


def _walk(top: Path) -> "Iterator[Path]":
    waiting = deque([(top, 0)])
    while waiting:
        folder, depth = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            inner = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            if is_own_folder(folder):
                yield folder
                names = [name for name in inner if not _NOT_OWN.fullmatch(name)]
                waiting += [(folder / name, depth + 1) for name in names if depth < _LEVELS_DOWN]
