"""Which files in a folder belong to a run, and how a later run replaces them."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from visualizer.analyses.rollout.options import RolloutOptions
from visualizer.errors import Flag, UserError, listed
from visualizer.options.playing import PlotOptions
from visualizer.options.video import VideoOptions
from visualizer.storage.output import OutputSet, outputs_for
from visualizer.storage.run_file import (
    RunInfo,
    read_run_file,
    run_in,
    runs_by_command,
    write_run_file,
)

Writes = Callable[[str], bool]  # tells whether a run writes the file of this name


def names_in(folder: Path, writes: Writes) -> set[str]:
    """Return the names in `folder` that a run writes."""
    return {path.name for path in folder.iterdir() if writes(path.name)}


def files_of(folder: Path, run: RunInfo) -> set[str]:
    """Return the files in `folder` that belong to `run`."""
    names = set(map(str, run.get("files", ())))
    if "files" in run and run["complete"]:
        return names_in(folder, names.__contains__)
    writes = _implied_by_settings(folder, run)
    return names_in(folder, lambda name: name in names or writes(name))


def _implied_by_settings(folder: Path, run: RunInfo) -> Writes:
    """A run that was killed lists no files, nor does one of the first release."""
    if run["command"] == "metrics":
        return "social_metrics.csv".__eq__
    settings = run["settings"]
    # The files of the other commands depend on these options alone.
    formats = vars(PlotOptions.from_settings(settings)) | vars(VideoOptions.from_settings(settings))
    options = RolloutOptions(**formats)
    if run["command"] == "rollout":
        options = RolloutOptions.from_settings(settings)
        played = len(run.get("seeds", ())) if run["complete"] else 0
        options = replace(options, save_dir=folder, episodes=played or options.episodes)
    return OutputSet(outputs_for(run["command"], options)).writes


def refuse_strangers(folder: Path, writes: Writes) -> None:
    """Refuse to write over a file that none of the folder's runs made."""
    known = (files_of(folder, run) for run in runs_by_command(run_in(folder)).values())
    if strangers := sorted(names_in(folder, writes).difference(*known)):
        raise UserError(
            f"{folder} holds {listed(strangers, 5)}, which this command would replace, and which "
            f"no earlier run there wrote. Move that away, or choose another {Flag('save_dir')}."
        )


def add_files(folder: Path, names: Iterable[str]) -> None:
    """Count more files as those of the run in `folder`."""
    info = read_run_file(folder)
    write_run_file(folder, info | {"files": sorted(files_of(folder, info).union(names))})


def move_in(source: Path, folder: Path) -> None:
    """Move a complete run into `folder`, in the place of the same command's earlier one.

    If this is cut short, calling it again completes it.
    """
    info = read_run_file(source)
    new, runs = set(info["files"]), runs_by_command(run_in(folder))
    others = {command: files_of(folder, run) - new for command, run in runs.items()}
    for name in others.pop(info["command"], ()):
        (folder / name).unlink()
    for name in names_in(source, new.__contains__):
        (source / name).replace(folder / name)
    kept = {key: runs[key] | {"files": sorted(names)} for key, names in others.items() if names}
    write_run_file(folder, info | ({"earlier_runs": kept} if kept else {}))
    shutil.rmtree(source)
