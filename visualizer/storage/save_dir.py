"""A run's folder: claiming it, resuming in it, and replacing what it holds."""

import itertools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from visualizer.errors import EnvError, Flag, UserError
from visualizer.options.playing import NewFolderIn
from visualizer.portable.advice import advice_for
from visualizer.storage.manifest import (
    Implied,
    Writes,
    move_in,
    names_in,
    refuse_to_overwrite_unknown_files,
)
from visualizer.storage.run_file import (
    RUN_FILE,
    RunInfo,
    difference,
    new_run_info,
    read_run_file,
    release_of,
    run_in,
    write_run_file,
)
from visualizer.system.files import make_writable, remove_partial_files

UNFINISHED = ".unfinished"  # holds what --resume needs, and is removed when the run completes
REPLACEMENT = ".replacement"  # holds a run that will replace the results in the parent folder
JOURNAL, _LOCK = "journal.jsonl", ".lock"

Place = str | Path | NewFolderIn


@dataclass(frozen=True)
class Claim:
    """What a run asks of its folder."""

    description: Mapping[str, Any]  # for run.json; its "settings" decide the results
    writes: Writes
    implied: Implied
    overwrite: bool = False  # whether it may replace earlier results
    resume: bool = False  # whether it continues the run that is there
    is_resumable: bool = False  # whether the user could resume it later


@dataclass
class SaveDir:
    """A folder that a run is writing to."""

    path: Path
    info: RunInfo
    changed_sources: Sequence[str] = ()  # the user's files that differ from before the resume

    @property
    def scratch(self) -> Path:
        """A folder for work in progress, which lasts until the run is complete."""
        return self.path / UNFINISHED

    @property
    def is_complete(self) -> bool:
        """Whether the run to resume turned out to be finished."""
        return bool(self.info["complete"])


@contextmanager
def open_save_dir(place: Place, claim: Claim) -> Iterator[SaveDir]:
    """Give the folder of a new or resumed run, and mark it complete if the block ends well.

    If the folder holds earlier results, the run is written to a folder inside it. Its `path`
    changes when it is complete and has replaced them.
    """
    if claim.overwrite and claim.resume:
        raise UserError(
            f"{Flag('resume', True)} keeps earlier work and {Flag('overwrite', True)} discards "
            "it. Pass one of them."
        )
    info = new_run_info(claim.description)
    folder = _folder_to_resume(place, info) if claim.resume else make_folder(place)
    with locked(folder):
        save_dir = _resumed(folder, info) if claim.resume else _started(folder, info, claim)
        try:
            yield save_dir
        except BaseException as error:
            _note_stop(save_dir, folder, claim, error)
            raise
        if not save_dir.is_complete:
            _write_with_files(save_dir, claim, complete=True)
        if save_dir.path != folder:
            move_in(save_dir.path, folder, claim.implied)
            save_dir.path = folder
        shutil.rmtree(save_dir.scratch, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system releases the lock if this process is killed."""
    import filelock  # slow to import

    lock = filelock.FileLock(make_writable(folder) / _LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise UserError(
            f"Another run is writing to {folder}. Wait for it, or choose another "
            f"{Flag('save_dir')}."
        ) from error
    try:
        remove_partial_files(folder)
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


def make_folder(place: Place) -> Path:
    """Create the folder that a `save_dir` option stands for, and return it."""
    if not isinstance(place, NewFolderIn):
        return make_writable(Path(place))
    parent, stamp = make_writable(place.parent), datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for number in itertools.count(1):
        folder = parent / (stamp if number == 1 else f"{stamp}_{number}")
        with suppress(FileExistsError):  # Only one process can succeed in making it.
            folder.mkdir()
            break
    return folder


def _write_with_files(save_dir: SaveDir, claim: Claim, **changes: Any) -> None:
    files = names_in(save_dir.path, claim.writes).union(save_dir.info.get("files", ()))
    write_run_file(save_dir.path, save_dir.info | changes | {"files": sorted(files)})


def _note_stop(save_dir: SaveDir, folder: Path, claim: Claim, error: BaseException) -> None:
    is_replacement = save_dir.path != folder
    if is_replacement:
        error.add_note(f"The earlier results in {folder} are unchanged.")
    if is_replacement and not (save_dir.scratch / JOURNAL).exists():
        shutil.rmtree(save_dir.path)
        return
    with suppress(OSError):  # run.json already says that the run is incomplete.
        _write_with_files(save_dir, claim, stopped_by=type(error).__name__)
    # Resuming would fail again if the env cannot start, or if the error has advice of its own.
    cannot_start = isinstance(error, EnvError) and error.step is None
    if claim.is_resumable and not (cannot_start or advice_for(error.__cause__)):
        error.add_note(
            f"The run in {folder} is incomplete. Add {Flag('resume', True)} to complete it."
        )


def _started(folder: Path, info: RunInfo, claim: Claim) -> SaveDir:
    earlier = run_in(folder)
    refuse_to_overwrite_unknown_files(folder, claim.writes, claim.implied)
    if earlier and not claim.overwrite:
        latest = read_run_file(_latest_in(folder))
        continues = claim.is_resumable and not difference(latest, info)
        resume = (
            f" {Flag('resume', True)} to complete that run,"
            if continues and not latest["complete"]
            else ""
        )
        raise UserError(
            f"{folder} holds earlier results of `{earlier['command']}`. Pass "
            f"{Flag('overwrite', True)} to replace them,{resume} or choose another "
            f"{Flag('save_dir')}."
        )
    save_dir = SaveDir(folder / REPLACEMENT if earlier else folder, info)
    for leftover in (folder / REPLACEMENT, save_dir.scratch):
        shutil.rmtree(leftover, ignore_errors=True)
    save_dir.scratch.mkdir(parents=True)
    write_run_file(save_dir.path, info)
    return save_dir


def _latest_in(folder: Path) -> Path:
    return folder / REPLACEMENT if (folder / REPLACEMENT / RUN_FILE).exists() else folder


def _resumed(folder: Path, info: RunInfo) -> SaveDir:
    path = _latest_in(folder)
    earlier = read_run_file(path)
    if release_of(earlier) != release_of(info):
        raise UserError(
            f"Another release began the run in {folder}, so complete it with that release, or play "
            f"it anew with {Flag('overwrite', True)} in place of {Flag('resume', True)}."
        )
    if reason := difference(earlier, info):
        raise UserError(
            f"Cannot resume {folder}: {reason}. Repeat the command that started it, or start anew "
            f"without {Flag('resume', True)}."
        )
    if earlier["complete"]:
        return SaveDir(path, earlier)
    if isinstance(hashes := earlier["settings"].get("checkpoint_hash"), dict):
        info["settings"]["checkpoint_hash"] |= hashes
    before, now = earlier.get("sources", {}), info.get("sources", {})
    changed = [name for name in before if now.get(name, before[name]) != before[name]]
    lasting = ("id", "files") if changed else ("id", "files", "plan")
    save_dir = SaveDir(path, info | {k: earlier[k] for k in lasting if k in earlier}, changed)
    for place in (path, make_writable(save_dir.scratch)):
        remove_partial_files(place)
    write_run_file(path, save_dir.info)
    return save_dir


def _folder_to_resume(place: Place, info: RunInfo) -> Path:
    if not isinstance(place, NewFolderIn):
        if not Path(place, RUN_FILE).exists():
            raise UserError(
                f"There is no run to resume in {place}. Drop {Flag('resume', True)} to start one."
            )
        return Path(place)
    folders = sorted((path.parent for path in place.parent.glob(f"*/{UNFINISHED}")), reverse=True)
    folders = [folder for folder in folders if (folder / RUN_FILE).exists()]
    if not folders:
        raise UserError(
            f"There is no unfinished run under {place.parent}/. Give its {Flag('save_dir')}, or "
            f"drop {Flag('resume', True)}."
        )
    same = (each for each in folders if not difference(read_run_file(each), info))
    return next(same, folders[0])
