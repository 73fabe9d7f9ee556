"""The policies of one run in an env that shows the members of their groups, or other agents."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Tuple

from visualizer.core import (
    AgentDecision,
    AgentId,
    AgentSpec,
    AgentStep,
    Array,
    Decisions,
    DeclaredEnv,
    EnvSpec,
    Groups,
    Mask,
    Policy,
    Space,
    Step,
    branch_of,
)
from visualizer.errors import UserError, listed
from visualizer.options.playing import PlayOptions
from visualizer.policies.source import EnvView, PolicySource
from visualizer.spaces.batches import blank_column, objects


def as_grouped(env: EnvSpec, groups: Groups) -> EnvSpec:
    """Return what `env` declares, with each group in the place of its members."""

    def joint(members: Sequence[AgentId], what: str) -> Space | None:
        spaces = [getattr(env.agent_spec(member), what) for member in members]
        return None if None in spaces else Tuple(spaces)

    specs = {
        group: AgentSpec(joint(members, "observation_space"), joint(members, "action_space"))
        for group, members in groups.items()
    }
    single = (agent for agent in env.agents if _group_of(agent, groups) == agent)
    return DeclaredEnv(specs | {a: env.agent_spec(a) for a in single}, example=env.example)


def _group_of(agent: AgentId, groups: Groups) -> AgentId:
    return next((group for group, members in groups.items() if agent in members), agent)


@dataclass(frozen=True, eq=False)
class FittedSource:
    """A `PolicySource` that shows the policies of one run an env as they were trained to see it.

    Attributes:
        inner: The run's policies.
        groups: The groups that they decide for, if the env's agents are the members of those.
        hidden: Agents that others play, and that they cannot play. They do not see them.
        prefix: What goes before each policy's id to say which run it is from, such as "demo@14::".
        plays_alone: Whether its episodes must be played one at a time, whatever `inner` says.
        is_greedy: Whether it takes the best action or samples, whatever the options of play say.
    """

    inner: PolicySource
    groups: Groups = field(default_factory=dict)
    hidden: frozenset[AgentId] = frozenset()
    prefix: str = ""
    plays_alone: bool = False
    is_greedy: bool | None = None

    @property
    def is_thread_safe(self) -> bool:
        """Whether the run's policies are thread safe."""
        return self.inner.is_thread_safe

    @property
    def allows_batches(self) -> bool:
        """Whether several episodes can be played at once."""
        return self.inner.allows_batches and not self.plays_alone

    @property
    def played_by(self) -> str:
        """Whose code plays the run's policies."""
        return self.inner.played_by

    @property
    def users_parts(self) -> Sequence[object]:
        """The user's objects in the run's policies."""
        return self.inner.users_parts

    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        """Return the policy that plays every agent of `env` that is not hidden."""
        if self.is_greedy is not None:
            options = replace(options, deterministic=self.is_greedy, sample=not self.is_greedy)
        policy = self.inner.policy(self._as_shown(env), options)
        policy = GroupedPolicy(policy, self.groups, env) if self.groups else policy
        return _NamedPolicy(policy, self) if self.prefix or self.hidden else policy

    def check_env(self, env: EnvSpec) -> None:
        """Refuse an env with a group or agent that is shown, and that its policy cannot play."""
        self.inner.check_env(self._as_shown(env))

    def mode(self, options: PlayOptions) -> str:
        """Return how the run's actions are chosen."""
        return self.inner.mode(options)

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return each agent's policy in the episode with this seed, or "" for a hidden agent."""
        owners = self._owners(agents)
        names = dict(zip(owners, self.inner.policy_names(owners, seed), strict=True))
        return [
            "" if agent in self.hidden else self.prefix + names[_group_of(agent, self.groups)]
            for agent in agents
        ]

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        """Return the agent's part of the action space that its policy was trained on, if known."""
        if agent in self.hidden:
            return None
        group = _group_of(agent, self.groups)
        space = self.inner.action_space(group, self._owners(agents) if self.groups else agents)
        if group in self.groups and isinstance(space, Tuple):
            return space[self.groups[group].index(agent)]
        return space

    def _as_shown(self, env: EnvSpec) -> EnvSpec:
        return as_grouped(env, self.groups) if self.groups else EnvView(env, self.hidden)

    def _owners(self, agents: Sequence[AgentId]) -> list[AgentId]:
        seen = (agent for agent in agents if agent not in self.hidden)
        return list(dict.fromkeys(_group_of(agent, self.groups) for agent in seen))


@dataclass(frozen=True)
class GroupedPolicy:
    """Joins the members' observations, and splits each group's decision.

    A group decides for its absent members too, but the actions of their stand-ins are played.
    """

    inner: Policy
    groups: Groups
    env: EnvSpec

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        """Return the state of the groups' policies."""
        return self.inner.initial_state(seeds, explain), {}

    def branch(self, state: Any, lanes: int, agents: Collection[AgentId] | None) -> Any:
        """Return copies of the only lane of `state`, if the groups' policies can make them."""
        inner = branch_of(self.inner, state[0], lanes, None if self.groups else agents)
        return inner and (inner, {group: each.repeat(lanes) for group, each in state[1].items()})

    def act(self, step: Step, state: Any) -> Decisions:
        """Decide for every agent that acts in `step`. The state has each group's last action."""
        agents, (inner, last) = dict(step.agents), state
        overridden = {
            a: each for a, each in step.overridden.items() if _group_of(a, self.groups) == a
        }
        overridden |= {g: _as_taken(last[g], self.groups[g], step) for g in last}
        last.clear()
        for group, members in self.groups.items():
            if parts := [agents.pop(member) for member in members if member in agents]:
                agents[group] = _joined(parts, group, members)
        decisions = dict(self.inner.act(Step(step.time, agents, step.done, overridden), inner))
        for group in [group for group in self.groups if group in decisions]:
            joint, members = decisions.pop(group), self.groups[group]
            last[group] = joint.action
            for index, member in enumerate(members):
                space = self.env.agent_spec(member).action_space
                decisions[member] = _part(joint, index, len(members), space, agents[group].acts)
        return decisions


def _as_taken(chosen: Array, members: Sequence[AgentId], step: Step) -> tuple[Mask, Array]:
    """Return where others acted for some members of a group, and what the group did in all."""
    lanes, taken = np.zeros(len(chosen), bool), objects(list(chosen))
    for index, member in enumerate(members):
        theirs, actions = step.overridden.get(member, (lanes[:0], chosen))
        for lane in theirs.nonzero()[0].tolist():
            lanes[lane] = True
            taken[lane] = (*taken[lane][:index], actions[lane], *taken[lane][index + 1 :])
    return lanes, taken


def _joined(parts: list[AgentStep], group: AgentId, members: Sequence[AgentId]) -> AgentStep:
    acts, observed = parts[0].acts, parts[0].observed
    is_whole = len(parts) == len(members) or not acts.any()
    if not (is_whole and all(np.array_equal(each.acts, acts) for each in parts)):
        raise UserError(
            f"The env asks only some members of group {group!r} to act. As in RLlib, the env must "
            f"observe all or none of {listed(members)}."
        )
    observations = [tuple(each.observation_in(i) for each in parts) for i in range(len(acts))]
    return AgentStep(
        objects(observations),
        observed,
        acts,
        present=np.any([each.present for each in parts], axis=0),
        reward=np.sum([each.reward for each in parts], axis=0),
        left=np.all([each.left for each in parts], axis=0),
    )


def _part(
    joint: AgentDecision, index: int, count: int, space: Space | None, acts: Mask
) -> AgentDecision:
    """Return one member's part of a group's decision, with its Q values if there are any."""
    action = blank_column(space, len(acts))
    for lane in acts.nonzero()[0].tolist():
        action[lane] = joint.action[lane][index]
    if joint.q_values is None:
        return AgentDecision(action, joint.policy, value=joint.value)
    own = np.split(joint.q_values, count, axis=1)[index]
    return AgentDecision(action, joint.policy, value=np.fmax.reduce(own, axis=1), q_values=own)


@dataclass(frozen=True)
class _NamedPolicy:
    inner: Policy
    source: FittedSource

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        return self.inner.initial_state(seeds, explain)

    def branch(self, state: Any, lanes: int, agents: Collection[AgentId] | None) -> Any:
        return branch_of(self.inner, state, lanes, agents)

    def act(self, step: Step, state: Any) -> Decisions:
        if hidden := self.source.hidden:
            agents = {agent: each for agent, each in step.agents.items() if agent not in hidden}
            others = {agent: each for agent, each in step.overridden.items() if agent not in hidden}
            step = replace(step, agents=agents, overridden=others)
        decisions = self.inner.act(step, state)
        for decision in decisions.values():
            names = decision.policy.copy()  # The inner policy reuses its array on later steps.
            names[names.astype(bool)] = self.source.prefix + names[names.astype(bool)]
            decision.policy = names
        return decisions
