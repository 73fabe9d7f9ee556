"""The trained policies of one checkpoint. They need no env."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from visualizer.checkpoints.read import Checkpoint
from visualizer.checkpoints.unpickle import Pickled
from visualizer.config import LoadOptions, PlayOptions
from visualizer.core import AgentId, EnvSpec, Policy, Space
from visualizer.errors import UserError
from visualizer.policies.mapping import PolicyMapping
from visualizer.restore.algorithms import resolve_algorithm
from visualizer.restore.rebuild import rebuild
from visualizer.restore.run_config import config_for_play


class PolicySet(ABC):
    """A `PolicySource` made from a checkpoint. Each API stack has its own subclass.

    Attributes:
        checkpoint: What the files say.
        options: What the user asked to load.
        modules: The user's imported modules.
        config: The run's config, with the user's changes on top.
        algorithm: The algorithm's name, where it is known.
        mapping: Which policy plays which agent.
    """

    def __init__(
        self, checkpoint: Checkpoint, options: LoadOptions, modules: Sequence[ModuleType]
    ) -> None:
        self.checkpoint, self.options, self.modules = checkpoint, options, modules
        self.config: Mapping[str, Any] = config_for_play(checkpoint.config, options)
        self.algorithm = resolve_algorithm(checkpoint, options.run)
        self.mapping = self._restore_mapping()

    @property
    @abstractmethod
    def is_thread_safe(self) -> bool:
        """Whether inference runs none of the user's code, so that threads may share it."""

    @abstractmethod
    def trained_env(self) -> EnvSpec:
        """Return what the checkpoint itself says of the env, for play without one."""

    @abstractmethod
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        """Return the policy that plays every agent of `env`."""

    @abstractmethod
    def check_agent(self, env: EnvSpec, agent: AgentId, name: str) -> None:
        """Refuse an agent that the policy called `name` cannot play."""

    @abstractmethod
    def trained_action_space(self, name: str) -> Space | None:
        """Return the action space of the policy called `name`, where the files give it."""

    def check_env(self, env: EnvSpec) -> None:
        """Refuse an env with a declared agent that its policy cannot play."""
        for agent in env.agents:
            self.check_agent(env, agent, self.policy_name(agent, 0, env.agents))

    def may_join_agents(self, env: EnvSpec) -> bool:
        """Tell whether the user's code could make one agent's action from others' observations."""
        return False

    def mode(self, options: PlayOptions) -> str:
        """Return "deterministic" or "sampled"."""
        # {"explore": false} is how RLlib's own commands asked for greedy play.
        is_greedy = options.deterministic or (self.options.config or {}).get("explore") is False
        return "deterministic" if is_greedy else "sampled"

    def policy_name(self, agent: AgentId, seed: int, agents: Sequence[AgentId]) -> str:
        """Return the policy of `agent`, one of `agents`, in the episode with this seed."""
        return self.mapping.choose(agent, seed, agents)

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        """Return the action space that the policy of `agent` was trained on."""
        return self.trained_action_space(self.policy_name(agent, 0, agents))

    def _restore_mapping(self) -> PolicyMapping:
        names = list(self.checkpoint.policies)
        build = partial(PolicyMapping, names, self.options.policy_map or {})
        stored = self.config.get("policy_mapping_fn")
        if not isinstance(stored, Pickled) or len(names) == 1:
            return build()
        try:
            return build(rebuild(stored.fields.get("func", stored), self.modules))
        except UserError as error:
            reason = f"The run's mapping function cannot be used: {str(error).rstrip('.')}"
            return build(None, reason)
