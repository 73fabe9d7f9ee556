"""Fit the policies of any run to some of an env's agents, or refuse them if they do not fit."""

import warnings
from collections.abc import Sequence
from contextlib import closing, suppress

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.core import AgentId, Groups
from visualizer.errors import UserError, listed
from visualizer.policies.groups import GroupedSource, as_grouped
from visualizer.policies.named import NamedSource
from visualizer.policies.source import EnvView
from visualizer.rllib.envs.find import team_of
from visualizer.rllib.hosted.env import HostedEnvFactory
from visualizer.rllib.policy_set import PolicySet


def fit_to_seats(
    policies: PolicySet,
    env: EnvFactory,
    agents: Sequence[AgentId],
    prefix: str = "",
    policy: str = "",
    pattern: str = "*",
) -> NamedSource:
    """Return `policies` as the source that plays `agents`.

    Connectors may combine the observations of several agents. So the source is shown the other
    agents too, unless it has no policy that fits them.

    Args:
        policies: The policies of one checkpoint.
        env: The env to play in.
        agents: The agents that the policies must be able to play.
        prefix: What the tables put before the id of each policy.
        policy: The one policy that plays all these agents. If empty, the run's mapping chooses.
        pattern: The glob that selects `agents`.
    """
    groups, spec = _groups(policies, env), env.open()
    globs = dict.fromkeys(["*" if groups else pattern, "*"])
    variants = [policies.moved({glob: policy}) for glob in globs] if policy else [policies]
    for variant in variants:
        with suppress(UserError):
            return _in_whole_env(variant, env, groups, prefix)
    if groups or not (hidden := frozenset(spec.agents) - set(agents)):
        return _in_whole_env(variants[-1], env, groups, prefix)
    part, inner = EnvView(spec, hidden), variants[-1]
    inner.check_env(part)
    if inner.may_join_agents(part):
        warnings.warn(
            f"The run that plays {listed(agents)} has connectors or a multi-module of its own. "
            f"They are not shown {listed(sorted(hidden, key=str))}, because the run has no policy "
            "that fits those agents. If they combine several agents, play differs from training.",
            stacklevel=2,
        )
    # Testing whether connectors keep episodes apart needs all agents, so assume that they do not.
    return NamedSource(inner, prefix, hidden, allows_batches=not inner.runs_connectors(part))


def _in_whole_env(policies: PolicySet, env: EnvFactory, groups: Groups, prefix: str) -> NamedSource:
    source = GroupedSource(policies, groups) if groups else policies
    source.check_env(env.open())
    if not groups:
        with closing(env.open()) as batch:
            policies.probe(batch)
    return NamedSource(source, prefix, allows_batches=policies.allows_batches)


def _groups(policies: PolicySet, env: EnvFactory) -> Groups:
    """Return the groups that the policies decide for, if the env's agents are members of groups."""
    if not isinstance(env, UserEnvFactory | HostedEnvFactory):
        return team_of(env) if policies.is_for_members else {}
    if env.shows_members:
        with suppress(UserError):
            policies.check_env(as_grouped(env.open(), env.groups))
            return env.groups
    return {}
