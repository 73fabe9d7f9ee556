"""Which graphs a run needs, and the decisions that each must reproduce."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from visualizer.analyses.export import ExportOptions
from visualizer.analyses.export.check import Recorder, Trajectory, sampled_sights, shown
from visualizer.analyses.export.graph import Decider
from visualizer.core import AgentId, AgentSpec, DeclaredEnv, EnvSpec
from visualizer.errors import Flag, NotExportable, UserError
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import PlayOptions
from visualizer.policies.fitted import GroupedPolicy, as_grouped
from visualizer.policies.history import AgentHistory
from visualizer.portable.globs import exact_patterns
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.rllib.policy_set import PolicySet
from visualizer.rollout import run_episodes
from visualizer.spaces.batches import objects

_GREEDY = PlayOptions(deterministic=True)


@dataclass
class Role:
    """One policy with the agents that it treats alike. Each role gets a graph."""

    decider: Decider
    agents: list[AgentId]
    trajectories: list[Trajectory]
    is_sampled: bool  # whether its observations are samples of the space, and not from play


class ExportPlan:
    """Plays a run, and then finds the roles of each policy.

    Attributes:
        env: What the policies are shown of the env, with groups in the place of their members.
        groups: The members of each group.
    """

    def __init__(self, run: LoadedRun, policies: PolicySet, options: ExportOptions) -> None:
        self._policies, self._options = policies, options
        self._trajectories: dict[tuple[AgentId, str], list[Trajectory]] = {}
        self.groups = run.groups
        if run.env_if_loaded is None:
            self.env = policies.trained_env()
            return
        horizon = min(options.horizon, run.horizon or options.horizon)
        with closing(run.env.open()) as env, IsolatedRandomState(options.seed):
            self.env = as_grouped(env, self.groups) if self.groups else env
            recorder = Recorder(policies.policy(self.env, _GREEDY), self._trajectories)
            for seed in range(options.seed, options.seed + options.episodes):
                for _ in run_episodes(
                    env, GroupedPolicy(recorder, self.groups, env), [seed], horizon
                ):
                    pass

    def first_policies(self) -> dict[AgentId, str]:
        """Return the policy that plays each agent, in the first episode if that varies."""
        found: dict[AgentId, str] = {}
        for agent, policy in self._trajectories:
            found.setdefault(agent, policy)
        for agent in self.env.agents:
            if agent not in found:
                found[agent] = self._policies.mapping.choose(agent, 0, self.env.agents)
        return found

    def roles(self, name: str) -> list[Role]:
        """Return a policy's roles. It has several only if its agents' spaces or filters differ."""
        roles: list[Role] = []
        for agent, policies, env in self._seats(name):
            role = self._role(agent, name, policies, env)
            if same := next((each for each in roles if _are_alike(each, role)), None):
                same.agents.append(agent)
                same.trajectories.extend(role.trajectories)
            else:
                roles.append(role)
        return roles

    def _seats(self, name: str) -> Iterator[tuple[AgentId, PolicySet, EnvSpec]]:
        """Yield each agent of a policy, with policies and an env in which it plays that agent."""
        played = [agent for agent, policy in self._trajectories if policy == name]
        declared = self._policies.mapping.agents_of(name, self.env.agents)
        for agent in dict.fromkeys([*played, *declared] or [self._agent_for(name)]):
            is_played = agent in played
            yield (
                agent,
                self._policies if is_played else self._moved(agent, name),
                self._with(agent),
            )

    def _agent_for(self, name: str) -> AgentId:
        """Return an agent that fits a policy to which none is mapped, such as a league's past."""
        agents = list(self.first_policies())
        for agent in agents:
            with suppress(UserError):
                self._moved(agent, name).check_agent(self.env, agent, name)
                return agent
        return name

    def _moved(self, agent: AgentId, name: str) -> PolicySet:
        return self._policies.moved(dict.fromkeys(exact_patterns([agent]), name))

    def _with(self, agent: AgentId) -> EnvSpec:
        is_known = agent in self.env.agents or any(agent == each for each, _ in self._trajectories)
        return self.env if is_known else DeclaredEnv({agent: AgentSpec()}, True)

    def _role(self, agent: AgentId, name: str, policies: PolicySet, env: EnvSpec) -> Role:
        spec = env.agent_spec(agent)
        if spec.observation_space is None:
            spec = replace(spec, observation_space=policies.trained_observation_space(name))
        if spec.observation_space is None:
            raise NotExportable(f"the run does not store its spaces, so it needs {Flag('env')}")
        model = policies.whole_model(env, agent, name)
        trajectories, is_sampled = list(self._trajectories.get((agent, name), ())), False
        if not trajectories:
            others = (each[0] for (other, _), each in self._trajectories.items() if other == agent)
            sights = [(each.observation, each.reward) for each in next(others, ())]
            if is_sampled := not sights:
                options = self._options
                sights = sampled_sights(spec.observation_space, options.horizon, options.seed)
            trajectories = [shown(policies.policy(env, _GREEDY), agent, sights)]
        example = trajectories[0][0].observation
        decider = Decider(name, model, model.encoder(agent, spec), spec.observation_space, example)
        decider = replace(decider, samples=name not in policies.greedy_policies(self._options))
        return Role(decider, [agent], trajectories, is_sampled)


def _are_alike(first: Role, second: Role) -> bool:
    if first.decider.space != second.decider.space:
        return False
    seen = [each.observation for role in (first, second) for each in role.trajectories[0][:8]]
    return _encoded(first.decider, seen) == _encoded(second.decider, seen)


def _encoded(decider: Decider, observations: Sequence[Any]) -> bytes:
    model = decider.model
    history = AgentHistory(len(observations), model.distribution.space, model.initial_state())
    return pickle.dumps(decider.encode(objects(observations), history))
