"""The policies of one run as they play beside those of other runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from visualizer.core import AgentId, Decisions, EnvSpec, Mask, Policy, Space, Step, branch_of
from visualizer.options.playing import PlayOptions
from visualizer.policies.source import EnvView, PolicySource


@dataclass(frozen=True, eq=False)
class NamedSource:
    """A `PolicySource` whose policies' names say which run they are from.

    Attributes:
        inner: The run's policies.
        prefix: What goes before each policy's id, such as "demo@14::".
        hidden: Agents that others play, and that `inner` cannot play. It does not see them.
        allows_batches: Whether several episodes can be played at once.
    """

    inner: PolicySource
    prefix: str = ""
    hidden: frozenset[AgentId] = frozenset()
    allows_batches: bool = True

    @property
    def is_thread_safe(self) -> bool:
        """Whether the run's policies are thread safe."""
        return self.inner.is_thread_safe

    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        """Return the policy that plays every agent of `env` that is not hidden."""
        return _NamedPolicy(self.inner.policy(EnvView(env, self.hidden), options), self)

    def check_env(self, env: EnvSpec) -> None:
        """Refuse an env with an agent that is not hidden, and that its policy cannot play."""
        self.inner.check_env(EnvView(env, self.hidden))

    def mode(self, options: PlayOptions) -> str:
        """Return how the run's actions are chosen."""
        return self.inner.mode(options)

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return each agent's policy in the episode with this seed, or "" for a hidden agent."""
        seen = [agent for agent in agents if agent not in self.hidden]
        names = dict(zip(seen, self.inner.policy_names(seen, seed), strict=True))
        return [self.prefix + names[agent] if agent in names else "" for agent in agents]

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        """Return the action space that the policy of `agent` was trained on, if that is known."""
        return None if agent in self.hidden else self.inner.action_space(agent, agents)


@dataclass(frozen=True)
class _NamedPolicy:
    inner: Policy
    source: NamedSource

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        return self.inner.initial_state(seeds, explain)

    def branch(self, state: Any, lanes: int) -> Any:
        return branch_of(self.inner, state, lanes)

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
