"""New files from those that an earlier run wrote. This needs no Ray, torch or env."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from visualizer.api.episodes import data_of, video_options_of
from visualizer.api.results import episodes_of
from visualizer.config import NewFolderIn, ReplayOptions, SaveOptions, VideoOptions
from visualizer.errors import UserError
from visualizer.outputs.player import save_page
from visualizer.outputs.reward_table import read_reward_table
from visualizer.outputs.save_dir import make_folder, open_save_dir
from visualizer.outputs.summary import Summary, episodes_summary, metrics_summary
from visualizer.outputs.tables import read_table, write_table
from visualizer.outputs.video import save_video
from visualizer.outputs.writers.episode_tables import METRICS_HEADER, metrics_row


def replay(path: Path, other: Path | None = None, **keywords: Any) -> Path:
    """Write the player or the videos of recorded episodes. Return the player, or the folder.

    Args:
        path: A save directory with recordings, or one recording.
        other: Another, to show beside it.
        **keywords: Those of `ReplayOptions`. Video options that are left out are the rollout's.
    """
    options = ReplayOptions(**keywords)
    if other and options.save_video:
        raise UserError("Side by side is for the player only. Drop --save-video, or give one path.")
    path, sides = path.expanduser(), [episodes_of(each) for each in (path, other) if each]
    folder = make_folder(options.save_dir or (NewFolderIn() if other or path.is_file() else path))
    if options.html or not options.save_video:
        scenes = (list(map(data_of, scene)) for scene in zip(*sides, strict=False))
        save_page(folder / "replay.html", scenes, replace=options.overwrite)
    for episode in sides[0][:: options.video_every] if options.save_video else ():
        video = replace(video_options_of(episode), **VideoOptions.among(keywords))
        file = folder / f"episode_{episode.number:03}.mp4"
        save_video(file, data_of(episode), video, replace=options.overwrite)
    return folder if options.save_video else folder / "replay.html"


def metrics_from_table(table: Path, **keywords: Any) -> tuple[list[Summary], Path]:
    """Write the social metrics of a per-step reward table. Return their summaries and file.

    Args:
        table: Our rewards.csv, or the older headerless table.
        **keywords: Those of `SaveOptions`.
    """
    options, episodes = SaveOptions(**keywords), read_reward_table(table.expanduser())
    info = {"command": "metrics", "table": str(table)}
    with open_save_dir(options.save_dir or NewFolderIn(), info, options.overwrite) as folder:
        path = folder.path / "social_metrics.csv"
        write_table(path, METRICS_HEADER, map(metrics_row, episodes))
    written = read_table(path)
    return [episodes_summary(written), metrics_summary(written, {})], path
