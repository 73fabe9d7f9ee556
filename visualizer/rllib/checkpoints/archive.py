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
from functools import cache
from pathlib import Path, PureWindowsPath
from shutil import copyfileobj

from visualizer.errors import UserError, listed
from visualizer.system.files import TemporaryFolder

MAX_BYTES, MAX_FILES = 8 * 2**30, 200_000
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_OF_A_CHECKPOINT = re.compile(r"(?i)checkpoint[_-]?\d|\.(pkl|pt)$|(^|/)(iter|episode)\w*_\d+$")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError)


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
    folder, keep = TemporaryFolder(), _Filter(archive)
    (top := folder.path / archive.name).mkdir()
    try:
        (_unzip if archive.suffix.lower() == ".zip" else _untar)(archive, top, keep)
        _make_links(archive, top, {top / name: target for name, target in keep.links.items()})
    except (tarfile.AbsolutePathError, tarfile.OutsideDestinationError) as error:
        raise UserError(
            f"{archive} holds {error.tarinfo.name!r}, which would lie outside its folder. Pack the "
            "run again, with relative paths."
        ) from error
    except (*_DAMAGE, RuntimeError) as error:  # zipfile raises the last if it needs a password.
        raise UserError(
            f"{archive} cannot be unpacked ({error}). Copy it again, or unpack it yourself."
        ) from error
    return folder


class _Filter:
    """Lets only regular files through tarfile's own filter, within our limits, and notes links."""

    def __init__(self, archive: Path) -> None:
        self._archive, self._size, self._count = archive, 0, 0
        self.links: dict[str, str] = {}  # each with its target, relative to the link's folder

    def __call__(self, member: tarfile.TarInfo, top: str) -> tarfile.TarInfo | None:
        self._size, self._count = self._size + member.size, self._count + 1
        if self._size > MAX_BYTES or self._count > MAX_FILES:
            raise UserError(
                f"{self._archive} holds more than {MAX_BYTES / 2**30:g} GB or {MAX_FILES:,} files, "
                "which is the limit. Unpack it yourself, and give the folder."
            )
        if PureWindowsPath(member.name).anchor:
            raise tarfile.AbsolutePathError(member)
        name = member.name.replace("\\", "/")  # Some Windows tools write backslashes.
        tarfile.data_filter(tarfile.TarInfo(name), top)
        if "__MACOSX" in name.split("/") or name.endswith("/"):
            return None
        Path(top, name).parent.mkdir(parents=True, exist_ok=True)
        if member.islnk():
            self.links[name] = posixpath.relpath(member.linkname, posixpath.dirname(name) or ".")
        elif member.issym():
            self.links[name] = member.linkname
        return tarfile.data_filter(member.replace(name=name), top) if member.isfile() else None


def _untar(archive: Path, top: Path, keep: _Filter) -> None:
    with tarfile.open(archive) as packed:
        packed.extractall(top, filter=keep)
        # tarfile takes a header that is cut or damaged for the end of the archive.
        packed.fileobj.seek(packed.offset)
        if packed.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")


def _unzip(archive: Path, top: Path, keep: _Filter) -> None:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            member = tarfile.TarInfo(info.filename)
            member.size = info.file_size
            with zipped.open(info) as content:
                if stat.S_ISLNK(info.external_attr >> 16):
                    member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content.read(4096))
                if kept := keep(member, str(top)):
                    with (top / kept.name).open("wb") as file:
                        copyfileobj(content, file)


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
