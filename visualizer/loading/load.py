"""Load what the user asked for: a checkpoint's policies, and the env to play them in."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from visualizer.errors import Flag, UserError
from visualizer.loading.entrants import EntrantFinder, is_scripted
from visualizer.loading.fast_path import check_algorithm
from visualizer.loading.hosting import load_hosted
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import as_reference, with_seats
from visualizer.loading.self_check import PENDING, load_checked, verdict_for
from visualizer.options.loading import LoadOptions, Purpose
from visualizer.policies.stand_ins import StandIn
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.merging import merged
from visualizer.portable.state.fresh import start_anew
from visualizer.rllib.checkpoints.locate import CheckpointPath, Trial, find_trials
from visualizer.rllib.checkpoints.read import Checkpoint, read_checkpoint
from visualizer.rllib.checkpoints.select import select
from visualizer.rllib.config import (
    config_for_play,
    refuse_unused_overrides,
)
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.rllib.restore import may_restore
from visualizer.user_code.imports import UserCode


def load_run(result: Any, options: LoadOptions, finder: EntrantFinder) -> LoadedRun:
    """Load the run at the path `result`. If that is a function or None, load only an env for it."""
    if options.metric and "best" not in (options.checkpoint, options.trial):
        raise UserError(
            f"{Flag('metric')} says which checkpoint or trial is the best. Add "
            f"{Flag('checkpoint', 'best')}, or drop {Flag('metric')}."
        )
    if result is not None and not plays_by_itself(result):
        trial, location = select(find_trials(result), options)
        return load_checkpoint(trial, read_checkpoint(location), options, finder)
    if options.trial or (result is not None and options.checkpoint != "last"):
        raise UserError(
            f"{Flag('trial')} and {Flag('checkpoint')} choose within a result directory, and "
            "play at random or by a function has none. Drop them, or give a run as RESULT."
        )
    run = load_checkpoint(None, None, options, finder)
    if result is None:
        return run
    (entrant,) = finder.find(as_reference(result, finder), None, options, run.code)
    source = entrant.source_for(run.env, "*", run.env.open().agents)
    return replace(run, own_source=source, entrants={**run.entrants, entrant.label: entrant})


def plays_by_itself(result: object) -> bool:
    """Tell whether a RESULT needs no checkpoint. A folder may well be called `random` or `idle`."""
    return is_scripted(result) and not StandIn.is_named_by(result)


def load_checkpoint(
    trial: Trial | None,
    checkpoint: Checkpoint | None,
    options: LoadOptions,
    finder: EntrantFinder | None,
    code: UserCode | None = None,
    *,
    plays: bool = True,
) -> LoadedRun:
    """Load a checkpoint with its env, and the entrants that --policy-map names.

    Args:
        trial: The checkpoint's trial.
        checkpoint: What the checkpoint's files say. If it is None, the agents play at random.
        options: What the user asked for.
        finder: Finds the entrants that --policy-map names.
        code: The user's modules, if they are imported already.
        plays: Whether the checkpoint's own policies will play. A comparison needs only the env and
            the seats of --policy-map.
    """
    refuse_unused_overrides(options, is_old_stack=bool(checkpoint and not checkpoint.is_new_stack))
    config = config_for_play(checkpoint.config if checkpoint else {}, options)
    may_be_named = options.env is not False and (config.get("env") or options.imports)
    if not (checkpoint or options.env or may_be_named):
        raise UserError(
            f"With no checkpoint to name one, play needs an env. Pass {Flag('env')}, as in "
            f"{Flag('env', 'cleanup')}."
        )
    if options.python:
        if checkpoint is None:
            raise UserError(
                f"{Flag('python')} plays a run's own policies. Give a RESULT, or drop "
                f"{Flag('python')}."
            )
        code = code or UserCode()  # The user's modules may need their own Python.
        run = load_hosted(checkpoint, options, code)
    else:
        if checkpoint and not (options.self_check and may_restore(checkpoint)):
            check_algorithm(checkpoint, options)
        code = code or UserCode(options.imports, options.import_args)
        own = checkpoint.policies if checkpoint else ()
        alone = plays and all(text in own for text in (options.policy_map or {}).values())
        run = load_checked(checkpoint, options, code, plays_alone=alone)
    _refuse_unsaved_changes(run, plays=plays)
    finder = finder or EntrantFinder()
    run = with_seats(replace(run, trial=trial, finder=finder), finder, plays=plays)
    start_anew()  # Loading has made envs and mapped agents, which must use nothing up.
    return run


def _refuse_unsaved_changes(run: LoadedRun, *, plays: bool) -> None:
    """Refuse a run whose curriculum or league is lost, unless the user has made up for it."""
    if run.policies is None:
        return
    options = run.options
    if plays and not (options.policy_map or (options.purpose and options.purpose.needs_our_loop)):
        run.policies.refuse_lost_seats()
    if not options.sets_level and (label := run.policies.unsaved(run.env.users_parts).level):
        refuse_inexact(
            f"The run's {label} changed the env during training, as a curriculum does, and the "
            "checkpoint does not keep that.",
            f"Set the level with {Flag('env_config')}.",
        )


def ready_for(run: LoadedRun, purpose: Purpose) -> LoadedRun:
    """Return a loaded run as it may play for this purpose, which its self-check has to cover."""
    if purpose == run.options.purpose:
        return run
    run = replace(run, options=replace(run.options, purpose=purpose))
    if not (run.policies and run.policies.self_check in (PENDING, "agreed")):
        return run
    run.code.activate()
    if (verdict := verdict_for(run)).outcome != "differed":
        run.policies.self_check = verdict.outcome
        start_anew()
        return run
    return load_checkpoint(run.trial, run.policies.checkpoint, run.options, run.finder, run.code)


def load_again(
    run: LoadedRun,
    env_config: Mapping[str, Any],
    location: CheckpointPath | None = None,
    *,
    plays: bool = True,
) -> LoadedRun:
    """Load a run with more changes to its env config, or another checkpoint of its trial."""
    run.code.activate()
    checkpoint = run.policies.checkpoint if run.policies else None
    if location and not (checkpoint and checkpoint.location == location):
        checkpoint = read_checkpoint(location)
    elif not env_config:
        return run
    options = replace(run.options, checkpoint="last", trial=None, metric=None)
    if env_config:
        options = replace(options, env_config=merged(options.env_config or {}, env_config))
    return load_checkpoint(run.trial, checkpoint, options, run.finder, run.code, plays=plays)


def without_self_check(run: LoadedRun) -> LoadedRun:
    """Return the run as our own loader gives it, if the self-check has handed it to RLlib."""
    if run.options.python or not isinstance(run.policies, HostedPolicies):
        return run
    purpose = Purpose(sets_level=True, needs_our_loop=True)
    options = replace(run.options, self_check=False, purpose=purpose)
    return load_checkpoint(run.trial, run.policies.checkpoint, options, run.finder, run.code)
