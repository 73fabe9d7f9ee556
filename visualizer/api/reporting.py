"""Turn stored results into one page. This needs no Ray, torch or env."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from visualizer.analyses.check.training import (
    CALLBACK_FOLDER,
    iterations_in,
    training_display,
    videos_in,
)
from visualizer.analyses.export import EXPORT_FILE, ExportResult
from visualizer.analyses.result import Result, display_of, results_in
from visualizer.analyses.rollout.episode import data_of
from visualizer.analyses.rollout.result import SHOWN_EPISODES
from visualizer.analyses.rollout.summary import episodes_summary
from visualizer.analyses.running import files_implied_by
from visualizer.api import keyword_types as types
from visualizer.api.keywords import takes
from visualizer.api.opening import episodes_of
from visualizer.errors import UserError
from visualizer.options.playing import NewFolderIn, ReportOptions
from visualizer.render.display import Display
from visualizer.render.report import Section, facts_of, report_page, title_of
from visualizer.storage.manifest import add_files, forget_tables
from visualizer.storage.run_file import run_in, runs_by_command, without_secrets, write_run_file
from visualizer.storage.save_dir import locked, make_folder
from visualizer.storage.tables import from_text, read_table, write_table
from visualizer.system.files import TemporaryFolder, atomic_file, exists_error
from visualizer.system.secrets import Cleaner
from visualizer.system.text_table import TextTable

Source = Result | str | Path


@takes(ReportOptions)
def report(*results: Source | Sequence[Source], **keywords: "Unpack[types.ReportKeywords]") -> Path:
    """Write report.html, one offline page, and tables.tex. Return the path of the page.

    Args:
        *results: Results, or the save directories of any commands and releases, or a list of those.
        save_dir: The folder to write to. By default that is the one save directory that was given,
            or else a new folder under rollouts/.
    """
    from visualizer.render.report.latex import latex_tables  # slow to import

    options = ReportOptions(**keywords)
    given = [
        one for each in results for one in (each if isinstance(each, list | tuple) else [each])
    ]
    if not given:
        raise UserError("A report needs at least one result. Give its save directory.")
    copies: list[TemporaryFolder] = []  # The page reads its recordings from these.
    sections = [each.for_sharing() for source in given for each in _sections(source, copies)]
    own = (
        Path(given[0]).expanduser()
        if len(given) == 1 and isinstance(given[0], str | Path)
        else None
    )
    folder = make_folder(options.save_dir or (own if own and own.is_dir() else NewFolderIn()))
    texts = {
        "report.html": report_page(options.title, sections),
        "tables.tex": latex_tables(sections),
    }
    contents = {folder / name: text.encode(errors="replace") for name, text in texts.items()}
    for path, content in contents.items():
        if path.exists() and not options.overwrite and path.read_bytes() != content:
            raise exists_error(path)
    for path, content in contents.items():
        with atomic_file(path) as partial:
            partial.write_bytes(content)
    if own and folder.samefile(own):
        # The folder may have no run.json, or a run may still be writing to it.
        with suppress(UserError), locked(folder):
            add_files(folder, texts, files_implied_by)
    return folder / "report.html"


def _without_secrets(folder: Path, copies: list[TemporaryFolder]) -> Path:
    if copy := clean_copy(folder):
        copies.append(copy)
    return copy.path if copy else folder


def _sections(source: object, copies: list[TemporaryFolder]) -> Iterator[Section]:
    if isinstance(source, Result):
        if (folder := _without_secrets(source.folder, copies)) != source.folder:
            source = next(each for each in results_in(folder) if type(each) is type(source))
        yield Section(title_of(source.info), "", facts_of(source.info), display_of(source))
        return
    if not isinstance(source, str | Path):
        raise UserError(f"A report cannot show {source!r:.80}. Give a result or its folder.")
    path = Path(source).expanduser().absolute()
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a save directory, or a recording (.npz).")
    runs = runs_by_command(run_in(path)) if path.is_dir() else {}
    results = results_in(_without_secrets(path, copies)) if runs else []
    for each in results:
        yield Section(title_of(each.info), path.name, facts_of(each.info), display_of(each))
    if "metrics" in runs and not results:
        table = episodes_summary(read_table(path / "social_metrics.csv"))
        yield Section("Social metrics", path.name, [], Display([], [table], [], []))
    elif not results:
        yield from _without_result(path)


def _without_result(path: Path) -> Iterator[Section]:
    """Yield what the callback, `export` or `replay` wrote, or else the recorded episodes."""
    if iterations := [*iterations_in(path), *iterations_in(path / CALLBACK_FOLDER)]:
        info = run_in(iterations[-1]) or {}
        title, display = f"During training in {info['env']}", training_display(iterations)
        yield Section(title, path.name, facts_of(info | {"checkpoint": None}), display)
    elif (path / EXPORT_FILE).is_file():
        yield Section("Export", path.name, [], Display([], ExportResult(path).summaries(), [], []))
    elif path.is_file() or any(path.glob("episode_*.npz")):
        scenes = [[data_of(each)] for each in episodes_of(path)[:SHOWN_EPISODES]]
        yield Section("Recorded episodes", path.name, [], Display([], [], [], scenes))
    elif (videos := videos_in(path)) or (path / "replay.html").is_file():
        page = (path / "replay.html").read_text("utf-8") if (path / "replay.html").exists() else ""
        yield Section("Replay", path.name, [], Display([], [], [], [], videos, page=page))
    else:
        inner = sorted(each.parent.name for each in path.glob("*/run.json"))
        fix = f"such as {path / inner[0]}" if inner else "which has a run.json"
        raise UserError(f"{path} holds no result. Give a folder that a command wrote, {fix}.")


def clean_copy(folder: Path) -> TemporaryFolder | None:
    """Copy the results in `folder` with their secrets hidden, or return None if they have none.

    If a label has a secret, the stored charts are left out, since they may show it.
    """
    info, cleaner = run_in(folder), Cleaner()
    if info is None or (clean := without_secrets(info, cleaner)) == info:
        return None
    copy, has_secret_label = TemporaryFolder(), False
    forget_tables(clean, lambda _: True)
    write_run_file(copy.path, clean)
    for table in folder.glob("*.csv"):
        header, *rows = [list(map(from_text, row)) for row in TextTable(table).rows()] or [[]]
        columns = zip(header, zip(*filter(None, rows), strict=False), strict=False)
        cleaned = [_clean_column(name, cells, cleaner) for name, cells in columns]
        new = list(map(list, zip(*cleaned, strict=True)))
        has_secret_label = has_secret_label or new != list(filter(None, rows))
        write_table(copy.path / table.name, header, new)
    for suffix in ("npz",) if has_secret_label else ("npz", "png", "svg"):
        for file in folder.glob(f"*.{suffix}"):
            shutil.copyfile(file, copy.path / file.name)
    return copy


def _clean_column(name: str, cells: tuple[str, ...], cleaner: Cleaner) -> list[str]:
    distinct = list(dict.fromkeys(cells))
    if name.startswith("env_"):  # It has the values of one key of a grid.
        cleaned = cleaner.alternatives(distinct, name.removeprefix("env_"))
    else:
        cleaned = list(map(cleaner.label, distinct))
    return list(map(dict(zip(distinct, cleaned, strict=True)).__getitem__, cells))
