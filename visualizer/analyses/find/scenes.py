"""What a search has found, as the scenes of the player and the clips of a reel."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from visualizer.analyses.command_lines import explaining
from visualizer.episodes.data import Bookmark, Clip, EpisodeData
from visualizer.episodes.recording import read_recording
from visualizer.options.references import without_folders
from visualizer.storage.output import episode_file

_LEAD, _AFTER, _LONGEST_CLIP, _MOST_CLIPS, _MOST_IN_AN_EPISODE = 3, 3, 30, 100, 50


def scenes_of(
    folder: Path, found: pd.DataFrame, info: Mapping[str, Any]
) -> list[list[EpisodeData]]:
    """Return a scene for each episode that is shown. The first may have a similar one beside it."""
    paths = {k: folder / episode_file(k, ".npz") for k in [*info["shown"], info["similar"] or 0]}
    scenes = []
    for number in (each for each in info["shown"] if paths[each].exists()):
        episode = read_recording(paths[number])
        rows = found[found["episode"] == number].head(_MOST_IN_AN_EPISODE)
        scenes.append(
            [replace(episode, bookmarks=[_bookmark(row, info) for row in rows.itertuples()])]
        )
    if scenes and info["similar"] is not None and paths[info["similar"]].exists():
        first, other = scenes[0][0], read_recording(paths[info["similar"]])
        labels = (
            f"typical of those found: seed {first.totals.seed}",
            f"similar, and not found: seed {other.totals.seed}",
        )
        pair = zip((first, other), labels, strict=True)
        scenes[0] = [replace(each, label=text, shared_label=first.label) for each, text in pair]
    return scenes


def _bookmark(row: Any, info: Mapping[str, Any]) -> Bookmark:
    if pd.isna(row.step):
        return Bookmark(f"seed {row.seed}")
    step, length = int(row.step), int(row.length)
    text = f"seed {row.seed} · {row.agent} · step {step}" + (
        f", for {length} steps" if length > 1 else ""
    )
    stop = step + min(length, _LONGEST_CLIP) + _AFTER
    # The command goes into the player, which is made for sharing.
    command = without_folders(explaining(info, row.seed, row.agent, step))
    return Bookmark(text, row.agent, max(step - _LEAD, 0), stop, command)


def clips_of(scenes: Sequence[Sequence[EpisodeData]]) -> list[Clip]:
    """Return a clip for each bookmark, and one for an episode that stands beside the first."""

    def clips() -> Iterator[Clip]:
        for scene in scenes:
            for episode in scene:
                marks = [Bookmark(episode.label)] if len(scene) > 1 else episode.bookmarks
                yield from (Clip(episode, each) for each in marks)

    return list(clips())[:_MOST_CLIPS]
