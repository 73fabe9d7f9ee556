"""Which files in a folder belong to a run, and how a later run replaces them."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from visualizer.errors import Flag, UserError, listed
from visualizer.storage.run_file import (
    RunInfo,
    read_run_file,
    run_in,
    runs_by_command,
    write_run_file,
)

Writes = Callable[[str], bool]  # tells whether a run writes the file of this name
# finds out the same for an earlier run, from its settings
Implied = Callable[[Path, RunInfo], Writes]


def names_in(folder: Path, writes: Writes) -> set[str]:
    """Return the names in `folder` that a run writes."""
    return {path.name for path in folder.iterdir() if writes(path.name)}


def files_of(folder: Path, run: RunInfo, implied: Implied) -> set[str]:
    """Return the files in `folder` that belong to `run`."""
    names = set(map(str, run.get("files", ())))
    if "files" in run and run["complete"]:
        return names_in(folder, names.__contains__)
    # A run that was killed lists no files, nor does a run of the first release.
    writes = implied(folder, run)
    return names_in(folder, lambda name: name in names or writes(name))


def refuse_to_overwrite_unknown_files(folder: Path, writes: Writes, implied: Implied) -> None:
    """Refuse to write over a file that none of the folder's runs made."""
    known = (files_of(folder, run, implied) for run in runs_by_command(run_in(folder)).values())
    if strangers := sorted(names_in(folder, writes).difference(*known)):
        raise UserError(
            f"{folder} holds {listed(strangers, 5)}, which this command would replace, and which "
            "no earlier run there wrote. Move those files away, or choose another "
            f"{Flag('save_dir')}."
        )


def add_files(folder: Path, names: Iterable[str], implied: Implied) -> None:
    """Add files to the list of those that belong to the run in `folder`."""
    info = read_run_file(folder)
    added = set(names)
    forget_tables(info, added.__contains__)
    write_run_file(folder, info | {"files": sorted(files_of(folder, info, implied) | added)})


def forget_tables(info: RunInfo, is_rewritten: Writes) -> None:
    """Remove what run.json says of the tables that we have written anew since their run."""
    for run in (info, *info.get("earlier_runs", {}).values()):
        for name in list(filter(is_rewritten, run.get("tables", ()))):
            del run["tables"][name]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def move_in(source: Path, folder: Path, implied: Implied) -> None:
    """Move a complete run into `folder`, where it replaces the same command's earlier run.

    If this is interrupted, calling it again completes the move.
    """
    info = read_run_file(source)
    new, runs = set(info["files"]), runs_by_command(run_in(folder))
    others = {command: files_of(folder, run, implied) - new for command, run in runs.items()}
    for name in others.pop(info["command"], ()):
        _remove(folder / name)
    for name in names_in(source, new.__contains__):
        if (source / name).is_dir():
            _remove(folder / name)
        (source / name).replace(folder / name)
    kept = {key: runs[key] | {"files": sorted(names)} for key, names in others.items() if names}
    write_run_file(folder, info | ({"earlier_runs": kept} if kept else {}))
    shutil.rmtree(source)
