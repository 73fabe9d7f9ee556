"""Load what the user asked for: a checkpoint's policies, and the env to play them in."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.core import EnvSpec, Groups
from visualizer.errors import Flag, UserError
from visualizer.loading.diagnosis import Diagnosis, advise_python
from visualizer.loading.entrants import EntrantFinder, is_scripted
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import as_reference, with_seats
from visualizer.options.loading import LoadOptions
from visualizer.policies.globs import check_patterns
from visualizer.policies.groups import GroupedSource, as_grouped
from visualizer.policies.stand_ins import StandIn
from visualizer.rllib.algorithms import resolve_algorithm
from visualizer.rllib.checkpoints.locate import CheckpointPath, ResultDir, find_trials
from visualizer.rllib.checkpoints.read import Checkpoint, read_checkpoint
from visualizer.rllib.checkpoints.select import select
from visualizer.rllib.config.for_play import (
    config_for_play,
    horizon_of,
    soft_horizon_of,
    warn_of_unused_overrides,
)
from visualizer.rllib.envs.action_order import ActionOrder
from visualizer.rllib.envs.find import find_env, with_members
from visualizer.rllib.envs.hooks import has_horizons, time_limit
from visualizer.rllib.merging import merged
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies, with_own_rules
from visualizer.rllib.sampler.hosted.policies import HostedPolicies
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
    trial: ResultDir | None,
    checkpoint: Checkpoint | None,
    options: LoadOptions,
    finder: EntrantFinder,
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
    warn_of_unused_overrides(options)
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
        hosted = HostedPolicies(checkpoint, with_own_rules(options, checkpoint))
        # The run's own RLlib applies the horizon.
        run = LoadedRun(trial, options, hosted, hosted.env_factory())
        check_patterns("policy_map", options.policy_map or (), run.env.open().agents)
    else:
        if checkpoint:
            _check_algorithm(checkpoint, options)
        code = code or UserCode(options.imports, options.import_args)
        own = checkpoint.policies if checkpoint else ()
        alone = plays and all(text in own for text in (options.policy_map or {}).values())
        env, policies, groups = _env_and_policies(config, options, checkpoint, code, alone)
        members = GroupedSource(policies, groups) if policies and groups else None
        horizon = _horizon(config, options, checkpoint, env)
        run = LoadedRun(trial, options, policies, env, horizon, code, members)
    return with_seats(replace(run, finder=finder), plays=plays)


def load_again(
    run: LoadedRun, trial: ResultDir, location: CheckpointPath, env_config: Mapping[str, Any]
) -> LoadedRun:
    """Load another checkpoint in the way that `run` was, with more changes to its env config."""
    run.code.activate()
    if run.policies and run.policies.checkpoint.location == location and not env_config:
        return run
    options = replace(run.options, checkpoint="last", trial=None, metric=None)
    if env_config:
        options = replace(options, env_config=merged(options.env_config or {}, env_config))
    return load_checkpoint(trial, read_checkpoint(location), options, run.finder, run.code)


def _env_and_policies(
    config: Mapping[str, Any],
    options: LoadOptions,
    checkpoint: Checkpoint | None,
    code: UserCode,
    plays_alone: bool,
) -> tuple[EnvFactory | None, PolicySet | None, Groups]:
    """Load the env and the policies. Go on after each fault, so that one error reports them all."""
    diagnosis, env, policies = Diagnosis(checkpoint, options), None, None
    if options.env is not False:
        env = diagnosis.attempt(lambda: find_env(config, options, code.modules, checkpoint))
    if checkpoint:
        policies = diagnosis.attempt(lambda: load_policies(checkpoint, options, code.modules))
    if diagnosis.missing and code.register_again():
        return _env_and_policies(config, options, checkpoint, code, plays_alone)
    found = diagnosis.attempt(lambda: with_members(env, policies, options)) if env else None
    shown, groups = found or (env, {})
    spec = shown and (as_grouped(shown.open(), groups) if groups else shown.open())
    if policies and plays_alone and options.env is not False:
        diagnosis.check_mapping(policies.mapping, spec.agents if spec else None)
    if env and spec and policies and plays_alone and not diagnosis.faults:
        diagnosis.attempt(lambda: _check_fit(env, spec, policies))
    diagnosis.conclude(code.modules)
    if policies and isinstance(shown, UserEnvFactory):
        shown = shown.ordered_by(ActionOrder.of(policies, groups))
    return shown, policies, groups


def _check_fit(env: EnvFactory, spec: EnvSpec, policies: PolicySet) -> None:
    policies.check_env(spec)
    with closing(env.open()) as batch:
        policies.probe(batch)


def _horizon(
    config: Mapping[str, Any],
    options: LoadOptions,
    checkpoint: Checkpoint | None,
    env: EnvFactory | None,
) -> int | None:
    # From Ray 2.3 on, RLlib ignores a horizon that is left in the config.
    is_ignored = checkpoint and not has_horizons(checkpoint)
    horizon = horizon_of(config_for_play({}, options) if is_ignored else config)
    if not (checkpoint and env):
        return horizon
    if env.episode_length and "horizon" in (options.env_config or ()):
        return None  # The user has set the built-in game's own length.
    if has_horizons(checkpoint) and soft_horizon_of(config):
        warnings.warn(
            f"With soft_horizon, training began a new episode every {horizon} steps without "
            "resetting the env. Each episode here is the first of those stretches. Pass a longer "
            f"{Flag('horizon')} to play on through the later ones.",
            stacklevel=2,
        )
    return horizon or (time_limit(env.open().example) if has_horizons(checkpoint) else None)


def _check_algorithm(checkpoint: Checkpoint, options: LoadOptions) -> None:
    """Refuse an unsupported algorithm now, before the slow imports."""
    try:
        resolve_algorithm(checkpoint, options.run)
    except UserError as error:
        raise UserError(f"{error} {advise_python()}") from error
