"""Unpack a run that was stored as a .zip or .tar file."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from shutil import copyfileobj
from typing import IO, NamedTuple

from visualizer.errors import UserError
from visualizer.system.files import TemporaryFolder

MAX_BYTES, MAX_FILES = 8 * 2**30, 200_000
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError)


class _Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes]


def is_archive(name: str) -> bool:
    """Tell whether a file's name is that of an archive."""
    return name.lower().endswith(_SUFFIXES)


def unpacked(archive: Path) -> Path:
    """Return a folder with the archive's files, which lasts as long as this process."""
    status = archive.stat()
    folder = _unpacked(archive, status.st_mtime_ns, status.st_size).path / archive.name
    while len(entries := list(folder.iterdir())) == 1 and entries[0].is_dir():
        folder = entries[0]
    return folder


@cache
def _unpacked(archive: Path, *_version: int) -> TemporaryFolder:
    folder, size = TemporaryFolder(), 0
    (top := folder.path / archive.name).mkdir()
    try:
        for count, member in enumerate(_members(archive), 1):
            if (size := size + member.size) > MAX_BYTES or count > MAX_FILES:
                raise UserError(
                    f"{archive} holds more than {MAX_BYTES / 2**30:g} GB or {MAX_FILES:,} files, "
                    "which is the limit. Unpack it yourself, and give the folder."
                )
            if "__MACOSX" not in (parts := _parts(archive, member.name)):
                top.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                with top.joinpath(*parts).open("wb") as file:
                    copyfileobj(member.content, file)
    # zipfile raises RuntimeError if a password is needed.
    except (*_DAMAGE, RuntimeError) as error:
        raise UserError(
            f"{archive} cannot be unpacked ({error}). Copy it again, or unpack it yourself."
        ) from error
    return folder


def _parts(archive: Path, name: str) -> tuple[str, ...]:
    parts = PurePosixPath(name.replace("\\", "/")).parts
    if ".." in parts or PureWindowsPath(name).anchor:
        raise UserError(
            f"{archive} holds {name!r}, which would lie outside its folder. Pack the run again, "
            "with relative paths."
        )
    return parts


def _members(archive: Path) -> Iterator[_Member]:
    """Yield the archive's regular files. Links are left out, since they can point anywhere."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    with zipped.open(info) as content:
                        yield _Member(info.filename, info.file_size, content)
        return
    with tarfile.open(archive) as packed:
        for entry in packed:
            if entry.isfile() and (stream := packed.extractfile(entry)):
                yield _Member(entry.name, entry.size, stream)
