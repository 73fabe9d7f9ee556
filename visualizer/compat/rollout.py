"""A rollout with some of the older options."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.result import Result
from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.analysis import RolloutAnalysis
from visualizer.analyses.rollout.result import RolloutResult
from visualizer.analyses.running import run_analysis
from visualizer.analyses.shapley import ShapleyOptions
from visualizer.analyses.shapley.analysis import ShapleyAnalysis
from visualizer.analyses.shapley.result import ShapleyResult
from visualizer.api.run import Run, play
from visualizer.compat.files import HeaderlessRewards, NamedVideos, RolloutFile, reserve
from visualizer.compat.options import OlderOptions
from visualizer.errors import listed
from visualizer.loading.plan import Condition
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import NewFolderIn
from visualizer.stats.shapley import Pairs, independent_pairs, over_seeds
from visualizer.storage.output import Estimates, Output
from visualizer.storage.tables import write_table


def older_rollout(run: Run, older: OlderOptions, keywords: Mapping[str, Any]) -> Result:
    """Run what `keywords` ask of `Run.rollout`, with the older files on top."""
    options = RolloutOptions(**keywords)
    return play(run, lambda loaded: _play(loaded, older, options))


def _play(loaded: LoadedRun, older: OlderOptions, options: RolloutOptions) -> Result:
    table = None
    options = replace(options, render=options.render and not older.no_render)
    if older.exp_name is not None:
        place = options.save_dir or NewFolderIn()
        parent = place.parent if isinstance(place, NewFolderIn) else Path(place)
        options = replace(options, save_dir=parent / older.exp_name)
        if options.social_metrics or older.shapley_m:
            table = reserve(parent / f"{older.exp_name}.csv", options)
    if older.shapley_m:
        return _sample_pairs(loaded, older, options, table)
    extra: list[Output] = [HeaderlessRewards(options, table)] if table else []
    if older.video_dir or older.video_filename:
        options = replace(options, save_video=True)
        extra.append(NamedVideos(options, older))
    if older.out:
        extra.append(RolloutFile(options, older, older.out, loaded.env_spec().is_single_agent))
    return RolloutResult(*run_analysis(RolloutAnalysis(loaded, options), extra))


def _sample_pairs(
    loaded: LoadedRun, older: OlderOptions, options: RolloutOptions, table: Path | None
) -> ShapleyResult:
    shared = ShapleyOptions.among(vars(options) | {"episodes": older.shapley_m})
    del shared["metric"]  # The metric of a rollout does not apply here.
    used = {*shared, "without", "agents_active"}
    unused = [
        each.flag
        for each in options.declared()
        if each.name not in used and getattr(options, each.name) != each.checked(each.default)
    ]
    unused += ["--video-dir"] * bool(older.video_dir) + ["--video-filename"] * bool(
        older.video_filename
    )
    if unused:
        warnings.warn(
            f"--shapley-M plays coalitions, so {listed(unused)} has no effect. "
            "Run a rollout for that.",
            stacklevel=2,
        )
    episodes = replace(options, episodes=older.shapley_m)
    pairs = ShapleyOptions(**shared, index=older.index)
    analysis = PairsAnalysis(loaded, pairs, RolloutAnalysis(loaded, episodes).absent)
    return ShapleyResult(*run_analysis(analysis, [PairsTable(pairs, table)] if table else []))


class PairsAnalysis(ShapleyAnalysis):
    """Estimates contributions from independent pairs, each on a seed of its own."""

    @override
    def info(self) -> dict[str, Any]:
        info = super().info()
        info["settings"]["pairs"] = len(self.episodes)
        return info

    @cached_property
    @override
    def conditions(self) -> list[Condition]:
        return [self.coalition(members, range(k, k + 1)) for members, k in self._needed]

    @override
    def reduce(self, measured: list[list[Any]]) -> Estimates:
        values = self.values([[each["value"] for each in own] for own in measured])
        known = dict(zip(self._needed, np.nan_to_num(values).ravel().tolist(), strict=True))
        outcomes = np.array(  # [episodes, players, 2]
            [
                [[known[each, k] for each in pair] for pair in pairs]
                for k, pairs in enumerate(self._draws)
            ]
        )
        gains = (outcomes[..., 0] - outcomes[..., 1]).T
        estimates = self.tables(values.tolist(), over_seeds(gains), exact=False)
        rows = [
            [agent, k + 1, self.stand_in.label, *outcomes[k, i].tolist()]
            for i, agent in enumerate(self.players)
            for k in self.episodes
        ]
        return Estimates({**estimates.rows, "pairs": rows}, estimates.info)

    @cached_property
    def _draws(self) -> list[Pairs]:
        options = self.options
        return list(
            independent_pairs(len(self.players), options.index, len(self.episodes), options.seed)
        )

    @cached_property
    def _needed(self) -> list[tuple[int, int]]:
        """The pairs of coalition and episode that must be played, each listed once."""
        needed = (
            (each, k) for k, pairs in enumerate(self._draws) for pair in pairs for each in pair
        )
        return list(dict.fromkeys(needed))


class PairsTable(Output):
    """Writes rows of agent, pair number, stand-in, value with and value without."""

    def __init__(self, options: ShapleyOptions, path: Path) -> None:
        super().__init__(options)
        self._path = path

    @override
    def add_estimates(self, estimates: Estimates) -> None:
        if "pairs" in estimates.rows:
            write_table(self._path, None, estimates.rows["pairs"])
