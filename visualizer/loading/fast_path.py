"""Rebuild a run's env and policies with our own loader."""

import warnings
from collections.abc import Mapping
from typing import Any

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.core import EnvSpec
from visualizer.errors import Flag, UserError
from visualizer.loading.diagnosis import Diagnosis, advise_python
from visualizer.loading.probes import probe_policies
from visualizer.loading.run import LoadedRun
from visualizer.options.loading import LoadOptions
from visualizer.policies.fitted import as_grouped
from visualizer.rllib.algorithms import resolve_algorithm
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.config import (
    config_for_play,
    horizon_of,
    soft_horizon_of,
)
from visualizer.rllib.envs.action_order import ActionOrder
from visualizer.rllib.envs.find import find_env, with_members
from visualizer.rllib.envs.hooks import has_horizons, time_limit
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies
from visualizer.user_code.imports import UserCode


def load_fast(
    checkpoint: Checkpoint | None, options: LoadOptions, code: UserCode, *, plays_alone: bool
) -> LoadedRun:
    """Load the env and the policies. Go on after each fault, so that one error reports them all.

    If the run `plays_alone`, its policies must fit every agent of the env.
    """
    config = config_for_play(checkpoint.config if checkpoint else {}, options)
    diagnosis, env, policies = Diagnosis(checkpoint, options), None, None
    if options.env is not False:
        env = diagnosis.attempt(lambda: find_env(config, options, code.modules, checkpoint))
    if checkpoint:
        policies = diagnosis.attempt(lambda: load_policies(checkpoint, options, code.modules))
    if diagnosis.missing and code.register_again():
        return load_fast(checkpoint, options, code, plays_alone=plays_alone)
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
    horizon = _horizon(config, options, checkpoint, shown)
    return LoadedRun(options, policies, shown, horizon, code, groups)


def _check_fit(env: EnvFactory, spec: EnvSpec, policies: PolicySet) -> None:
    policies.check_env(spec)
    probe_policies(policies, env)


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


def check_algorithm(checkpoint: Checkpoint, options: LoadOptions) -> None:
    """Refuse an unsupported algorithm now, before the slow imports."""
    try:
        resolve_algorithm(checkpoint, options.run)
    except UserError as error:
        raise UserError(f"{error} {advise_python()}") from error
