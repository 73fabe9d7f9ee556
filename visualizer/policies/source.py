"""A policy source is anything that can act: the policies of a checkpoint, or a scripted rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

from visualizer.core import (
    AgentId,
    AgentSpec,
    EnvSpec,
    Policy,
    Space,
)
from visualizer.options.playing import PlayOptions


class PolicySource(Protocol):
    """What a lineup needs to know of anything that plays an agent."""

    @property
    def is_thread_safe(self) -> bool:
        """Whether several of its policies may act in threads of one process."""

    @property
    def allows_batches(self) -> bool:
        """Whether its policies keep episodes apart, so that several can be played at once."""

    @property
    def played_by(self) -> str:
        """Whose code turns observations into actions."""

    @property
    def users_parts(self) -> Sequence[object]:
        """The objects through which the user's code that plays can be reached."""

    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        """Return the policy that plays every agent of `env`."""

    def check_env(self, env: EnvSpec) -> None:
        """Refuse an env with a declared agent that its policy cannot play."""

    def mode(self, options: PlayOptions) -> str:
        """Return how it chooses actions, as run.json says it: "sampled", "scripted" and so on."""

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return the policy of each agent in the episode with this seed."""

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        """Return the action space that the policy of `agent` was trained on, if that is known."""


@dataclass(frozen=True)
class ScriptedSource(ABC):
    """A `PolicySource` that needs no checkpoint, and plays any agent by one rule.

    A subclass that is listed in `loading.entrants.SCRIPTED_KINDS` is valid wherever a reference is.

    Attributes:
        label: What tables and pictures call it.
    """

    label: str
    is_thread_safe = allows_batches = True
    played_by = ""  # It needs no checkpoint to be restored.
    copies_others: ClassVar[bool] = False  # If so, it decides last and sees `Step.chosen`.
    # If so, it is asked at every step before it takes an agent over, and its answers are dropped.
    has_memory: ClassVar[bool] = False

    @classmethod
    def is_named_by(cls, reference: object) -> bool:
        """Tell from the form of a reference whether it means a source of this kind."""
        return False

    @classmethod
    def from_reference(cls, reference: Any) -> Self:
        """Return the source that a reference of this kind means."""
        return cls(reference)

    @abstractmethod
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        """Return the policy that plays each agent in the lanes where it is not `replaced`."""

    def check_agent(self, env: EnvSpec, agent: AgentId, options: PlayOptions) -> None:  # noqa: B027
        """Refuse an agent that this source cannot play, before any episode starts."""

    def check_env(self, env: EnvSpec) -> None:  # noqa: B027
        """Accept any env, since only the agents in this source's own seats need to fit."""

    @property
    def users_parts(self) -> Sequence[object]:
        """The objects through which the user's code that plays can be reached."""
        return ()

    @property
    def policy_ids(self) -> list[str]:
        """Its label, which is the name of its only policy."""
        return [self.label]

    def source_for(self, env: object, pattern: str, agents: Sequence[AgentId]) -> Self:
        """Return this source, which needs no fitting to its seats."""
        return self

    def description(self) -> dict[str, Any] | None:
        """Return an entry for run.json with a "sha256", if results depend on more than a name."""
        return None

    def mode(self, options: PlayOptions) -> str:
        """Return how it chooses actions."""
        return "random"

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return its label for every agent."""
        return [self.label] * len(agents)

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        """Return None, since it was trained on no action space."""
        return None


@dataclass(frozen=True)
class EnvView:
    """An `EnvSpec` as one source sees it.

    Attributes:
        env: The whole env.
        hidden: The agents that the source is not shown.
        trained: Gives the action spaces that the env does not declare.
    """

    env: EnvSpec
    hidden: frozenset[AgentId] = frozenset()
    trained: PolicySource | None = None

    @property
    def agents(self) -> Sequence[AgentId]:
        """The env's agents, without the hidden ones."""
        return [agent for agent in self.env.agents if agent not in self.hidden]

    @property
    def is_single_agent(self) -> bool:
        """Whether the env has gymnasium's API."""
        return self.env.is_single_agent

    @property
    def example(self) -> Any:
        """One copy of the user's own env."""
        return self.env.example

    def agent_spec(self, agent: AgentId) -> AgentSpec:
        """Return what is known about `agent`."""
        spec = self.env.agent_spec(agent)
        if spec.action_space is None and self.trained:
            return replace(spec, action_space=self.trained.action_space(agent, self.env.agents))
        return spec

    def copy_in(self, lane: int) -> Any:
        """Return the user's env object that a lane is playing in."""
        return self.env.copy_in(lane)
