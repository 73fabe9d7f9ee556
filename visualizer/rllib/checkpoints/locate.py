"""Find the trials and the checkpoints that a path, an archive or a URI holds."""

import os
import re
import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from visualizer.errors import Flag, UserError, listed
from visualizer.options.references import BUNDLED_RUNS
from visualizer.portable.project_folders import is_own_folder
from visualizer.rllib.checkpoints.archive import is_archive, unpacked
from visualizer.rllib.checkpoints.remote import Mirror, is_uri

BUNDLED: dict[object, Path] = {name: Path(__file__).parents[2] / name for name in BUNDLED_RUNS}
DEMO = BUNDLED["demo"]
_NUMBERED = re.compile(r"checkpoint[_-](\d+)")
# The names that people give to the folders of their own training loop. Names such as "seed_1" and
# "run_1" do not match, because those are separate runs.
_OWN_NUMBERED = re.compile(
    r"((?:.*[_-])?(?:checkpoint|ch?kpt|it|iter|iteration|ep|episode|epoch|(?:time)?steps?|gen"
    r"|generation|round|snapshot)[_=-]?)(\d+)",
    re.IGNORECASE,
)
_MARKERS = (
    "algorithm_state.pkl",
    "class_and_ctor_args.pkl",
    "policy_state.pkl",
    "rllib_checkpoint.json",
)
_MAX_FOLDERS = 20_000
_TRIAL_FILES = ("params.json", "params.pkl", "result.json", "progress.csv")


@dataclass(frozen=True)
class CheckpointPath:
    """Where a checkpoint lies."""

    path: Path  # a folder, or a single file before Ray 2.1
    number: int | None
    trial: Path | None  # the folder of the params files and logs
    mirror: Mirror | None = field(default=None, compare=False)  # if the files are in a bucket

    @property
    def address(self) -> str:
        """Its path, or its URI."""
        return self.mirror.uri_of(self.path) if self.mirror else str(self.path)

    def fetch(self, *, weights: bool = True) -> None:
        """Download its trial's logs and its own files, if they are in a bucket."""
        if self.mirror:
            logs = [self.trial / name for name in _TRIAL_FILES] if self.trial else []
            metadata = [Path(f"{self.path}.tune_metadata"), self.path / ".tune_metadata"]
            own = self.path if weights else self.path / "algorithm_state.pkl"
            self.mirror.fetch(own, *logs, *metadata)


@dataclass(frozen=True)
class Trial:
    """The checkpoints of one trial, in order."""

    path: Path
    checkpoints: list[CheckpointPath]
    name: str = field(default="", compare=False)  # its path within an experiment, or in a sweep
    # For a sweep, the checkpoints that its references name, if they name any.
    chosen: Sequence[int | str] = field(default=(), compare=False)

    def numbered(self, number: int) -> CheckpointPath:
        """Return the checkpoint whose folder has this number."""
        for checkpoint in self.checkpoints:
            if checkpoint.number == number:
                return checkpoint
        numbers = [each.number for each in self.checkpoints if each.number is not None]
        there = f"It has: {listed(numbers, 200)}"
        if not numbers:
            there = "It is a single checkpoint, so drop the number"
        raise UserError(f"{self.path} has no checkpoint {number}. {there}.")


def find_trials(given: str | os.PathLike[str]) -> list[Trial]:
    """Find the trials that a path, an archive, a URI or "demo" stands for."""
    try:
        path, mirror = _local_path(given)
        trials = _trials_at(path)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}.") from error
    if not trials:
        raise UserError(
            f"{mirror.uri_of(path) if mirror else given} holds no RLlib checkpoint. Give the "
            "folder that has checkpoint_N folders in it. If training saved none, set a checkpoint "
            "frequency."
        )
    return [
        replace(trial, checkpoints=[replace(each, mirror=mirror) for each in trial.checkpoints])
        for trial in trials
    ]


def find_result(given: str | os.PathLike[str]) -> Trial:
    """Find the one trial that `given` stands for."""
    return only_trial(find_trials(given), str(given))


def only_trial(trials: list[Trial], place: str) -> Trial:
    """Return the one trial, or ask for a choice among those that `place` holds."""
    if len(trials) > 1:
        lines = "".join(f"\n  {each.name}" for each in trials)
        raise UserError(
            f"{place} holds {len(trials)} trials. Choose with {Flag('trial', 'GLOB')} or "
            f"{Flag('trial', 'best')}. `visualize-rllib inspect` compares them.{lines}"
        )
    return trials[0]


def _local_path(given: str | os.PathLike[str]) -> tuple[Path, Mirror | None]:
    mirror = None
    if str(given).startswith("file://"):
        from urllib.request import url2pathname  # slow to import

        given = url2pathname(urlsplit(str(given)).path)
    elif is_uri(given):
        mirror = Mirror(str(given), _TRIAL_FILES)
        given = mirror.path
    path = Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100
    if given in BUNDLED and not (path.is_dir() and _trials_at(path)):
        if path.is_dir():
            warnings.warn(
                f"./{given} holds no checkpoint, so the bundled run is used.", stacklevel=2
            )
        path = BUNDLED[given]
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a result folder, a checkpoint, or `demo`.")
    if path.is_file() and is_archive(path.name):
        if mirror:
            mirror.fetch(path)
        return unpacked(path), None
    return (path.parent if path.name in _TRIAL_FILES + _MARKERS else path), mirror


def _trials_at(path: Path) -> list[Trial]:
    if path.is_file():
        return [Trial(path, [_describe(Path(str(path).removesuffix(".tune_metadata")))])]
    if own := _checkpoints_in(path):
        return [Trial(path, own)]
    return [
        Trial(trial, _checkpoints_in(trial), trial.relative_to(path).as_posix())
        for trial in _trials_under(path)
    ]


def _checkpoints_in(folder: Path) -> list[CheckpointPath]:
    if any((folder / marker).exists() for marker in _MARKERS):
        return [_describe(folder)]
    found, entries = [], list(folder.iterdir())
    numbered = [entry for entry in entries if _NUMBERED.fullmatch(entry.name)]
    for entry in numbered or _own_numbered(entries):
        found += _checkpoints_in(entry) if entry.is_dir() else [_describe(entry)]
    return sorted(found, key=lambda checkpoint: checkpoint.number or 0)


def _own_numbered(entries: list[Path]) -> list[Path]:
    """Return folders such as iter_3, if they form one series and none of them is a trial itself."""
    prefixes = {
        entry: match[1]
        for entry in entries
        if (match := _OWN_NUMBERED.fullmatch(entry.name)) and entry.is_dir()
    }
    is_one_series = len(set(prefixes.values())) == 1
    return list(prefixes) if is_one_series and not any(map(_is_trial, prefixes)) else []


def _is_trial(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _TRIAL_FILES)


def _trials_under(top: Path) -> list[Path]:
    trials, waiting, seen = [], deque([top]), {top.resolve()}
    while waiting:
        for entry in sorted(waiting.popleft().iterdir()):
            is_open = (
                entry.is_dir() and not entry.name.startswith(".") and os.access(entry, os.R_OK)
            )
            if is_open and _checkpoints_in(entry):
                trials.append(entry)
            elif is_open and is_own_folder(entry) and entry.resolve() not in seen:
                seen.add(entry.resolve())  # A link may lead back up.
                waiting.append(entry)
        if len(seen) > _MAX_FOLDERS:
            raise UserError(
                f"{top} has more than {_MAX_FOLDERS:,} folders to look through. Give the folder of "
                "the run or of the experiment."
            )
    return sorted(trials)


def _numbered_place(path: Path) -> Path:
    """Return the file or folder whose name may give the checkpoint's number."""
    if path.is_file():
        # Users see the folder's number, and the file inside may have another number.
        files = [each for each in path.parent.iterdir() if _NUMBERED.fullmatch(each.name)]
        return path.parent if _NUMBERED.fullmatch(path.parent.name) and len(files) <= 1 else path
    # A policy's folder lies up to four levels inside its checkpoint.
    inside = [
        each for each in [path, *path.parents[:3]] if each.name in ("policies", "learner_group")
    ]
    return inside[0].parent if inside and not (path / "algorithm_state.pkl").exists() else path


def _describe(path: Path) -> CheckpointPath:
    named = _numbered_place(path)
    match = _OWN_NUMBERED.fullmatch(named.name)
    # Older versions of Ray make a numbered folder inside the folder that they are told to save to.
    is_nested = bool(_OWN_NUMBERED.fullmatch(named.parent.name))
    above = [named.parent, named.parent.parent][: 1 + is_nested]
    places = [named, *above] if match or path.is_file() else [named]
    trial = next(filter(_is_trial, places), None)
    return CheckpointPath(path, int(match[2]) if match else None, trial)
