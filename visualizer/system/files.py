"""Write files so that a partly written file never has its final name."""

import filecmp
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from visualizer.errors import Flag, UserError
from visualizer.portable.guard.scope import trusted


class TemporaryFolder:
    """A folder that is removed when this object is garbage collected."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="visualize-rllib-"))
        weakref.finalize(self, _remove, self.path)


def _remove(folder: Path) -> None:
    with trusted():  # The collector may run in the midst of the user's code, which is not to blame.
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_file(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only if the block ends well."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        if not replace and path.exists() and not filecmp.cmp(partial, path, shallow=False):
            raise exists_error(path)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Remove what `atomic_file` left in `folder` when its process was killed."""
    for path in folder.glob(".*.partial"):
        if (match := re.fullmatch(r"\..+\.(\d+)\.partial", path.name)) and _is_gone(int(match[1])):
            path.unlink(missing_ok=True)


def _is_gone(process: int) -> bool:
    import psutil  # slow to import, and seldom needed

    return not psutil.pid_exists(process)


def exists_error(path: Path) -> UserError:
    """Return the error for a file that may not be replaced."""
    return UserError(
        f"{path} exists already. Pass {Flag('overwrite', True)} to replace it, or choose another "
        f"{Flag('save_dir')}."
    )


def make_writable(folder: Path) -> Path:
    """Create `folder` if it is missing, check that a file can be written in it, and return it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".probe.{os.getpid()}.partial"
        probe.write_bytes(b"\0")
        probe.unlink()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UserError(
            f"Cannot write to {folder}: {reason}. Choose another folder, with {Flag('save_dir')}."
        ) from error
    return folder


def check_version(path: Path, found: int, known: int) -> None:
    """Refuse a file whose format is newer than this release."""
    if found > known:
        raise UserError(
            f"{path} has the newer format version {found}, and this release reads up to {known}. "
            "Upgrade visualize-rllib."
        )
