"""Load what the user asked for: a checkpoint's policies, and the env to play them in."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from visualizer.adapters.factory import EnvFactory
from visualizer.checkpoints.locate import CheckpointPath, ResultDir, find_trials
from visualizer.checkpoints.read import Checkpoint, read_checkpoint
from visualizer.checkpoints.select import select
from visualizer.config import LoadOptions
from visualizer.core import EnvSpec, Groups
from visualizer.errors import UserError
from visualizer.policies.groups import GroupedSource, as_grouped
from visualizer.policies.lineup import PolicySource
from visualizer.policies.mapping import PolicyMapping
from visualizer.policies.random_play import RandomPlay
from visualizer.restore.algorithms import resolve_algorithm
from visualizer.restore.diagnosis import WITH_PYTHON, Diagnosis
from visualizer.restore.env import find_env, with_members
from visualizer.restore.env_hooks import has_horizons, time_limit
from visualizer.restore.hosted.policies import HostedPolicies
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

    trial: ResultDir | None  # None for random play
    options: LoadOptions
    policies: PolicySet | None
    env_if_loaded: EnvFactory | None
    horizon: int | None = None
    code: UserCode = field(default_factory=UserCode)
    members: GroupedSource | None = None  # if the env's agents are the members of groups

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
        return self.members or self.policies or RandomPlay()

    @property
    def label(self) -> str:
        """A short name, as the player shows it."""
        parts = [self.env_if_loaded.name if self.env_if_loaded else None, "random play"]
        parts[0] = ", ".join(filter(None, [parts[0], parts[0] and self.env.variant]))
        if self.policies:
            number = self.policies.checkpoint.location.number
            parts[1:] = self.policies.algorithm, None if number is None else f"checkpoint {number}"
        return " · ".join(filter(None, parts))

    def refuse_members(self, what: str) -> None:
        """Refuse `what`, which works on whole groups, if the agents are their members."""
        if self.members:
            raise UserError(
                f"{what} does not work on the members of a group. Drop --members; for QMIX, load "
                "with env=False for the group's actor, or pass --python."
            )

    def env_spec(self) -> EnvSpec:
        """Return what the env declares; or, with no env, what the checkpoint says of it."""
        if self.env_if_loaded is None and self.policies:
            return self.policies.trained_env()
        return self.env.open()

    def at_checkpoint(self, location: CheckpointPath) -> "LoadedRun":
        """Return the same run at another of its checkpoints."""
        if self.policies and self.policies.checkpoint.location == location:
            return self
        options = replace(self.options, checkpoint="last", trial=None, metric=None)
        return _load([ResultDir(location.path, [location])], options, self.code)


def load_run(result: str | None, options: LoadOptions) -> LoadedRun:
    """Load the run at the path `result`, or with None an env for random play."""
    if options.metric and "best" not in (options.checkpoint, options.trial):
        raise UserError("--metric says what `best` goes by. Add --checkpoint best, or drop it.")
    if options.trial and result is None:
        raise UserError("Random play has no trials. Drop --trial, or give a RESULT.")
    return _load([] if result is None else find_trials(result), options)


def _load(trials: list[ResultDir], options: LoadOptions, code: UserCode | None = None) -> LoadedRun:
    warn_of_unused_overrides(options)
    trial, checkpoint = _read_and_check(trials, options) if trials else (None, None)
    config = config_for_play(checkpoint.config if checkpoint else {}, options)
    if not (checkpoint or options.env or (config.get("env") and options.env is not False)):
        raise UserError("Random play needs an env. Pass --env, such as --env cleanup.")
    if options.python:
        if checkpoint is None:
            raise UserError("--python plays a run's own policies. Give a RESULT, or drop it.")
        hosted = HostedPolicies(checkpoint, options)  # Its RLlib keeps the run's horizon.
        return LoadedRun(trial, options, hosted, hosted.env_factory())
    code = code or UserCode(options.imports, options.import_args)
    env, policies, groups = _env_and_policies(config, options, checkpoint, code)
    members = GroupedSource(policies, groups) if policies and groups else None
    horizon = _horizon(config, options, checkpoint, env)
    return LoadedRun(trial, options, policies, env, horizon, code, members)


def _env_and_policies(
    config: Mapping[str, Any], options: LoadOptions, checkpoint: Checkpoint | None, code: UserCode
) -> tuple[EnvFactory | None, PolicySet | None, Groups]:
    """Go on past each fault as far as possible, so that one error reports them all."""
    diagnosis, env, policies = Diagnosis(checkpoint, options), None, None
    if options.env is not False:
        env = diagnosis.attempt(lambda: find_env(config, options, code.modules, checkpoint))
    if checkpoint:
        policies = diagnosis.attempt(lambda: load_policies(checkpoint, options, code.modules))
    found = diagnosis.attempt(lambda: with_members(env, policies, options)) if env else None
    shown, groups = found or (env, {})
    spec = shown and (as_grouped(shown.open(), groups) if groups else shown.open())
    if policies and options.env is not False:
        diagnosis.check_mapping(policies.mapping, spec.agents if spec else None)
    if env and spec and policies and not diagnosis.faults:
        diagnosis.attempt(lambda: _check_fit(env, spec, policies))
    diagnosis.conclude(code.without_registrations())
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


def _read_and_check(trials: list[ResultDir], options: LoadOptions) -> tuple[ResultDir, Checkpoint]:
    """Read the checkpoint, and refuse what can be refused before the slow imports."""
    trial, location = select(trials, options)
    checkpoint = read_checkpoint(location)
    if not options.python:
        try:
            resolve_algorithm(checkpoint, options.run)
        except UserError as error:
            raise UserError(f"{error} {WITH_PYTHON}") from error
    PolicyMapping(list(checkpoint.policies), options.policy_map or {})
    return trial, checkpoint
