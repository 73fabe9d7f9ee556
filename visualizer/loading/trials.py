"""Find the trials that a command is given, for an analysis that loads each checkpoint in turn."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from visualizer.errors import UserError, listed
from visualizer.loading.entrants import EntrantFinder
from visualizer.loading.load import load_checkpoint, plays_by_itself
from visualizer.loading.run import LoadedRun
from visualizer.options.loading import LoadOptions
from visualizer.rllib.checkpoints.locate import ResultDir, find_trials
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.checkpoints.select import matching_trials, selected_trials


class Trial(NamedTuple):
    """A trial to sweep."""

    name: str
    result: ResultDir
    like: LoadedRun  # Its checkpoints are loaded as this run was.


def trial_of(run: LoadedRun) -> Trial:
    """Return the trial that a loaded run belongs to."""
    if run.trial is None:
        raise UserError(f"A sweep needs the checkpoints of a run, and '{run.label}' has none.")
    return Trial(run.trial.name or run.trial.path.name, run.trial, run)


def load_trials(
    given: Sequence[str | LoadedRun],
    options: LoadOptions,
    finder: EntrantFinder,
    numbers: Collection[int],
) -> list[Trial]:
    """Return the trials that paths and loaded runs stand for, under names that differ.

    The first checkpoint among `numbers`, or else the last, is loaded as the model for the others.
    """
    if odd := [each for each in given if plays_by_itself(each)]:
        raise UserError(
            f"A sweep needs the checkpoints of a run, and {odd[0]!r} has none. Play it with a "
            "rollout, or against the run with `crossplay`."
        )
    paths = [each for each in given if isinstance(each, str)]
    found = [
        (os.path.join(path, trial.name).rstrip("/"), trial)  # noqa: PTH118  It keeps a URI whole.
        for path in paths
        for trial in selected_trials(find_trials(path), options)
    ]
    trials = []
    if len(paths) < len(given):
        options.refuse_for_loaded("One of the runs")
    if len(found) == 1:
        matching_trials([found[0][1]], options.trial)  # This refuses a --trial that does not match.
    if found:
        first = found[0][1]
        wanted = [each for each in first.checkpoints if each.number in numbers]
        checkpoint = read_checkpoint((wanted or first.checkpoints[-1:])[0])
        like = load_checkpoint(first, checkpoint, replace(options, metric=None), finder)
        is_one = len(given) == 1
        trials = [
            Trial((trial.name if is_one else name) or trial.path.name, trial, like)
            for name, trial in found
        ]
    trials += [trial_of(each) for each in given if isinstance(each, LoadedRun)]
    places = [each.result.path for each in trials]
    if not trials or len(set(places)) < len(places):
        raise UserError(
            f"A sweep takes one trial or more, each once. It was given: {listed(places)}."
        )
    if len({each.name for each in trials}) < len(trials):
        return [each._replace(name=str(each.result.path)) for each in trials]
    return trials
