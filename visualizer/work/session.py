"""A run in its save directory: run.json, and the journal that lets it resume."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from visualizer.core import UserError
from visualizer.outputs.folder import (
    DEFAULT_PARENT,
    UNFINISHED,
    claim,
    make_writable,
    new_default_folder,
    read_run_file,
    write_run_file,
)

_LIBRARIES = ("visualize-rllib", "ray", "torch", "gymnasium", "numpy", "numba")


@dataclass(frozen=True)
class Destination:
    folder: Path | None = None  # None for a new one under rollouts/
    overwrite: bool = False
    resume: bool = False
    keeps: object = None  # a temporary folder, alive for as long as this is

    @classmethod
    def of(cls, save_dir: str | Path | None, overwrite: bool, resume: bool) -> "Destination":
        """For Python callers, who get no files unless they ask."""
        if save_dir is not None:
            return cls(Path(save_dir).expanduser().absolute(), overwrite, resume)
        if resume:
            raise UserError("resume=True needs the save_dir of the run to complete.")
        temporary = TemporaryFolder()
        return cls(temporary.path, keeps=temporary)


class TemporaryFolder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="visualize-rllib-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass
class Session:
    folder: Path
    info: dict[str, Any]  # run.json
    journal: dict[str, Any] = field(default_factory=dict)

    @property
    def scratch(self) -> Path:
        return self.folder / UNFINISHED

    @property
    def is_complete(self) -> bool:
        return bool(self.info["complete"])

    def note(self, **entries: Any) -> None:
        """Save finished work. It is in `journal` when the run is resumed."""
        with (self.scratch / "journal.jsonl").open("a", encoding="utf-8") as file:
            # Starting a fresh line keeps this entry apart from one that a kill cut short.
            file.write("\n" + json.dumps(entries))


@contextmanager
def open_session(destination: Destination, description: Mapping[str, Any]) -> Iterator[Session]:
    """`description["settings"]` holds all that the results depend on."""
    info = json.loads(json.dumps({**description, "versions": _versions(), "complete": False}))
    session = _resumed(destination, info) if destination.resume else _started(destination, info)
    if session.is_complete:
        yield session
        return
    try:
        yield session
    except BaseException as error:
        session.info["stopped_by"] = type(error).__name__
        with suppress(OSError):  # It says "incomplete" already.
            write_run_file(session.folder, session.info)
        error.add_note(f"The run in {session.folder} is incomplete. Add --resume to complete it.")
        raise
    write_run_file(session.folder, {**session.info, "complete": True})
    shutil.rmtree(session.scratch)


def _started(destination: Destination, info: dict[str, Any]) -> Session:
    folder = destination.folder or new_default_folder()
    claim(folder, overwrite=destination.overwrite)
    write_run_file(folder, info)
    return Session(folder, info)


def _resumed(destination: Destination, info: dict[str, Any]) -> Session:
    if destination.overwrite:
        raise UserError(
            "--resume keeps earlier work and --overwrite discards it. Pass one of them."
        )
    folder = destination.folder or _latest_unfinished(info)
    if not (folder / "run.json").exists():
        raise UserError(f"There is no run to resume in {folder}. Drop --resume to start one.")
    earlier = read_run_file(folder)
    if difference := _difference(earlier, info):
        raise UserError(
            f"Cannot resume {folder}: {difference}. Repeat the command that started it, or start "
            "anew without --resume."
        )
    if earlier["complete"]:
        return Session(folder, earlier)
    session = Session(folder, info)
    journal = make_writable(session.scratch) / "journal.jsonl"
    with suppress(FileNotFoundError), journal.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                session.journal.update(json.loads(line))
    return session


def _latest_unfinished(info: Mapping[str, Any]) -> Path:
    folders = sorted((path.parent for path in DEFAULT_PARENT.glob(f"*/{UNFINISHED}")), reverse=True)
    folders = [folder for folder in folders if (folder / "run.json").exists()]
    if not folders:
        raise UserError(
            f"There is no unfinished run under {DEFAULT_PARENT}/. Give its --save-dir, or drop "
            "--resume."
        )
    return next(
        (folder for folder in folders if not _difference(read_run_file(folder), info)), folders[0]
    )


def _difference(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    before, after = (
        {"command": each.get("command"), **each.get("settings", {})} for each in (earlier, now)
    )
    for key in {**after, **before}:
        if before.get(key) != after.get(key):
            name = key.replace("_", " ")
            return f"its {name} was {before.get(key)!r}, and is now {after.get(key)!r}"
    return None


def _versions() -> dict[str, str]:
    versions = {"python": python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
