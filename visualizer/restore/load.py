"""Load what the user asked for: a checkpoint's policies, and the env to play them in."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from visualizer.adapters.factory import EnvFactory
from visualizer.checkpoints.locate import find_result
from visualizer.checkpoints.read import Checkpoint, read_checkpoint
from visualizer.checkpoints.select import select_checkpoint
from visualizer.config import LoadOptions
from visualizer.core import EnvSpec
from visualizer.errors import UserError
from visualizer.policies.lineup import PolicySource
from visualizer.policies.mapping import PolicyMapping, check_patterns
from visualizer.policies.random_play import RandomPlay
from visualizer.restore.algorithms import resolve_algorithm
from visualizer.restore.env import find_env
from visualizer.restore.env_hooks import has_horizons, time_limit
from visualizer.restore.policy_set import PolicySet
from visualizer.restore.run_config import (
    config_for_play,
    horizon_of,
    soft_horizon_of,
    warn_of_unused_overrides,
)
from visualizer.restore.user_code import UserCode


@dataclass(frozen=True)
class LoadedRun:
    """The defaults of an analysis: whose policies play, in which env, for how long."""

    result: str | None  # None for random play
    options: LoadOptions
    policies: PolicySet | None
    env_if_loaded: EnvFactory | None
    horizon: int | None = None
    code: UserCode = field(default_factory=UserCode)

    @property
    def env(self) -> EnvFactory:
        """The env. A run that was loaded without one is refused."""
        if self.env_if_loaded is None:
            raise UserError(
                "This run was loaded with env=False, so it offers actor() only. Load it again "
                "without env=False."
            )
        return self.env_if_loaded

    @property
    def source(self) -> PolicySource:
        """Where the agents' actions come from."""
        return self.policies or RandomPlay()

    @property
    def label(self) -> str:
        """A short name, as the player shows it."""
        parts = [self.env_if_loaded.name if self.env_if_loaded else None, "random play"]
        if self.policies:
            number = self.policies.checkpoint.location.number
            parts[1:] = self.policies.algorithm, None if number is None else f"checkpoint {number}"
        return " · ".join(filter(None, parts))

    def env_spec(self) -> EnvSpec:
        """Return what the env declares; or, with no env, what the checkpoint says of it."""
        if self.env_if_loaded is None and self.policies:
            return self.policies.trained_env()
        return self.env.open()

    def at_checkpoint(self, number: int) -> "LoadedRun":
        """Return the same run at another of its checkpoints."""
        if self.policies and self.policies.checkpoint.location.number == number:
            return self
        return load_run(self.result, replace(self.options, checkpoint=number))


def load_run(result: str | None, options: LoadOptions) -> LoadedRun:
    """Load the run at the path `result`, or with None an env for random play."""
    warn_of_unused_overrides(options)
    checkpoint = None if result is None else _read_and_check(result, options)
    config = config_for_play(checkpoint.config if checkpoint else {}, options)
    if not (checkpoint or options.env or (config.get("env") and options.env is not False)):
        raise UserError("Random play needs an env. Pass --env, such as --env cleanup.")
    code = UserCode(options.imports, options.import_args)
    modules = code.modules
    env = None if options.env is False else find_env(config, options, modules, checkpoint)
    policies = load_policies(checkpoint, options, modules) if checkpoint else None
    if env and policies:
        batch = env.open()
        check_patterns("--policy-map", list(options.policy_map or ()), batch.agents)
        policies.check_env(batch)
        with closing(batch):
            policies.probe(batch)
    return LoadedRun(
        result, options, policies, env, _horizon(config, options, checkpoint, env), code
    )


def _horizon(
    config: Mapping[str, Any],
    options: LoadOptions,
    checkpoint: Checkpoint | None,
    env: EnvFactory | None,
) -> int | None:
    horizon = horizon_of(config)
    if not (checkpoint and env):
        return horizon
    if env.episode_length and "horizon" in (options.env_config or ()):
        return None  # The user has set the built-in game's own length.
    if has_horizons(checkpoint) and soft_horizon_of(config):
        warnings.warn(
            f"With soft_horizon, training began a new episode every {horizon} steps without "
            "resetting the env. Each episode here is the first such stretch; a longer --horizon "
            "plays on through the later ones.",
            stacklevel=2,
        )
    return horizon or (time_limit(env.open().example) if has_horizons(checkpoint) else None)


def load_policies(
    checkpoint: Checkpoint, options: LoadOptions, modules: Sequence[ModuleType]
) -> PolicySet:
    """Restore a checkpoint's policies. Each API stack is imported only when it is needed."""
    if checkpoint.is_new_stack:
        from visualizer.restore.new_stack import NewStackPolicies

        policies: PolicySet = NewStackPolicies(checkpoint, options, modules)
    else:
        from visualizer.restore.old_stack import OldStackPolicies

        policies = OldStackPolicies(checkpoint, options, modules)
    policies.unknown_keys.check(allowed=options.allow_unknown_settings)
    return policies


def _read_and_check(result: str, options: LoadOptions) -> Checkpoint:
    """Read the checkpoint, and refuse what can be refused before the slow imports."""
    checkpoint = read_checkpoint(select_checkpoint(find_result(result), options.checkpoint))
    resolve_algorithm(checkpoint, options.run)
    PolicyMapping(list(checkpoint.policies), options.policy_map or {})
    return checkpoint
