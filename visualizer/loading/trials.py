"""Find the trials that a command is given, for an analysis that loads each checkpoint in turn."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from visualizer.errors import UserError, listed
from visualizer.loading.entrants import EntrantFinder
from visualizer.loading.load import load_checkpoint, plays_by_itself
from visualizer.loading.run import LoadedRun
from visualizer.options.loading import LoadOptions
from visualizer.options.references import Reference
from visualizer.rllib.checkpoints.locate import CheckpointPath, Trial, find_trials
from visualizer.rllib.checkpoints.read import iteration_of, read_checkpoint
from visualizer.rllib.checkpoints.select import matching_trials, select, selected_trials


def for_sweep(run: LoadedRun) -> LoadedRun:
    """Return a loaded run whose trial has a name, or refuse one that has no trial."""
    if run.trial is None:
        raise UserError(f"A sweep needs the checkpoints of a run, and '{run.label}' has none.")
    return replace(run, trial=replace(run.trial, name=run.trial.name or run.trial.path.name))


def load_trials(
    given: Sequence[str | LoadedRun],
    options: LoadOptions,
    finder: EntrantFinder,
    numbers: Collection[int | str],
) -> list[LoadedRun]:
    """Return a run for each trial that paths and loaded runs stand for, under names that differ.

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
    runs = []
    for loaded in (each for each in given if isinstance(each, LoadedRun)):
        options.refuse_for_loaded("One of the runs", loaded.options)
    if len(found) == 1:
        matching_trials([found[0][1]], options.trial)  # This refuses a --trial that does not match.
    if found:
        first = found[0][1]
        own = checkpoint_numbers(first, _named(found[0][2]) or numbers, options.metric)
        wanted = [each for each in first.checkpoints if each.number in own]
        checkpoint = read_checkpoint((wanted or first.checkpoints[-1:])[0])
        like = load_checkpoint(first, checkpoint, replace(options, metric=None), finder)
        like = replace(like, options=replace(like.options, metric=options.metric))
        is_one = len(chosen) == 1 and len(paths) == len(given)
        for name, trial, references in found:
            named = replace(trial, name=trial.name if is_one else name, chosen=_named(references))
            runs.append(replace(like, trial=named))
    runs = [for_sweep(each) for each in [*runs, *given] if isinstance(each, LoadedRun)]
    trials = [each.trial for each in runs if each.trial]
    places = [each.path for each in trials]
    if not trials or len(set(places)) < len(places) or len(set(paths)) < len(paths):
        raise UserError(
            f"A sweep takes one trial or more, each once. It was given: {listed(places)}."
        )
    if len({each.name for each in trials}) < len(trials):
        pairs = zip(runs, trials, strict=True)
        return [replace(run, trial=replace(each, name=str(each.path))) for run, each in pairs]
    return runs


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


def checkpoint_numbers(result: Trial, wanted: Collection[int | str], metric: Any) -> list[int]:
    """Return the numbers of a trial's checkpoints, given as numbers, `last` or `best`."""

    def number(name: int | str) -> int:
        if str(name).isdecimal():
            return int(name)
        location = select([result], LoadOptions(checkpoint=name, metric=metric))[1]
        return (iteration_of(location) or 0) if location.number is None else location.number

    return sorted(set(map(number, wanted)))


def digest_at(location: CheckpointPath) -> str | None:
    """Return the hash of a checkpoint, or None if it is gone or only partly there."""
    try:
        return read_checkpoint(location).digest
    except (UserError, OSError):
        return None
