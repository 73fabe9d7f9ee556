"""Let another program see the overlay, by running it inside the layer.

A program knows nothing of our substitutes. So the layer gets a copy of the small files around the
place where it works, and a link to everything else.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..patching import is_installed
from .overlay import OVERLAY, identity
from .places import is_free, is_within, shared_folders

_MOST_ENTRIES, _LARGEST_FILE, _MOST_BYTES = 2000, 16 * 2**20, 128 * 2**20
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s'"=<>,(])/[^\s'"`;|&<>(),:=]+""")
_copied: "set[Path]" = set()


def working_place(folder: Any) -> str:
    """Return the place in the layer that stands for a program's working directory."""
    named = OVERLAY.named(OVERLAY.require(folder))
    _copy_around(named)
    return str(OVERLAY.own_folder(named))


def in_layer(argument: Any, caches: "list[Path]") -> Any:
    """Return a program's argument, with those absolute paths moved that belong in the layer."""
    if not isinstance(argument, (str, os.PathLike)):
        return argument
    text = os.fspath(argument)

    def moved(path: str) -> str:
        named = OVERLAY.named(path)
        if is_free(named, caches) or not _belongs_in_layer(named):
            return path
        _copy_around(named)
        return str(OVERLAY.upper(named)) + ("/" if path.endswith("/") else "")

    if text.startswith("/") and os.path.lexists(OVERLAY.to_read(text)):  # It may hold spaces.
        return moved(text)
    return _ABSOLUTE_PATH.sub(lambda match: moved(match.group()), text)


def _belongs_in_layer(named: Path) -> bool:
    if OVERLAY.to_read(named) != str(named):
        return True
    if is_installed(named) or "sock" in named.name:  # The path of a socket must stay short.
        return False
    if not os.path.lexists(str(named)):  # It may be an output.
        return len(named.parts) > 2 and os.path.isdir(OVERLAY.to_read(named.parent))  # noqa: PTH112
    return not _is_program(named) and is_within(named, *_copied, *shared_folders())


def _is_program(file: Path) -> bool:
    """Tell whether a file is a compiled program, which may look for its libraries beside itself."""
    with suppress(OSError), file.open("rb") as content:
        return os.access(str(file), os.X_OK) and b"\0" in content.read(16)
    return False


def _copy_around(start: Path) -> None:
    """Copy a file, or the files in a folder, the nearest first and as far as the limits allow."""
    OVERLAY.own_folder(start.parent)
    due, size = [start], 0
    _copied.add(start)
    for named in due:
        upper = OVERLAY.upper(named)
        with suppress(OSError):
            if named.is_symlink() or OVERLAY.is_removed(named):
                continue
            if named.is_dir():
                entries = sorted(named.iterdir())
                if named == start or (_is_plain(named) and len(due + entries) <= _MOST_ENTRIES):
                    OVERLAY.own_folder(named)
                    due += entries[:_MOST_ENTRIES]
            elif named.is_file():
                own = named.stat().st_size
                if own <= min(_LARGEST_FILE, _MOST_BYTES - size):
                    size += own
                    _copy_once(named, upper)


def _is_plain(folder: Path) -> bool:
    """Tell whether a folder holds a project's own files, and no tools or parts of the system."""
    is_tooling = folder.name.startswith((".", "__pycache__")) or (folder / "pyvenv.cfg").exists()
    is_system = is_within(OVERLAY.root, folder.parent) or os.path.ismount(str(folder))
    return not is_tooling and not is_system


def _copy_once(named: Path, upper: Path) -> None:
    is_link = upper.is_symlink() and upper.resolve() == named
    if (is_link or not os.path.lexists(str(upper))) and not _is_program(named):
        if is_link:
            upper.unlink()
        OVERLAY.copy(named, upper)
        OVERLAY.covered[named] = identity(named)
        OVERLAY.shown.add(named)


def link_the_rest() -> None:
    """Give each folder in the layer a link to every real entry that it lacks."""
    for folder, folders, files in os.walk(str(OVERLAY.root)):
        real = OVERLAY.named(folder)
        with suppress(OSError):
            present = {*folders, *files}
            for each in real.iterdir():
                if each.name in present:
                    OVERLAY.shown.add(each)
                elif not OVERLAY.is_removed(each):
                    Path(folder, each.name).symlink_to(each)
                    OVERLAY.shown.add(each)
