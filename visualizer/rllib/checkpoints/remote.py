"""A run in a bucket, reached through pyarrow's file systems as in Tune."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import Any
from urllib.parse import urlsplit

from visualizer.errors import UserError
from visualizer.options.references import with_secrets
from visualizer.system.files import TemporaryFolder, atomic_file
from visualizer.system.secrets import Cleaner, without_logins


def is_uri(given: object) -> bool:
    """Tell whether `given` is text that starts with a scheme, such as s3://."""
    return isinstance(given, str) and bool(re.match(r"[a-z][a-z\d+]+://", given))


class Mirror:
    """A local folder with the layout of a remote one. Its files are empty until they are fetched.

    Attributes:
        path: The local counterpart of the URI.
    """

    def __init__(self, uri: str, neighbours: tuple[str, ...]) -> None:
        """List what lies under `uri`, and the files called `neighbours` just above it."""
        from pyarrow import fs  # slow to import

        # The URI may hold credentials, which are kept out of messages and of run.json.
        parts, self._folder = urlsplit(without_logins(uri)), TemporaryFolder()
        self._scheme, self._name = parts.scheme, f"{parts.scheme}://{parts.netloc}{parts.path}"
        self._given, self._waiting = with_secrets(uri), set[Path]()
        with self._reaching():
            self._files, top = fs.FileSystem.from_uri(self._given)
            remote = PurePosixPath(top)
            self.path, found = self._local(top), self._if_allowed(top)
            if found and found[0].type == fs.FileType.NotFound:
                raise UserError(f"{self._name} does not exist. Give a result folder or checkpoint.")
            if not (found and found[0].is_file):
                self.path.mkdir(parents=True)
                found = self._files.get_file_info(fs.FileSelector(str(remote), recursive=True))
            beside = [parent / name for parent in remote.parents[:-1][:2] for name in neighbours]
            for each in [f"{remote}.tune_metadata", *map(str, beside)]:
                found += self._if_allowed(each)
        for file in (self._local(info.path) for info in found if info.is_file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
            self._waiting.add(file)

    def _if_allowed(self, remote: str) -> list[Any]:
        """Look a path up. A bucket may allow nothing but what lies under the run's own prefix."""
        try:
            return [self._files.get_file_info(remote)]
        except OSError as error:
            if not re.search(r"(?i)access.?denied|permission.?denied|\b403\b", str(error)):
                raise
            return []

    def fetch(self, *places: Path) -> None:
        """Download each file that is one of `places`, or lies under one."""
        for file in [each for each in self._waiting if any(map(each.is_relative_to, places))]:
            remote = file.relative_to(self._folder.path).as_posix()
            with (
                self._reaching(),
                self._files.open_input_stream(remote, compression=None) as source,
                atomic_file(file) as partial,
                partial.open("wb") as target,
            ):
                copyfileobj(source, target, 2**22)
            self._waiting.remove(file)

    def uri_of(self, path: Path) -> str:
        """Return the remote address of a local path."""
        return f"{self._scheme}://{path.relative_to(self._folder.path).as_posix()}"

    def _local(self, remote: str) -> Path:
        path = Path(os.path.normpath(self._folder.path / remote))
        if not path.is_relative_to(self._folder.path):
            raise UserError(
                f"{self._name} holds {remote!r}, which is not a path within the bucket."
            )
        return path

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, NotImplementedError) as error:
            reason = Cleaner().label(str(error).replace(self._given, self._name))
            raise UserError(
                f"{self._name} cannot be read: {reason}. Check the address and your credentials, "
                "or copy the run here."
            ) from None
