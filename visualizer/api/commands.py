"""Run any analysis of the registry on what the user names. The command line goes through this."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from visualizer.analyses.analysis import Analysis
from visualizer.analyses.command import Command
from visualizer.analyses.result import Result, result_class
from visualizer.analyses.running import run_analysis
from visualizer.api.run import Run, as_trial, contenders_of, load_options, path_of, playing
from visualizer.errors import UserError, listed
from visualizer.loading.entrants import Entrants, GivenRun, load_entrants
from visualizer.loading.guests import Guests
from visualizer.loading.load import load_checkpoint
from visualizer.loading.trials import Trial
from visualizer.options.loading import LoadOptions, can_rank_checkpoints
from visualizer.options.references import STAND_INS
from visualizer.rllib.checkpoints.locate import find_trials
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.checkpoints.select import matching_trials, selected_trials
from visualizer.system.interrupts import public


@public
def run_command(command: Command, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Result:
    """Load the operands as the command takes them, play the analysis, and return its result.

    A command that takes one run gets that `Run` as its operand, and no keywords of loading.
    """
    options = command.options(**command.options.among(keywords))
    loading = LoadOptions.among(keywords)
    if not can_rank_checkpoints(loading.get("metric")):
        del loading["metric"]
    with chdir(Path.cwd()):  # The user's code may change the directory as it is loaded.
        subject: object
        if command.takes == "entrants":
            subject = _entrants(operands, *load_options(loading))
        elif command.takes == "trials":
            subject = _trials(operands, getattr(options, "checkpoints", ()), *load_options(loading))
        with _in_directory_of(operands) as run:
            analysis: Any = command.subclasses("analysis", Analysis)[0]  # type: ignore[type-abstract]
            subject = run if command.takes == "run" else subject
            return result_class(command.name)(*run_analysis(analysis(subject, options)))


def _in_directory_of(given: Sequence[Any]) -> AbstractContextManager[object]:
    """The env is the first run's, and may have changed the directory when that was loaded."""
    first = next((each for each in given if each not in STAND_INS), None)
    return playing(first) if isinstance(first, Run) else nullcontext()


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
    given: Sequence[Any], numbers: Collection[int], loading: LoadOptions, guests: Guests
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
        wanted = [each for each in first.checkpoints if each.number in numbers]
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
