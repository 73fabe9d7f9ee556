"""A run's folder: claiming it, run.json, and whether it may be resumed."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from visualizer.config import NewFolderIn
from visualizer.errors import UserError
from visualizer.files import atomic_file, check_version, make_writable
from visualizer.outputs.output import all_outputs

UNFINISHED = ".unfinished"  # what --resume needs; removed when a run completes
RUN_FORMAT = 1
_LIBRARIES = ("visualize-rllib", "ray", "torch", "gymnasium", "numpy", "numba")
_OWN_FILES = (r"run\.json", r"\..+\.partial", re.escape(UNFINISHED))


@dataclass
class SaveDir:
    """A folder that a run is writing to."""

    path: Path
    info: dict[str, Any]  # run.json

    @property
    def scratch(self) -> Path:
        """A folder for work in progress, which lasts until the run is complete."""
        return self.path / UNFINISHED

    @property
    def is_complete(self) -> bool:
        """Whether the run to resume turned out to be finished."""
        return bool(self.info["complete"])


@contextmanager
def open_save_dir(
    place: str | Path | NewFolderIn,
    description: Mapping[str, Any],
    overwrite: bool = False,
    resume: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> Iterator[SaveDir]:
    """Give the folder of a new or resumed run, and mark it complete if the block ends well.

    Args:
        place: The folder.
        description: For run.json. Its "settings" hold all that the results depend on.
        overwrite: Whether earlier results there may be removed.
        resume: Whether to go on with the run there, which must have the same settings.
        defaults: The settings that a run had if its run.json does not name them.
    """
    if overwrite and resume:
        raise UserError(
            "--resume keeps earlier work and --overwrite discards it. Pass one of them."
        )
    info = json.loads(json.dumps({**description, "versions": _versions(), "complete": False}))
    folder = _resumed(place, info, defaults or {}) if resume else _started(place, info, overwrite)
    if folder.is_complete:
        yield folder
        return
    try:
        yield folder
    except BaseException as error:
        folder.info["stopped_by"] = type(error).__name__
        with suppress(OSError):  # It says "incomplete" already.
            _write_run_file(folder.path, folder.info)
        error.add_note(f"The run in {folder.path} is incomplete. Add --resume to complete it.")
        raise
    _write_run_file(folder.path, {**folder.info, "complete": True})
    shutil.rmtree(folder.scratch)


def make_folder(place: str | Path | NewFolderIn) -> Path:
    """Create the folder that a `save_dir` option stands for, and return it."""
    if not isinstance(place, NewFolderIn):
        return make_writable(Path(place).expanduser().absolute())
    parent, stamp = make_writable(place.parent), datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for number in itertools.count(1):
        folder = parent / (stamp if number == 1 else f"{stamp}_{number}")
        with suppress(FileExistsError):  # Making it is what claims it.
            folder.mkdir()
            break
    return folder


def read_run_file(folder: Path) -> dict[str, Any]:
    """Return the content of the run.json in `folder`."""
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


def _write_run_file(folder: Path, content: Mapping[str, Any]) -> None:
    with atomic_file(folder / "run.json") as path:
        text = json.dumps({"format_version": RUN_FORMAT, **content}, indent=2)
        path.write_text(text + "\n", "utf-8")


def _started(place: str | Path | NewFolderIn, info: dict[str, Any], overwrite: bool) -> SaveDir:
    folder = make_folder(place)
    _remove_earlier_results(folder, overwrite)
    try:
        (folder / UNFINISHED).mkdir()
    except FileExistsError as error:
        raise UserError(
            f"Another run has just started in {folder}. Choose another --save-dir."
        ) from error
    _write_run_file(folder, info)
    return SaveDir(folder, info)


def _remove_earlier_results(folder: Path, overwrite: bool) -> None:
    """Only files with a name that an output declares are ever removed."""
    ours = "|".join([*_OWN_FILES, *(name for each in all_outputs() for name in each.files)])
    earlier = sorted(path for path in folder.iterdir() if re.fullmatch(ours, path.name))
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


def _resumed(
    place: str | Path | NewFolderIn, info: dict[str, Any], defaults: Mapping[str, Any]
) -> SaveDir:
    folder = (
        _latest_unfinished(place.parent, info, defaults)
        if isinstance(place, NewFolderIn)
        else Path(place).expanduser().absolute()
    )
    if not (folder / "run.json").exists():
        raise UserError(f"There is no run to resume in {folder}. Drop --resume to start one.")
    earlier = read_run_file(folder)
    if difference := _difference(earlier, info, defaults):
        raise UserError(
            f"Cannot resume {folder}: {difference}. Repeat the command that started it, or start "
            "anew without --resume."
        )
    if earlier["complete"]:
        return SaveDir(folder, earlier)
    make_writable(folder / UNFINISHED)
    return SaveDir(folder, info)


def _latest_unfinished(parent: Path, info: Mapping[str, Any], defaults: Mapping[str, Any]) -> Path:
    folders = sorted((path.parent for path in parent.glob(f"*/{UNFINISHED}")), reverse=True)
    folders = [folder for folder in folders if (folder / "run.json").exists()]
    if not folders:
        raise UserError(
            f"There is no unfinished run under {parent}/. Give its --save-dir, or drop --resume."
        )
    same = (each for each in folders if not _difference(read_run_file(each), info, defaults))
    return next(same, folders[0])


def _difference(
    earlier: Mapping[str, Any], now: Mapping[str, Any], defaults: Mapping[str, Any]
) -> str | None:
    before, after = (
        {"command": each.get("command"), **each.get("settings", {})} for each in (earlier, now)
    )
    for key in {**after, **before}:
        value = before.get(key, defaults.get(key))
        if isinstance(section := defaults.get(key), dict):  # It may have gained options too.
            value = section | (value or {})
        if value != after.get(key):
            return f"its {key.replace('_', ' ')} was {value!r}, and is now {after.get(key)!r}"
    return None


def _versions() -> dict[str, str]:
    versions = {"python": python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
