"""The way from an agent's observations to its module."""

from dataclasses import dataclass
from typing import Any

from gymnasium.spaces import Dict
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from visualizer.core import AgentId, AgentTraits, Array, UserError
from visualizer.loading.new_stack.pipelines import Pipelines
from visualizer.loading.new_stack.stages import stages_for
from visualizer.policies.actor import Encoder
from visualizer.policies.past import Past
from visualizer.spaces import check_fit, to_batch


@dataclass(frozen=True)
class Inputs:
    team: Any
    pipelines: Pipelines

    def check(self, name: str, agent: AgentId, traits: AgentTraits) -> None:
        module = self.team[name]
        if not self.pipelines.outbound.connectors:
            check_fit("action", agent, name, traits.action_space, module.action_space)
        if type(self.team) is MultiRLModule:  # A user's own may put an encoder in between.
            reaching = self._spaces(name, agent, traits)[1]
            check_fit("observation", agent, name, reaching, module.observation_space)

    def encoder(self, name: str, agent: AgentId, traits: AgentTraits) -> Encoder:
        self.check(name, agent, traits)
        space = self._spaces(name, agent, traits)[0]
        stages = stages_for(self.pipelines.inbound.connectors, agent)

        def encode(column: Array, past: Past) -> Any:
            batch = to_batch(space, column)
            for stage in stages:
                batch = stage(batch, past)
            return batch

        return encode

    def _spaces(self, name: str, agent: Any, traits: AgentTraits) -> tuple[Any, Any]:
        """Of the agent's observations, before and after the run's connectors."""
        inbound, declared = self.pipelines.inbound, traits.observation_space
        if not inbound.connectors:
            space = self.team[name].observation_space if declared is None else declared
            return space, space
        before, after = inbound.input_observation_space, inbound.observation_space
        if not self.pipelines.is_multi_agent:
            return before, after
        if agent not in before.spaces:
            raise UserError(
                f"The env has an agent {agent!r} that it did not declare, and the run's "
                "connectors need each agent's space beforehand. Add it to `possible_agents`."
            )
        return before[agent], after.get(agent) if isinstance(after, Dict) else None
