"""Unpack a run that was stored as a .zip or .tar file."""

import lzma
import os
import posixpath
import re
import stat
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from shutil import copyfileobj
from typing import IO, NamedTuple

from visualizer.errors import UserError, listed
from visualizer.system.files import TemporaryFolder

MAX_BYTES, MAX_FILES = 8 * 2**30, 200_000
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_OF_A_CHECKPOINT = re.compile(r"(?i)checkpoint[_-]?\d|\.(pkl|pt)$|(^|/)(iter|episode)\w*_\d+$")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError)


class _Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None = None  # None for a link
    target: str = ""  # of a link, relative to the link's folder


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
    links = {}
    try:
        for count, member in enumerate(_members(archive), 1):
            if (size := size + member.size) > MAX_BYTES or count > MAX_FILES:
                raise UserError(
                    f"{archive} holds more than {MAX_BYTES / 2**30:g} GB or {MAX_FILES:,} files, "
                    "which is the limit. Unpack it yourself, and give the folder."
                )
            if "__MACOSX" in (parts := _parts(archive, member.name)):
                continue
            top.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
            if member.content is None:
                links[top.joinpath(*parts)] = member.target
                continue
            with top.joinpath(*parts).open("wb") as file:
                copyfileobj(member.content, file)
        _make_links(archive, top, links)
    # zipfile raises RuntimeError if a password is needed.
    except (*_DAMAGE, RuntimeError) as error:
        raise UserError(
            f"{archive} cannot be unpacked ({error}). Copy it again, or unpack it yourself."
        ) from error
    return folder


def _make_links(archive: Path, top: Path, links: dict[Path, str]) -> None:
    """Make the links that stay inside the archive. They come last, so no file goes through one."""
    for link, target in links.items():
        if not link.exists():  # Each link's folder was made beforehand, so it is no link itself.
            link.symlink_to(target)
    lost = [
        each
        for each in links
        if not (each.exists() and each.resolve().is_relative_to(top.resolve()))
    ]
    for link in lost:
        link.unlink()
    names = [each.relative_to(top).as_posix() for each in lost]
    if needed := [name for name in names if _OF_A_CHECKPOINT.search(name)]:
        raise UserError(
            f"In {archive}, {listed(needed, 3)} is a link to something that the archive lacks. "
            "Pack the run again with the files that its links lead to, as `tar --dereference` does."
        )
    if names:
        warnings.warn(
            f"{archive.name} has links that lead outside it. "
            f"They are left out: {listed(names, 5)}.",
            stacklevel=2,
        )


def _parts(archive: Path, name: str) -> tuple[str, ...]:
    parts = PurePosixPath(name.replace("\\", "/")).parts
    if ".." in parts or PureWindowsPath(name).anchor:
        raise UserError(
            f"{archive} holds {name!r}, which would lie outside its folder. Pack the run again, "
            "with relative paths."
        )
    return parts


def _members(archive: Path) -> Iterator[_Member]:
    """Yield the archive's regular files and links."""
    return _zipped(archive) if archive.suffix.lower() == ".zip" else _tarred(archive)


def _zipped(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            if info.filename.endswith(("/", "\\")):  # Some Windows tools write backslashes.
                continue
            with zipped.open(info) as content:
                if stat.S_ISLNK(info.external_attr >> 16):
                    yield _Member(info.filename, 0, target=os.fsdecode(content.read(4096)))
                else:
                    yield _Member(info.filename, info.file_size, content)


def _tarred(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as packed:
        for entry in packed:
            if entry.isfile():
                yield _Member(entry.name, entry.size, packed.extractfile(entry))
            elif entry.issym():
                yield _Member(entry.name, 0, target=entry.linkname)
            elif entry.islnk():
                target = posixpath.relpath(entry.linkname, posixpath.dirname(entry.name) or ".")
                yield _Member(entry.name, 0, target=target)
        # tarfile takes a header that is cut or damaged for the end of the archive.
        packed.fileobj.seek(packed.offset)
        if packed.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")
