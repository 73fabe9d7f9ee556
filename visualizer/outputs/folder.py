"""The save directory: whose it is, and how a file gets its final name."""

import filecmp
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from visualizer.core import UserError

DEFAULT_PARENT = Path("rollouts")
UNFINISHED = ".unfinished"  # what --resume needs; removed when a run completes
RUN_FORMAT = 1
_OURS = re.compile(
    r"run\.json|replay\.html|episode_\d+\.(mp4|npz)|(social_metrics|shapley|sweep)\.(csv|png)"
    r"|(returns|rewards|actions|coalitions)\.csv|\..+\.partial|" + re.escape(UNFINISHED)
)


@contextmanager
def whole_file(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only if the block ends well."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        if not replace and path.exists() and not filecmp.cmp(partial, path, shallow=False):
            raise already_there(path)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def already_there(path: Path) -> UserError:
    return UserError(
        f"{path} exists already. Pass --overwrite to replace it, or choose another --save-dir."
    )


def make_writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".probe.{os.getpid()}.partial"
        probe.write_bytes(b"\0")
        probe.unlink()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UserError(
            f"Cannot write to {folder}: {reason}. Choose another folder, with --save-dir."
        ) from error
    return folder


def new_default_folder() -> Path:
    parent, stamp = make_writable(DEFAULT_PARENT), datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for number in itertools.count(1):
        folder = parent / (stamp if number == 1 else f"{stamp}_{number}")
        with suppress(FileExistsError):  # Making it is what claims it.
            folder.mkdir()
            break
    return folder


def claim(folder: Path, *, overwrite: bool) -> None:
    """Make `folder` ready for a new run. Only files of ours are ever removed."""
    earlier = sorted(path for path in make_writable(folder).iterdir() if _OURS.fullmatch(path.name))
    if earlier and not overwrite:
        resume = " --resume to complete that run," if (folder / UNFINISHED).exists() else ""
        raise UserError(
            f"{folder} holds earlier results ({earlier[-1].name}). Pass --overwrite to replace "
            f"them,{resume} or choose another --save-dir."
        )
    for path in earlier:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    try:
        (folder / UNFINISHED).mkdir()
    except FileExistsError as error:
        raise UserError(
            f"Another run has just started in {folder}. Choose another --save-dir."
        ) from error


def write_run_file(folder: Path, content: Mapping[str, Any]) -> None:
    with whole_file(folder / "run.json") as path:
        path.write_text(
            json.dumps({"format_version": RUN_FORMAT, **content}, indent=2) + "\n", "utf-8"
        )


def read_run_file(folder: Path) -> dict[str, Any]:
    path = folder / "run.json"
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except FileNotFoundError as error:
        raise UserError(
            f"{folder} has no run.json. Give a folder that visualize-rllib wrote."
        ) from error
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path} is damaged ({error!r}). Copy it again.") from error
    check_version(path, version, RUN_FORMAT)
    return dict(content)


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise UserError(
            f"{path} has the newer format version {found}; this release reads up to {known}. "
            "Upgrade visualize-rllib."
        )
