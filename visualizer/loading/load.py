"""Load what the user asked for: a checkpoint's policies, and the env to play them in."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from visualizer.adapters.factory import EnvFactory
from visualizer.core import EnvSpec, Groups
from visualizer.errors import Flag, UserError
from visualizer.loading.diagnosis import Diagnosis, advise_python
from visualizer.loading.guests import Guests, agents_by_rule, foreign_rules
from visualizer.loading.referenced import in_hand
from visualizer.loading.seating import Contender, fit_to_seats
from visualizer.options.loading import LoadOptions
from visualizer.policies.groups import GroupedSource, as_grouped
from visualizer.policies.lineup import Lineup, PolicySource, Seat
from visualizer.policies.mapping import check_patterns
from visualizer.policies.random_play import RandomPlay
from visualizer.rllib.algorithms import resolve_algorithm
from visualizer.rllib.checkpoints.locate import CheckpointPath, ResultDir, find_trials
from visualizer.rllib.checkpoints.read import Checkpoint, read_checkpoint
from visualizer.rllib.checkpoints.run_config import merged
from visualizer.rllib.checkpoints.select import select
from visualizer.rllib.config.for_play import (
    config_for_play,
    horizon_of,
    soft_horizon_of,
    warn_of_unused_overrides,
)
from visualizer.rllib.envs.find import find_env, with_members
from visualizer.rllib.envs.hooks import has_horizons, time_limit
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies, with_own_rules
from visualizer.rllib.sampler.hosted.policies import HostedPolicies
from visualizer.user_code.imports import UserCode

_RANDOM_PLAY = RandomPlay()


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
    guests: Guests = field(default_factory=Guests)  # shared with its other checkpoints
    contenders: Mapping[str, Contender] = field(default_factory=dict)  # seated, by reference
    seats: tuple[Seat, ...] = ()  # those of --policy-map, if it seats any other source
    in_own_seats: PolicySource | None = None  # the policies, fitted to the seats that are left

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
        """Where the actions come from, of the agents that have no seat of another source."""
        return self.in_own_seats or self.members or self.policies or _RANDOM_PLAY

    @property
    def lineup(self) -> Lineup:
        """What plays each agent."""
        return Lineup(self.source, self.seats)

    @property
    def foreign_rules(self) -> dict[str, str]:
        """The rules of --policy-map that seat another run or a stand-in."""
        return foreign_rules(
            self.options, self.policies.checkpoint.policies if self.policies else ()
        )

    @property
    def label(self) -> str:
        """A short name, as the player shows it."""
        parts = [self.env_if_loaded.name if self.env_if_loaded else None, "random play"]
        parts[0] = ", ".join(filter(None, [parts[0], parts[0] and self.env.variant]))
        if self.policies:
            number = self.policies.checkpoint.location.number
            parts[1:] = self.policies.algorithm, None if number is None else f"checkpoint {number}"
        seated = (f"{glob}={text.rpartition('/')[2]}" for glob, text in self.foreign_rules.items())
        return " · ".join(filter(None, [*parts, *seated]))

    def require_own_policies(self, what: str) -> None:
        """Refuse `what`, which works on the checkpoint's policies as RLlib has them."""
        if self.foreign_rules:
            raise UserError(
                f"{what} works on one checkpoint's own policies, and {Flag('policy_map')} seats "
                f"{', '.join(self.foreign_rules.values())}. Load each run by itself."
            )
        if self.members:
            raise UserError(
                f"{what} does not work on the members of a group. Drop {Flag('members', True)}; "
                f"for QMIX, load with env=False for the group's actor, or pass {Flag('python')}."
            )

    def env_spec(self) -> EnvSpec:
        """Return what the env declares; or, with no env, what the checkpoint says of it."""
        if self.env_if_loaded is None and self.policies:
            return self.policies.trained_env()
        return self.env.open()

    def at_checkpoint(
        self, trial: ResultDir, location: CheckpointPath, env_config: Mapping[str, Any]
    ) -> "LoadedRun":
        """Load another checkpoint as this one was, with more changes to its env config."""
        self.code.activate()
        if self.policies and self.policies.checkpoint.location == location and not env_config:
            return self
        options = replace(self.options, checkpoint="last", trial=None, metric=None)
        if env_config:
            options = replace(options, env_config=merged(options.env_config or {}, env_config))
        return load_checkpoint(trial, read_checkpoint(location), options, self.guests, self.code)


def load_run(result: str | None, options: LoadOptions, guests: Guests | None = None) -> LoadedRun:
    """Load the run at the path `result`, or with None an env for random play."""
    if options.metric and "best" not in (options.checkpoint, options.trial):
        raise UserError(
            f"{Flag('metric')} says what `best` goes by. Add {Flag('checkpoint', 'best')}, or "
            "drop it."
        )
    if options.trial and result is None:
        raise UserError(f"Random play has no trials. Drop {Flag('trial')}, or give a RESULT.")
    if result is None:
        return load_checkpoint(None, None, options, guests or Guests())
    trial, location = select(find_trials(result), options)
    return load_checkpoint(trial, read_checkpoint(location), options, guests or Guests())


def load_checkpoint(
    trial: ResultDir | None,
    checkpoint: Checkpoint | None,
    options: LoadOptions,
    guests: Guests,
    code: UserCode | None = None,
    *,
    plays: bool = True,
) -> LoadedRun:
    """Load a checkpoint with its env, and all that --policy-map seats beside it.

    Args:
        trial: The checkpoint's trial.
        checkpoint: What its files say. With None, the agents play at random.
        options: What the user asked for.
        guests: What --policy-map refers to, as far as it is loaded already.
        code: The user's modules, if they are imported already.
        plays: False if only its env and its seats for other runs are wanted.
    """
    warn_of_unused_overrides(options)
    if checkpoint and not options.python:
        _check_algorithm(checkpoint, options)
    foreign = foreign_rules(options, checkpoint.policies if checkpoint else ())
    referenced = in_hand(trial, checkpoint) if trial and checkpoint and foreign else None
    if foreign:
        guests.find(options, referenced)
    run = _load(trial, checkpoint, options, code, plays_alone=plays and not foreign)
    if not (foreign and run.env_if_loaded):
        return replace(run, guests=guests)
    check_patterns("policy_map", list(options.policy_map or ()), run.env.open().agents)
    run = replace(run, guests=guests, in_own_seats=_in_own_seats(run) if plays else None)
    seats = guests.seats(options, referenced, run.source, run.env, run.code)
    return replace(run, seats=seats, contenders=dict(guests.contenders))


def _load(
    trial: ResultDir | None,
    checkpoint: Checkpoint | None,
    options: LoadOptions,
    code: UserCode | None,
    *,
    plays_alone: bool,
) -> LoadedRun:
    config = config_for_play(checkpoint.config if checkpoint else {}, options)
    if not (checkpoint or options.env or (config.get("env") and options.env is not False)):
        raise UserError(
            f"Random play needs an env. Pass {Flag('env')}, such as {Flag('env', 'cleanup')}."
        )
    if options.python:
        if checkpoint is None:
            raise UserError(
                f"{Flag('python')} plays a run's own policies. Give a RESULT, or drop it."
            )
        hosted = HostedPolicies(checkpoint, with_own_rules(options, checkpoint))
        return LoadedRun(trial, options, hosted, hosted.env_factory())  # It keeps its own horizon.
    code = code or UserCode(options.imports, options.import_args)
    env, policies, groups = _env_and_policies(config, options, checkpoint, code, plays_alone)
    members = GroupedSource(policies, groups) if policies and groups else None
    horizon = _horizon(config, options, checkpoint, env)
    return LoadedRun(trial, options, policies, env, horizon, code, members)


def _in_own_seats(run: LoadedRun) -> PolicySource | None:
    """The run's policies need fit only the agents that the other sources leave to them."""
    if run.policies is None or run.options.python:
        return None
    agents = run.env.open().agents
    by_rule = agents_by_rule(run.options, agents)
    taken = {agent for glob in run.foreign_rules for agent in by_rule[glob]}
    return fit_to_seats(run.policies, run.env, [each for each in agents if each not in taken])


def _env_and_policies(
    config: Mapping[str, Any],
    options: LoadOptions,
    checkpoint: Checkpoint | None,
    code: UserCode,
    plays_alone: bool,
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
    if policies and plays_alone and options.env is not False:
        diagnosis.check_mapping(policies.mapping, spec.agents if spec else None)
    if env and spec and policies and plays_alone and not diagnosis.faults:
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
            "resetting the env. Each episode here is the first such stretch; a longer "
            f"{Flag('horizon')} plays on through the later ones.",
            stacklevel=2,
        )
    return horizon or (time_limit(env.open().example) if has_horizons(checkpoint) else None)


def _check_algorithm(checkpoint: Checkpoint, options: LoadOptions) -> None:
    """Refuse it before the slow imports."""
    try:
        resolve_algorithm(checkpoint, options.run)
    except UserError as error:
        raise UserError(f"{error} {advise_python()}") from error
