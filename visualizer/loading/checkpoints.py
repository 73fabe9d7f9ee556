"""Find the checkpoints and policies that a reference stands for."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from visualizer.errors import UserError, listed
from visualizer.options.loading import LoadOptions
from visualizer.options.references import Reference
from visualizer.rllib.checkpoints.locate import CheckpointPath, Trial, find_result, find_trials
from visualizer.rllib.checkpoints.read import Checkpoint, read_checkpoint
from visualizer.rllib.checkpoints.select import select, selected_trials


class FoundCheckpoint(NamedTuple):
    """One checkpoint, and perhaps one of its policies."""

    # as the user gave it, but with RESULT filled in, and with `all` or a glob resolved
    reference: Reference
    trial: Trial
    checkpoint: Checkpoint

    @property
    def prefix(self) -> str:
        """What the tables put before the ids of its policies."""
        number = self.checkpoint.location.number
        return f"{Reference(self.reference.result, '' if number is None else str(number))}::"


def in_its_trial(trial: Trial, checkpoint: Checkpoint) -> FoundCheckpoint:
    """Return a loaded checkpoint together with its whole trial, named after the trial's folder."""
    location = checkpoint.location
    if location.trial and location.trial != trial.path and not location.mirror:
        siblings = find_result(location.trial)  # The user gave the path of a single checkpoint.
        trial = siblings if location in siblings.checkpoints else trial
    return FoundCheckpoint(Reference(trial.path.name), trial, checkpoint)


def find_checkpoints(
    text: str, run: FoundCheckpoint | None, options: LoadOptions | None = None
) -> list[FoundCheckpoint]:
    """Return every checkpoint and policy that a reference stands for.

    Args:
        text: The reference.
        run: The checkpoint that a reference with no RESULT starts from.
        options: Their `trial` chooses among the trials of an experiment, and their `metric` says
            which checkpoint is the best.
    """
    wanted, options = Reference.parse(text), options or LoadOptions()
    return [
        each._replace(reference=each.reference._replace(policy=policy))
        for each in _checkpoints(wanted, run, options)
        for policy in _policies(wanted, each.checkpoint)
    ]


def _checkpoints(
    wanted: Reference, run: FoundCheckpoint | None, options: LoadOptions
) -> Iterator[FoundCheckpoint]:
    if wanted.result:
        trials = selected_trials(find_trials(wanted.result), options)
        named = [(os.path.join(wanted.result, each.name).rstrip("/"), each) for each in trials]  # noqa: PTH118
    elif run is None:
        raise UserError(f"'{wanted}' needs a result directory in front, as in my_run{wanted}.")
    elif not wanted.checkpoint:
        yield run
        return
    else:
        named = [(run.reference.result, run.trial)]
    for result, trial in named:
        for number, location in _locations(trial, wanted.checkpoint, options):
            yield FoundCheckpoint(Reference(result, number), trial, read_checkpoint(location))


def _locations(trial: Trial, wanted: str, options: LoadOptions) -> list[tuple[str, CheckpointPath]]:
    if wanted == "all":
        return [
            ("" if each.number is None else str(each.number), each) for each in trial.checkpoints
        ]
    return [
        (
            wanted,
            select([trial], LoadOptions(checkpoint=wanted or "last", metric=options.metric))[1],
        )
    ]


def _policies(wanted: Reference, checkpoint: Checkpoint) -> list[str]:
    names = list(checkpoint.policies)
    if not wanted.policy or wanted.policy in names:
        return [wanted.policy]
    if found := [name for name in names if fnmatchcase(name, wanted.policy)]:
        return found
    raise UserError(
        f"{wanted} names no policy of {checkpoint.location.address}. Policies: {listed(names)}."
    )
