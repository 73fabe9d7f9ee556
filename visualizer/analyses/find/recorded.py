"""Search the recordings of a save directory. This needs no Ray, torch or env."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from visualizer.analyses.find import COMMAND, FindOptions
from visualizer.analyses.find.files import Steps, Totals
from visualizer.analyses.find.result import FindResult
from visualizer.analyses.find.search import Search, first_infos, shown_in
from visualizer.analyses.rollout.episode import data_of
from visualizer.analyses.rollout.result import RolloutResult, rollout_in
from visualizer.analyses.running import files_implied_by, outputs_for
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.totals import with_info_totals
from visualizer.errors import Flag, UserError, listed
from visualizer.options.playing import NewFolderIn
from visualizer.storage.output import OutputSet
from visualizer.storage.save_dir import Claim, open_save_dir
from visualizer.storage.tables import CUT_SHORT

# What does not concern play, and so applies to episodes that have been played already.
_APPLIES = (
    *("where", "when", "metric", "kpis", "html", "frames", "save_dir", "overwrite", "plot_format"),
    *("save_video", "video_format", "video_length", "fps", "scale", "style", "progress"),
)
_TAKEN_OVER = ("checkpoint", "env", "env_variant", "mode", "mapping", "colors", "inexact", "fps")


def perform_on_recordings(
    source: Path, keywords: dict[str, Any], typed: Sequence[str]
) -> FindResult:
    """Search a rollout's recordings. `typed` are the options that the user gave to this command."""
    if unused := [Flag(name).name for name in typed if name not in _APPLIES]:
        raise UserError(
            f"{source} holds episodes that are played already, so {listed(unused)} cannot apply. "
            "Drop that, or give the run itself."
        )
    options = FindOptions(**{k: v for k, v in keywords.items() if k in _APPLIES})
    search, run, rollout = Search(options), rollout_in(source), RolloutResult(source.absolute())
    place = options.save_dir or NewFolderIn()
    if isinstance(place, Path) and place.resolve() == source.resolve():
        raise UserError(
            f"The search would replace tables of {source}. Choose another {Flag('save_dir')}."
        )
    episodes = [data_of(each) for each in rollout.episodes]
    if run.get("complete") and CUT_SHORT in rollout.metrics:
        cut = set(rollout.metrics.loc[rollout.metrics[CUT_SHORT], "episode"])
        episodes = [each for each in episodes if each.totals.episode not in cut] or episodes
    options = replace(
        options.at_frame_rate(run.get("fps")), episodes=episodes[-1].totals.episode + 1
    )
    info = {"command": "find", "colors": {}, **{key: run[key] for key in _TAKEN_OVER if key in run}}
    info |= {"seeds": [each.totals.seed for each in episodes], "is_picked": "picked" in run}
    info["settings"] = run.get("settings", {}) | search.settings() | {"recordings": source.name}
    outputs = outputs_for(COMMAND, options)
    everything = OutputSet(outputs)
    claim = Claim(info, everything.writes, files_implied_by, options.overwrite)
    with open_save_dir(place, claim) as folder, everything.writing(folder, 0):
        for each in episodes:
            everything.among(tables=True, pictures=False).add_episodes([with_info_totals(each)])
        (totals,) = (each for each in outputs if isinstance(each, Totals))
        (steps,) = (each for each in outputs if isinstance(each, Steps))
        resets = [first_infos(each.totals) for each in episodes]
        found = search.in_tables(totals.table(), steps, resets)
        folder.info |= found.info
        everything.add_estimates(found)
        shown: list[EpisodeData] = [e for e in episodes if e.totals.episode in shown_in(found.info)]
        everything.among(tables=False, pictures=True).add_episodes(shown)
    return FindResult(folder.path.absolute())
