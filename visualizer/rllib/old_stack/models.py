"""What all old-stack models share: preprocessor, filter, exploration and action post-processing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from visualizer.core import AgentId, AgentSpec, Array, Space
from visualizer.errors import Flag, NotExportable, UserError
from visualizer.policies.distributions import ActionDistribution, clip, unsquash
from visualizer.policies.history import AgentHistory
from visualizer.policies.model import Encoder, Encoders, ModelInput, ModelOutput
from visualizer.policies.random_play import draws_for, uniform_actions
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.old_stack.preprocessing import Preprocessor, rllibs_preprocessor
from visualizer.spaces.batches import check_fit


class OldStackModel(ABC):
    """The preprocessor, filter and action post-processing. A subclass adds the network."""

    uses_previous = True  # whether the previous action and reward are inputs
    # whether the network takes observations that are not preprocessed unchanged
    keeps_structure = True

    def __init__(self, policy: PolicyState, observation_space: Space, action_space: Space) -> None:
        self.policy, self.observation_space = policy, observation_space
        self.input_space = policy.input_space(observation_space)
        self.unsquashes = policy.normalizes
        is_squashed = policy.head == "sac" and policy.normalizes
        self.distribution = ActionDistribution(action_space, "always" if is_squashed else "never")
        self._encoders = Encoders(self._new_encoder, by_agent=False)

    @abstractmethod
    def initial_state(self) -> Sequence[Array]:
        """Return one agent's recurrent state at the start of an episode."""

    @abstractmethod
    def forward(self, model_input: ModelInput) -> ModelOutput:
        """Run the model on a batch."""

    def encoder(self, agent: AgentId, agent_spec: AgentSpec) -> Encoder:
        """Return what preprocesses this agent's observations. Refuse an agent that does not fit."""
        return self._encoders(agent, agent_spec)

    def _new_encoder(self, agent: AgentId, agent_spec: AgentSpec) -> Encoder:
        check_fit(
            "observation",
            agent,
            self.policy.name,
            agent_spec.observation_space,
            self.observation_space,
        )
        check_fit(
            "action", agent, self.policy.name, agent_spec.action_space, self.distribution.space
        )
        # Use the env's space, which knows where its discrete parts start. Not every version stores
        # that.
        declared = agent_spec.observation_space
        space = self.input_space if declared is None else self.policy.input_space(declared)
        return partial(self._encode, Preprocessor(self.policy, space, self.keeps_structure))

    def refuse_python_parts(self) -> None:
        """Raise `NotExportable` if a step of this model is Python code that no graph can hold."""
        if preprocessor := rllibs_preprocessor(self.policy, self.input_space):
            raise NotExportable(f"RLlib's {type(preprocessor).__name__} prepares its observations")

    def for_export(self) -> "OldStackModel":
        """Return the model in a form that torch can trace."""
        return self

    def for_env(self, leaf: Space, action: Array) -> Array:
        """Unsquash or clip one part of the actions, as this Ray version did."""
        if not isinstance(leaf, Box):
            return action
        policy = self.policy
        if policy.clips and policy.is_before(1, 5):
            action = clip(leaf, action)
        if policy.normalizes:
            action = unsquash(leaf, action)
        # Only connectors both unsquash and clip, which matters if a bound is infinite.
        is_clipped = policy.clips and (policy.connectors or not policy.normalizes)
        return clip(leaf, action) if is_clipped else action

    def explore(self, output: ModelOutput, model_input: ModelInput) -> ModelOutput:
        """Apply the policy's exploration to a network's logits or Q values."""
        exploration, scores = self.policy.exploration, output.logits
        assert scores is not None
        if self.policy.head == "ddpg" and model_input.greedy:
            return output._replace(logits=None, actions=scores)
        if self.policy.head == "q_values" and isinstance(self.distribution.space, Discrete):
            output = output._replace(value=scores[model_input.explain].max(axis=1), q_values=scores)
            if model_input.greedy:
                return output._replace(logits=None, actions=scores.argmax(axis=1))
        if model_input.greedy:
            return output
        if exploration.kind == "random":
            space = self.distribution.space
            actions = uniform_actions(space, model_input.uniform(draws_for(space)))
            return output._replace(logits=None, actions=actions)
        if exploration.kind == "other" or self.policy.head == "ddpg":
            raise UserError(
                f"Policy {self.policy.name!r} explores with {exploration.name}, which is not "
                f"supported. Pass {Flag('deterministic', True)} to play it without exploration."
            )
        temperature = exploration.temperature
        return output if temperature == 1 else output._replace(logits=scores / temperature)

    def _encode(
        self, preprocess: Preprocessor, column: Array, history: AgentHistory
    ) -> dict[str, Any]:
        inputs = {"observations": preprocess(column)}
        if self.uses_previous:
            limit, reward = self.policy.clips_reward, history.reward
            if limit:
                reward = np.sign(reward) if limit is True else reward.clip(-limit, limit)
            inputs |= {"prev_action": history.action, "prev_reward": reward.astype(np.float32)}
        return inputs
