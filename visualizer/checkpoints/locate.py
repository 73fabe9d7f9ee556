"""Find the trial and the checkpoint that a path means."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from visualizer.errors import UserError, listed

DEMO = Path(__file__).parent.parent / "demo"
_NUMBERED = re.compile(r"checkpoint[_-](\d+)")
_MARKERS = (
    "algorithm_state.pkl",
    "class_and_ctor_args.pkl",
    "policy_state.pkl",
    "rllib_checkpoint.json",
)
_TRIAL_FILES = ("params.json", "params.pkl", "result.json", "progress.csv")


@dataclass(frozen=True)
class CheckpointPath:
    """Where a checkpoint lies."""

    path: Path  # a folder; or the one file of a version before 2.1
    number: int | None
    trial: Path | None  # the folder of the params files and logs


@dataclass(frozen=True)
class ResultDir:
    """The checkpoints under a path, in order."""

    path: Path
    checkpoints: list[CheckpointPath]

    def numbered(self, number: int) -> CheckpointPath:
        """Return the checkpoint whose folder has this number."""
        for checkpoint in self.checkpoints:
            if checkpoint.number == number:
                return checkpoint
        numbers = [each.number for each in self.checkpoints if each.number is not None]
        there = f"It has: {listed(numbers, 200)}"
        if not numbers:
            there = "It is one checkpoint: drop the number"
        raise UserError(f"{self.path} has no checkpoint {number}. {there}.")


def find_result(given: str | os.PathLike[str]) -> ResultDir:
    """Find the checkpoints that a path, or "demo", stands for."""
    path = DEMO if given == "demo" else Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100
    try:
        if not path.exists():
            raise UserError(
                f"{path} does not exist. Give a result folder, a checkpoint, or `demo`."
            )
        if path.is_file() and (path.name in _TRIAL_FILES or path.name in _MARKERS):
            path = path.parent
        if path.is_file():
            return ResultDir(path, [_describe(Path(str(path).removesuffix(".tune_metadata")))])
        return ResultDir(path, _checkpoints_in(path) or _only_trial(path))
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}.") from error


def _checkpoints_in(folder: Path) -> list[CheckpointPath]:
    if any((folder / marker).exists() for marker in _MARKERS):
        return [_describe(folder)]
    found = []
    for entry in folder.iterdir():
        if _NUMBERED.fullmatch(entry.name):
            found += _checkpoints_in(entry) if entry.is_dir() else [_describe(entry)]
    return sorted(found, key=lambda checkpoint: checkpoint.number or 0)


def _only_trial(folder: Path, depth: int = 2) -> list[CheckpointPath]:
    trials = _trials_under(folder, depth)
    if not trials:
        raise UserError(
            f"{folder} holds no RLlib checkpoint. Give the folder that has checkpoint_N folders "
            "in it. If training saved none, set a checkpoint frequency."
        )
    if len(trials) > 1:
        lines = "".join(f"\n  {trial}" for trial in trials)
        raise UserError(f"{folder} holds {len(trials)} trials. Give one of them:{lines}")
    return _checkpoints_in(trials[0])


def _trials_under(folder: Path, depth: int) -> list[Path]:
    trials = []
    for entry in sorted(folder.iterdir()) if depth else ():
        if entry.is_dir() and not entry.name.startswith(".") and os.access(entry, os.R_OK):
            trials += [entry] if _checkpoints_in(entry) else _trials_under(entry, depth - 1)
    return trials


def _numbered_place(path: Path) -> Path:
    """The file or folder whose name gives the checkpoint's number, if any does."""
    if path.is_file():
        # The folder's number is the one that users see; the file's may differ.
        files = [each for each in path.parent.iterdir() if _NUMBERED.fullmatch(each.name)]
        return path.parent if _NUMBERED.fullmatch(path.parent.name) and len(files) <= 1 else path
    # A policy's folder lies up to four levels inside its checkpoint.
    inside = [
        each for each in [path, *path.parents[:3]] if each.name in ("policies", "learner_group")
    ]
    return inside[0].parent if inside and not (path / "algorithm_state.pkl").exists() else path


def _describe(path: Path) -> CheckpointPath:
    named = _numbered_place(path)
    match = _NUMBERED.fullmatch(named.name)
    # Older versions put a numbered folder into the one that they are told to save to.
    above = [named.parent, named.parent.parent][: 1 + bool(_NUMBERED.fullmatch(named.parent.name))]
    places = [named, *above] if match or path.is_file() else [named]
    trial = next((p for p in places if any((p / name).is_file() for name in _TRIAL_FILES)), None)
    return CheckpointPath(path, int(match[1]) if match else None, trial)
