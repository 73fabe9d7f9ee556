"""The way from an agent's observations to its module."""

from dataclasses import dataclass
from typing import Any

from gymnasium.spaces import Dict
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from visualizer.core import AgentId, AgentSpec, Array
from visualizer.errors import UserError
from visualizer.policies.history import AgentHistory
from visualizer.policies.model import Encoder
from visualizer.rllib.new_stack.batched_connectors import batched_transforms
from visualizer.rllib.new_stack.pipelines import Pipelines
from visualizer.spaces.batches import check_fit, to_batch, with_dtypes


@dataclass(frozen=True)
class Inputs:
    """Checks and encodes observations for the modules."""

    multi_module: Any
    pipelines: Pipelines

    def check(self, name: str, agent: AgentId, agent_spec: AgentSpec) -> None:
        """Refuse an agent whose spaces, after the connectors, do not fit the module `name`."""
        module = self.multi_module[name]
        if not self.pipelines.module_to_env.connectors:
            check_fit("action", agent, name, agent_spec.action_space, module.action_space)
        # A MultiRLModule of the user's may put an encoder before the module.
        if type(self.multi_module) is MultiRLModule:
            reaching = self._spaces(name, agent, agent_spec)[1]
            check_fit("observation", agent, name, reaching, module.observation_space)

    def encoder(self, name: str, agent: AgentId, agent_spec: AgentSpec) -> Encoder:
        """Return the batched equivalent of the run's connectors, for one agent."""
        self.check(name, agent, agent_spec)
        space = self._spaces(name, agent, agent_spec)[0]
        transforms = batched_transforms(self.pipelines.env_to_module.connectors, agent)

        def encode(column: Array, history: AgentHistory) -> Any:
            batch = to_batch(space, column)
            if not self.pipelines.is_multi_agent:  # RLlib steps these through a vector env.
                batch = with_dtypes(space, batch)
            for transform in transforms:
                batch = transform(batch, history)
            return batch

        return encode

    def _spaces(self, name: str, agent: Any, agent_spec: AgentSpec) -> tuple[Any, Any]:
        """Return the space of the agent's observations before and after the run's connectors."""
        env_to_module, declared = self.pipelines.env_to_module, agent_spec.observation_space
        if not env_to_module.connectors:
            space = self.multi_module[name].observation_space if declared is None else declared
            return space, space
        before, after = env_to_module.input_observation_space, env_to_module.observation_space
        if not self.pipelines.is_multi_agent:
            return before, after
        if agent not in before.spaces:
            raise UserError(
                f"The env has an agent {agent!r} that it did not declare, and the run's "
                "connectors need each agent's space beforehand. Add it to `possible_agents`."
            )
        return before[agent], after.get(agent) if isinstance(after, Dict) else None
