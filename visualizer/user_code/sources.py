"""Find and hash the user's source files, to tell later whether they have changed."""

import hashlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from visualizer.system.patching import is_installed
from visualizer.user_code.training_script.source import project_files


def files_of_modules(names: Iterable[str]) -> list[Path]:
    """Return the files of those of these modules that are imported."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return [Path(file) for file in files if file]


def source_hashes(files: Iterable[Path]) -> dict[str, str]:
    """Return a SHA-256 hash of each of the user's files, and of each file that those import.

    A file goes by its name, with as many of its folders as tell it from the others.
    """
    own = (each.resolve() for each in files if not is_installed(each))
    found = sorted({file.resolve() for each in own for file in project_files(each)})
    return {_short_name(file, found): hash_of(file) for file in found}


def _short_name(file: Path, files: list[Path]) -> str:
    length = 1
    while sum(each.parts[-length:] == file.parts[-length:] for each in files) > 1:
        length += 1
    return "/".join(file.parts[-length:])


def hash_of(file: Path) -> str:
    """Return a SHA-256 hash of a file, or nothing if it cannot be read."""
    with suppress(OSError):
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return ""
