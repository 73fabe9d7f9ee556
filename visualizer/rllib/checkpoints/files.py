"""Read a run's files, with errors that say what is wrong with them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from visualizer.errors import DamagedFile

MAX_PARAMS_BYTES = 256 * 2**20
_LFS_POINTER = b"version https://git-lfs"


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """Read a file of at most `limit` bytes. A Git LFS pointer is refused."""
    try:
        if limit is not None and (size := path.stat().st_size) > limit:
            raise DamagedFile(
                f"{path} has {size // 2**20} MB; the limit for such a file is "
                f"{limit // 2**20} MB. Check that it is the file that RLlib wrote."
            )
        content = path.read_bytes()
    except OSError as error:
        raise DamagedFile(
            f"{path} cannot be read: {error.strerror}. Copy the whole result folder again."
        ) from error
    if content.startswith(_LFS_POINTER):
        raise DamagedFile(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return content


def read_json_object(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    try:
        # Given bytes, json detects a byte order mark and UTF-16 by itself.
        value = json.loads(read_bytes(path, MAX_PARAMS_BYTES))
    except (ValueError, RecursionError) as error:
        raise DamagedFile(
            f"{path} is cut short or is not valid JSON ({error}). Mend it or copy it again."
        ) from error
    if not isinstance(value, dict):
        raise DamagedFile(f"{path} holds no JSON object. Copy the file that RLlib wrote.")
    return value


def json_rows(trial: Path) -> Iterator[Mapping[str, Any]]:
    """Yield the readable lines of a trial's result.json."""
    with suppress(OSError), (trial / "result.json").open("rb") as file:
        for line in file:
            with suppress(ValueError):
                if isinstance(row := json.loads(line), dict):
                    yield row
