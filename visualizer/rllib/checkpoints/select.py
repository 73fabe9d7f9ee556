"""Which trial and which checkpoint `--trial` and `--checkpoint` mean."""

import math
import warnings
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from visualizer.errors import Flag, UserError, listed
from visualizer.options.loading import LoadOptions
from visualizer.rllib.checkpoints.locate import CheckpointPath, Trial, only_trial
from visualizer.rllib.checkpoints.read import iteration_of, read_checkpoint
from visualizer.rllib.checkpoints.training_log import logged_return, logged_returns


class CheckpointReturn(NamedTuple):
    """A checkpoint with its iteration and its logged return, which are None where unknown."""

    checkpoint: CheckpointPath
    iteration: int | None
    value: float | None


def select(trials: list[Trial], options: LoadOptions) -> tuple[Trial, CheckpointPath]:
    """Return the trial and the checkpoint that the options mean."""
    wanted, trials = options.checkpoint, matching_trials(trials, options.trial)
    if "best" in (wanted, options.trial):
        trial, best = _best(trials, options.best_policy)
    else:
        trial = only_trial(
            trials, f"{Flag('trial', options.trial)} still" if options.trial else "RESULT"
        )
    if wanted == "best":
        return trial, best
    if wanted == "last":
        return trial, trial.checkpoints[-1]
    if not str(wanted).isdecimal():
        raise UserError(f"The checkpoint {wanted!r} is not a number, `last` or `best`.")
    return trial, trial.numbered(int(wanted))


def selected_trials(trials: list[Trial], options: LoadOptions) -> list[Trial]:
    """Return the trials of an experiment that --trial selects, for a command that takes several."""
    if len(trials) == 1:
        return trials
    if options.trial == "best":
        return [_best(trials, options.best_policy)[0]]
    return matching_trials(trials, options.trial)


def matching_trials(trials: list[Trial], pattern: str | None) -> list[Trial]:
    """Return the trial with this name, or else the trials whose name contains this glob."""
    if pattern is None or pattern == "best":
        return trials
    names = [trial.name or trial.path.name for trial in trials]
    for matches in (
        lambda name: name == pattern,
        lambda name: fnmatchcase(name, pattern),
        lambda name: fnmatchcase(name, f"*{pattern}*"),
    ):
        if found := [trial for trial, name in zip(trials, names, strict=True) if matches(name)]:
            return found
    raise UserError(f"{Flag('trial', pattern)} matches no trial. Trials: {listed(names)}.")


def _best(trials: list[Trial], policy: str | None) -> tuple[Trial, CheckpointPath]:
    scored = [
        (value, trial, checkpoint)
        for trial in trials
        for checkpoint, _, value in checkpoint_returns(trial, policy)
        if value is not None
    ]
    if not scored:
        raise _nothing_logged(trials[0], policy)
    best = max(reversed(scored), key=lambda each: each[0])
    if len(scored) > 1 and all(math.isclose(each[0], best[0], abs_tol=1e-9) for each in scored):
        fix = (
            ""
            if policy
            else f" In a zero-sum game, go by one side with {Flag('metric', 'policy:NAME')}."
        )
        warnings.warn(
            f"All {len(scored)} checkpoints logged the same return, {best[0]:.6g}, so `best` is "
            f"merely the last checkpoint.{fix}",
            stacklevel=2,
        )
        best = scored[-1]
    return best[1:]


def _nothing_logged(trial: Trial, policy: str | None) -> UserError:
    if policy is not None:
        logged = logged_return(read_checkpoint(trial.checkpoints[-1]))
        return UserError(
            f"{Flag('metric', 'policy:' + policy)} needs that policy's logged return, and "
            f"{trial.path} has those of: "
            f"{listed(list(logged.by_policy) if logged else []) or 'no policy'}."
        )
    numbers = listed([each.number for each in trial.checkpoints])
    return UserError(
        f"`best` needs logged returns, and {trial.path} has none for its checkpoints. Give a "
        f"number: {numbers}."
    )


def checkpoint_returns(result: Trial, policy: str | None = None) -> list[CheckpointReturn]:
    """Return the mean return, or one policy's, that training logged for each checkpoint."""
    # The iterations come first, because reading them downloads the log of a run in a bucket.
    iterations = list(map(_iteration, result.checkpoints))
    in_log = logged_returns(result.checkpoints[0].trial, policy)
    found = []
    for location, iteration in zip(result.checkpoints, iterations, strict=True):
        value = in_log.get(iteration or -1)
        # Reading a remote checkpoint would download its weights.
        if value is None and not location.mirror:
            with suppress(UserError):  # A damaged checkpoint has no return.
                if own := logged_return(read_checkpoint(location)):
                    value = own.mean if policy is None else own.by_policy.get(policy)
        found.append(CheckpointReturn(location, iteration, value))
    return found


def _iteration(checkpoint: CheckpointPath) -> int | None:
    checkpoint.fetch(weights=False)
    try:
        return iteration_of(checkpoint)
    except UserError:  # It is damaged.
        return None
