"""Make new files from those that an earlier run wrote. This needs no Ray, torch or env."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from visualizer.analyses.rollout import ReplayOptions
from visualizer.analyses.rollout.episode import data_of, video_options_of
from visualizer.analyses.rollout.files.tables import METRICS_HEADER, metrics_row
from visualizer.analyses.rollout.summary import (
    counted,
    episodes_summary,
    left_out_summary,
    metrics_summary,
)
from visualizer.analyses.running import files_implied_by
from visualizer.api.comparison import compare, first_of, scenes_of
from visualizer.api.opening import episodes_of
from visualizer.errors import UserError
from visualizer.options.playing import NewFolderIn, SaveOptions, VideoOptions
from visualizer.render.player import save_page
from visualizer.render.summary import Summary
from visualizer.render.video.encoding import save_tiled_video, save_video
from visualizer.storage.manifest import add_files, refuse_to_overwrite_unknown_files
from visualizer.storage.output import episode_file
from visualizer.storage.reward_table import read_reward_table
from visualizer.storage.run_file import run_in
from visualizer.storage.save_dir import Claim, locked, make_folder, open_save_dir
from visualizer.storage.tables import CUT_SHORT, read_table, write_table

_METRICS = "social_metrics.csv"


def replay(path: Path, other: Path | None = None, **keywords: Any) -> Path:
    """Write the player or the videos of recorded episodes. Return the player, or the folder.

    Args:
        path: A save directory with recordings, or one recording.
        other: A second directory or recording, to show beside the first.
        **keywords: The options in `ReplayOptions`. A video option that is left out has the value
            that the rollout had.
    """
    options = ReplayOptions(**keywords)
    if options.label and not other:
        raise UserError("--label names the sides of a comparison. Give a second path, or drop it.")
    path, changes = path.expanduser(), VideoOptions.among(keywords)
    comparison = compare(path, other, labels=options.label or None) if other else None
    episodes = [] if other else episodes_of(path)
    folder = make_folder(options.save_dir or (NewFolderIn() if other or path.is_file() else path))
    written = []
    try:
        if options.html or not options.save_video:
            scenes = scenes_of(comparison) if comparison else ([data_of(e)] for e in episodes)
            save_page(folder / "replay.html", scenes, replace=options.overwrite)
            written.append("replay.html")
        if comparison and options.save_video:
            video = video_options_of(first_of(comparison), **changes)
            name = f"comparison.{video.video_format}"
            scenes = islice(scenes_of(comparison), 0, None, options.video_every)
            save_tiled_video(folder / name, scenes, video, replace=options.overwrite)
            written.append(name)
        for episode in episodes[:: options.video_every] if options.save_video else ():
            video = video_options_of(episode, **changes)
            name = episode_file(episode.number, f".{video.video_format}")
            save_video(folder / name, data_of(episode), video, replace=options.overwrite)
            written.append(name)
    finally:
        if folder.absolute() in (path.absolute(), path.absolute().parent):
            # The folder may have no run.json, or a run may still be writing to it.
            with suppress(UserError), locked(folder):
                add_files(folder, written, files_implied_by)
    return folder if options.save_video else folder / "replay.html"


def metrics_from_table(table: Path, **keywords: Any) -> tuple[list[Summary], Path]:
    """Write the social metrics of a per-step reward table. Return their summaries and file.

    Args:
        table: Our rewards.csv, or the older headerless table.
        **keywords: The options in `SaveOptions`.
    """
    options, episodes = SaveOptions(**keywords), read_reward_table(table.expanduser())
    folder, marks = make_folder(options.save_dir or NewFolderIn()), any(e.is_cut for e in episodes)
    header = (*METRICS_HEADER, CUT_SHORT) if marks else METRICS_HEADER
    rows = ([*metrics_row(each), each.is_cut][: len(header)] for each in episodes)
    path = folder / _METRICS
    if path.exists() and path.samefile(table.expanduser()):
        raise UserError(f"{path} is the input, and would be replaced. Choose another --save-dir.")
    if (run := run_in(folder)) and run["command"] != "metrics":
        _add_metrics(folder, header, rows, options.overwrite)
    else:
        description = {"command": "metrics", "table": str(table)}
        claim = Claim(description, _METRICS.__eq__, files_implied_by, options.overwrite)
        with open_save_dir(folder, claim) as saved:
            write_table(saved.path / _METRICS, header, rows)
    written = read_table(path)
    earned = [(each.episode, agent.reward) for each in episodes for agent in each.agents]
    returns = pd.DataFrame(earned, columns=["episode", "return"])
    kept, returns = counted(written, returns)
    left_out = left_out_summary(written, kept)
    found = (episodes_summary(written), left_out, metrics_summary(kept, returns, {}))
    return [each for each in found if each], path


def _add_metrics(
    folder: Path, header: Sequence[str], rows: Iterable[list[Any]], overwrite: bool
) -> None:
    """Add social_metrics.csv to the folder of another command, without taking the folder over."""
    with locked(folder):
        refuse_to_overwrite_unknown_files(folder, _METRICS.__eq__, files_implied_by)
        if (folder / _METRICS).exists() and not overwrite:
            raise UserError(
                f"{folder / _METRICS} exists already. Pass --overwrite to replace that one file, "
                "or choose another --save-dir."
            )
        write_table(folder / _METRICS, header, rows)
        add_files(folder, [_METRICS], files_implied_by)
