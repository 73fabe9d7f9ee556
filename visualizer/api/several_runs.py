"""The analyses that take several runs."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from visualizer.analyses.crossplay.analysis import CrossplayAnalysis
from visualizer.analyses.crossplay.options import CrossplayOptions
from visualizer.analyses.crossplay.result import CrossplayResult
from visualizer.analyses.schelling.analysis import SchellingAnalysis
from visualizer.analyses.schelling.options import SchellingOptions
from visualizer.analyses.schelling.result import SchellingResult
from visualizer.analyses.sweep.analysis import SweepAnalysis, Trial
from visualizer.analyses.sweep.options import SweepOptions
from visualizer.analyses.sweep.result import SweepResult
from visualizer.api.keywords import takes
from visualizer.api.run import Run, analyse, as_trial, contenders_of, load_options, path_of, playing
from visualizer.errors import UserError, listed
from visualizer.loading.entrants import Entrants, GivenRun, load_entrants
from visualizer.loading.guests import Guests
from visualizer.loading.load import load_checkpoint
from visualizer.options.declaration import declared_in
from visualizer.options.loading import LoadOptions, can_rank_checkpoints
from visualizer.options.playing import NOT_FOR_ENTRANTS, AnalysisOptions
from visualizer.options.references import STAND_INS
from visualizer.rllib.checkpoints.locate import find_trials
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.checkpoints.select import matching_trials, selected_trials


@takes(LoadOptions, CrossplayOptions, without=NOT_FOR_ENTRANTS)
def crossplay(  # noqa: D417
    entrants: Sequence[Any], episodes: int | None = None, seed: int = 0, **keywords: Any
) -> CrossplayResult:
    """Play every entrant against every other on the same seeds, and rate them.

    Args:
        entrants: Each a `Run`, a reference such as "result_dir@120::main", "random" or "idle".
            "@all" stands for each checkpoint, "::*" for each policy, and an experiment for each
            trial. The env is the first run's.
    """
    options = CrossplayOptions(episodes=episodes, seed=seed, **CrossplayOptions.among(keywords))
    with chdir(Path.cwd()):
        given = _as_list(entrants)
        loaded = _entrants(given, *_loading(options, keywords, NOT_FOR_ENTRANTS))
        with _in_directory_of(given):
            return CrossplayResult(*analyse(CrossplayAnalysis(loaded, options)))


@takes(LoadOptions, SchellingOptions, without=[*NOT_FOR_ENTRANTS, "metric"])
def schelling(  # noqa: D417
    cooperators: Any, defectors: Any, episodes: int | None = None, seed: int = 0, **keywords: Any
) -> SchellingResult:
    """Measure what cooperating and defecting pay, by how many of the others cooperate.

    Args:
        cooperators: A `Run`, a reference such as "result_dir@120::main", "random" or "idle".
        defectors: The same. The env is the first run's.
    """
    options = SchellingOptions(episodes=episodes, seed=seed, **SchellingOptions.among(keywords))
    with chdir(Path.cwd()):
        loading = _loading(options, keywords, [*NOT_FOR_ENTRANTS, "metric"])
        loaded = _entrants([cooperators, defectors], *loading)
        with _in_directory_of([cooperators, defectors]):
            return SchellingResult(*analyse(SchellingAnalysis(loaded, options)))


@takes(LoadOptions, SweepOptions, without=["checkpoint", "video_every"])
def sweep(results: Any, episodes: int | None = None, seed: int = 0, **keywords: Any) -> SweepResult:  # noqa: D417
    """Measure the checkpoints of several trials, with intervals over their training seeds.

    Args:
        results: An experiment's path or ResultGrid, or a list of paths and `Run`s.
    """
    options = SweepOptions(episodes=episodes, seed=seed, **SweepOptions.among(keywords))
    with chdir(Path.cwd()):
        trials = _trials(
            _as_list(results), options, *_loading(options, keywords, ["checkpoint", "video_every"])
        )
        with _in_directory_of(_as_list(results)):
            return SweepResult(*analyse(SweepAnalysis(trials, options)))


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _in_directory_of(given: Sequence[Any]) -> AbstractContextManager[object]:
    """The env is the first run's, and may have changed the directory when that was loaded."""
    first = next((each for each in given if each not in STAND_INS), None)
    return playing(first) if isinstance(first, Run) else nullcontext()


def _loading(
    options: AnalysisOptions, keywords: Mapping[str, Any], without: Collection[str]
) -> tuple[LoadOptions, Guests]:
    known = declared_in([LoadOptions, type(options)], without)
    if unknown := [name for name in keywords if name not in known]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    loading = LoadOptions.among(keywords)
    if not can_rank_checkpoints(loading.get("metric")):
        del loading["metric"]
    return load_options(loading)


def _entrants(given: Sequence[Any], options: LoadOptions, guests: Guests) -> Entrants:
    entrants, contenders = list[str | GivenRun](), contenders_of(given)
    for each in given:
        if isinstance(each, Run):
            with playing(each) as loaded:
                entrants.append(GivenRun(loaded, contenders[each]))
        else:
            entrants.append(os.fspath(each) if isinstance(each, str | Path) else _stored(each))
    return load_entrants(entrants, options, guests)


def _stored(result: Any) -> str:
    """The path of Tune's Result or ResultGrid."""
    path, temporary = path_of(result)
    if path is None or temporary:
        raise UserError(f"Cannot compare a {type(result).__name__}. Pass it to load() first.")
    return path


def _trials(
    given: Sequence[Any], options: SweepOptions, loading: LoadOptions, guests: Guests
) -> list[Trial]:
    paths = [each for each in given if not isinstance(each, Run)]
    found = [
        (os.path.join(each if isinstance(each, str | Path) else "", trial.name).rstrip("/"), trial)  # noqa: PTH118
        for each in paths
        for trial in selected_trials(find_trials(_stored(each)), loading)
    ]
    trials = []
    if len(paths) < len(given):
        loading.refuse_for_loaded("One of the runs")
    if len(found) == 1:
        matching_trials([found[0][1]], loading.trial)  # It refuses a --trial that misses.
    if found:
        first = found[0][1]
        wanted = [each for each in first.checkpoints if each.number in options.checkpoints]
        checkpoint = read_checkpoint((wanted or first.checkpoints[-1:])[0])
        like = load_checkpoint(first, checkpoint, replace(loading, metric=None), guests)
        is_one = len(given) == 1
        trials = [
            Trial((trial.name if is_one else name) or trial.path.name, trial, like)
            for name, trial in found
        ]
    trials += [as_trial(each) for each in given if isinstance(each, Run)]
    places = [each.result.path for each in trials]
    if not trials or len(set(places)) < len(places):
        raise UserError(f"A sweep takes one trial or more, each once. These are: {listed(places)}.")
    if len({each.name for each in trials}) < len(trials):
        return [each._replace(name=str(each.result.path)) for each in trials]
    return trials
