"""Put the policies of any run into an env's seats, or refuse those that do not fit."""

import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.core import AgentId, Groups
from visualizer.errors import UserError, listed
from visualizer.policies.groups import GroupedSource, as_grouped
from visualizer.policies.seated import PartOfEnv, SeatedSource
from visualizer.rllib.envs.find import team_of
from visualizer.rllib.policy_set import PolicySet
from visualizer.user_code.imports import UserCode


@dataclass(frozen=True)
class Contender:
    """Loaded policies that are to play beside those of other runs.

    Attributes:
        label: Its reference, for people.
        prefix: What the tables put before the ids of its policies.
        policies: Those of its checkpoint.
        code: The user's modules that they were loaded with.
        policy: The one that plays all its seats. If empty, the run's own mapping picks.
    """

    label: str
    prefix: str
    policies: PolicySet
    code: UserCode
    policy: str = ""


def seat(
    contender: Contender, env: EnvFactory, pattern: str, agents: Sequence[AgentId]
) -> SeatedSource:
    """Return the source that plays `agents`, which are those of the env's that `pattern` gets."""
    contender.code.activate()
    try:
        return fit_to_seats(contender.policies, env, agents, contender, pattern)
    except UserError as error:
        is_open = not contender.policy and len(contender.policies.checkpoint.policies) > 1
        fix = f" To name its policy, write {contender.label}::POLICY." if is_open else ""
        raise UserError(
            f"{contender.label} cannot play {listed(agents) or pattern}. {error}{fix}"
        ) from error


def fit_to_seats(
    policies: PolicySet,
    env: EnvFactory,
    agents: Sequence[AgentId],
    contender: Contender | None = None,
    pattern: str = "*",
) -> SeatedSource:
    """Return `policies` as the source of `agents`. It sees the other agents too, if it can.

    Connectors may combine several agents, so they get as much of training's setting as fits.
    """
    prefix, policy = (contender.prefix, contender.policy) if contender else ("", "")
    groups, spec = _groups(policies, env), env.open()
    globs = dict.fromkeys(["*" if groups else pattern, "*"])
    variants = [policies.seated({glob: policy}) for glob in globs] if policy else [policies]
    for variant in variants:
        with suppress(UserError):
            return _in_whole_env(variant, env, groups, prefix)
    if groups or not (hidden := frozenset(spec.agents) - set(agents)):
        return _in_whole_env(variants[-1], env, groups, prefix)
    part, inner = PartOfEnv(spec, hidden), variants[-1]
    inner.check_env(part)
    if inner.may_join_agents(part):
        warnings.warn(
            f"The run that plays {listed(agents)} has connectors or a multi-module of its own, "
            f"which are not shown {listed(sorted(hidden, key=str))}: it has no policy that fits "
            "them. If they combine several agents, play differs from training.",
            stacklevel=2,
        )
    # Whether connectors keep episodes apart can only be tried with all agents.
    return SeatedSource(inner, prefix, hidden, allows_batches=not inner.runs_connectors(part))


def _in_whole_env(
    policies: PolicySet, env: EnvFactory, groups: Groups, prefix: str
) -> SeatedSource:
    source = GroupedSource(policies, groups) if groups else policies
    source.check_env(env.open())
    if not groups:
        with closing(env.open()) as batch:
            policies.probe(batch)
    return SeatedSource(source, prefix, allows_batches=policies.allows_batches)


def _groups(policies: PolicySet, env: EnvFactory) -> Groups:
    """The groups that the policies decide for, where the env shows their members."""
    if not isinstance(env, UserEnvFactory):
        return team_of(env) if policies.is_for_members else {}
    if env.shows_members:
        with suppress(UserError):
            policies.check_env(as_grouped(env.open(), env.groups))
            return env.groups
    return {}
