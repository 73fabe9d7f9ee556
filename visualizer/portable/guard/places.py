"""The places that guarded code may really write to."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..patching import environment_variables, replaced

# Each of these variables names a folder that libraries fill and can fill again.
_CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR", "TORCH_HOME", "TORCH_EXTENSIONS_DIR"),
    *("HF_HOME", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"),
)
_CACHES_IN_HOME = (".cache", "Library/Caches", ".matplotlib", ".nv", ".triton")
_STREAMS = ("/dev/std", "/dev/fd/", "/proc/self/")
_scratch: "dict[str, Any]" = {}


class Rules(NamedTuple):
    """What the guard allows. Workers and hosts are sent the same rules.

    Attributes:
        allows_writes: Whether the user's code may change files.
        places: The user's project and runs. No folder that holds one of them is left open.
        missing: With --play-anyway, a sentence for each thing that play does without. Else None.
    """

    allows_writes: bool = False
    places: "tuple[str, ...]" = ()
    missing: "list[str] | None" = None

    def caches(self) -> "list[Path]":
        """Return the folders in which libraries keep what they can make again."""
        named = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
        in_home = [os.path.expanduser(f"~/{name}") for name in _CACHES_IN_HOME]  # noqa: PTH111
        return self._without_places([*named, *in_home])

    def shared_folders(self) -> "list[Path]":
        """Return those of the system's temporary folders that compiled code may write to."""
        return self._without_places(shared_folders())

    def _without_places(self, names: "list[Any]") -> "list[Path]":
        holders = {each for place in map(Path, self.places) for each in [place, *place.parents]}
        return [folder for folder in map(resolved, names) if folder not in holders]


def shared_folders() -> "list[Path]":
    """Return the system's temporary folders. People keep results there too."""
    return [resolved(each) for each in (scratch().parent, "/tmp", "/var/tmp", "/dev/shm")]


def scratch() -> Path:
    """Return the folder for the overlay and for the temporary files of guarded code."""
    if not _scratch:
        folder = resolved(tempfile.mkdtemp(prefix="visualize-rllib-"))
        (folder / "tmp").mkdir()
        _scratch.update(folder=folder, owner=os.getpid())
    return _scratch["folder"]  # type: ignore[no-any-return]


@contextmanager
def temporary_folder(folder: Path) -> "Iterator[None]":
    """Have Python, compiled code and programs keep their temporary files in `folder`."""
    with replaced(tempfile, tempdir=str(folder)), environment_variables(TMPDIR=str(folder)):
        yield


def usual_temporary_folder() -> "AbstractContextManager[None]":
    """Return the context in which temporary files go where they would without the guard."""
    return temporary_folder(scratch().parent)


def share_scratch(folder: Path) -> None:
    """Use the scratch folder of the process that has spawned this one."""
    _scratch.update(folder=folder, owner=None)


def is_own_scratch() -> bool:
    """Tell whether this process has made its scratch folder, and so must remove it."""
    return _scratch.get("owner") == os.getpid()


def resolved(path: Any) -> Path:
    """Return the absolute path with all links followed, whether or not it exists."""
    return Path(os.path.realpath(os.fsdecode(path)))


def is_within(path: Path, *folders: Path) -> bool:
    """Tell whether a path is one of the folders, or lies in one."""
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def is_path(value: Any) -> bool:
    """Tell a path from a file descriptor or an open file."""
    return isinstance(value, (str, bytes, os.PathLike))


def is_free(path: Any, caches: "list[Path]") -> bool:
    """Tell whether writing to a path can harm none of the user's files."""
    name, file = os.fsdecode(path), resolved(path)
    is_device = sys.platform == "win32" and Path(name).is_reserved()
    if is_device or name.startswith(_STREAMS) or "__pycache__" in file.parts:
        return True
    try:
        is_stream = file.is_char_device() or file.is_fifo() or file.is_socket()
    except OSError:
        is_stream = False
    return is_stream or is_within(file, scratch(), *caches)
