"""Find the trials that a command is given, for an analysis that loads each checkpoint in turn."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from visualizer.errors import UserError, listed
from visualizer.loading.entrants import EntrantFinder
from visualizer.loading.load import load_checkpoint, plays_by_itself
from visualizer.loading.run import LoadedRun
from visualizer.options.loading import LoadOptions
from visualizer.options.references import Reference
from visualizer.rllib.checkpoints.locate import ResultDir, find_trials
from visualizer.rllib.checkpoints.read import iteration_of, read_checkpoint
from visualizer.rllib.checkpoints.select import matching_trials, select, selected_trials


class Trial(NamedTuple):
    """A trial to sweep."""

    name: str
    result: ResultDir
    like: LoadedRun  # Its checkpoints are loaded as this run was.
    chosen: Sequence[int | str] = ()  # the checkpoints that its references name, if they name any

    def numbers(self, wanted: Collection[int | str]) -> list[int]:
        """Return the numbers of its chosen checkpoints, or else of those in `wanted`."""
        return _numbers(self.result, self.chosen or wanted, self.like.options.metric)


def trial_of(run: LoadedRun) -> Trial:
    """Return the trial that a loaded run belongs to."""
    if run.trial is None:
        raise UserError(f"A sweep needs the checkpoints of a run, and '{run.label}' has none.")
    return Trial(run.trial.name or run.trial.path.name, run.trial, run)


def load_trials(
    given: Sequence[str | LoadedRun],
    options: LoadOptions,
    finder: EntrantFinder,
    numbers: Collection[int | str],
) -> list[Trial]:
    """Return the trials that paths and loaded runs stand for, under names that differ.

    The first checkpoint among `numbers`, or else the last, is loaded as the model for the others.
    """
    if odd := [each for each in given if plays_by_itself(each)]:
        raise UserError(
            f"A sweep needs the checkpoints of a run, and {odd[0]!r} has none. To compare it with "
            "the run, use `evaluate` or `crossplay`."
        )
    paths = [each for each in given if isinstance(each, str)]
    chosen: dict[str, list[str]] = defaultdict(list)  # by RESULT
    for reference in map(_parsed, paths):
        chosen[reference.result].append(reference.checkpoint)
    found = [
        (os.path.join(path, trial.name).rstrip("/"), trial, own)  # noqa: PTH118  It keeps a URI whole.
        for path, own in chosen.items()
        for trial in selected_trials(find_trials(path), options)
    ]
    trials = []
    if len(paths) < len(given):
        options.refuse_for_loaded("One of the runs")
    if len(found) == 1:
        matching_trials([found[0][1]], options.trial)  # This refuses a --trial that does not match.
    if found:
        first = found[0][1]
        own = _numbers(first, _named(found[0][2]) or numbers, options.metric)
        wanted = [each for each in first.checkpoints if each.number in own]
        checkpoint = read_checkpoint((wanted or first.checkpoints[-1:])[0])
        like = load_checkpoint(first, checkpoint, replace(options, metric=None), finder)
        like = replace(like, options=replace(like.options, metric=options.metric))
        is_one = len(chosen) == 1 and len(paths) == len(given)
        trials = [
            Trial((trial.name if is_one else name) or trial.path.name, trial, like, _named(own))
            for name, trial, own in found
        ]
    trials += [trial_of(each) for each in given if isinstance(each, LoadedRun)]
    places = [each.result.path for each in trials]
    if not trials or len(set(places)) < len(places) or len(set(paths)) < len(paths):
        raise UserError(
            f"A sweep takes one trial or more, each once. It was given: {listed(places)}."
        )
    if len({each.name for each in trials}) < len(trials):
        return [each._replace(name=str(each.result.path)) for each in trials]
    return trials


def _parsed(text: str) -> Reference:
    if (reference := Reference.parse(text)).policy or not reference.result:
        raise UserError(
            f"A sweep plays whole checkpoints, so it cannot take {text}. Write RESULT or "
            "RESULT@CHECKPOINT, or compare single policies with `evaluate`."
        )
    return reference


def _named(checkpoints: Sequence[str]) -> Sequence[str]:
    """Return the checkpoints that the references to one run name, or nothing if one means all."""
    return () if {"", "all"} & set(checkpoints) else checkpoints


def _numbers(result: ResultDir, wanted: Collection[int | str], metric: Any) -> list[int]:
    def number(name: int | str) -> int:
        if str(name).isdecimal():
            return int(name)
        location = select([result], LoadOptions(checkpoint=name, metric=metric))[1]
        return (iteration_of(location) or 0) if location.number is None else location.number

    return sorted(set(map(number, wanted)))
