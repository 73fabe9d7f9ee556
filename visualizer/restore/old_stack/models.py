"""Old-stack policies as models: preprocessor, filter, network and action post-processing."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from visualizer.core import AgentId, AgentSpec, Array, Space
from visualizer.errors import UserError
from visualizer.policies.distributions import ActionDistribution, clip, unsquash
from visualizer.policies.history import AgentHistory
from visualizer.policies.model import Encoder, ModelInput, ModelOutput
from visualizer.restore.old_stack.policy_state import PolicyState
from visualizer.spaces import check_fit, flatten, leaves, map_leaves, to_batch

# RLlib takes any observation of these shapes for Atari's, whatever the env.
ATARI_RAM, ATARI_SCREEN = (128,), (210, 160, 3)


class OldStackModel:
    """The preprocessor, filter and action post-processing. A subclass adds the network."""

    uses_previous = True  # whether the previous action and reward are inputs

    def __init__(self, policy: PolicyState, observation_space: Space, action_space: Space) -> None:
        self.policy, self.observation_space = policy, observation_space
        self.input_space = policy.input_space(observation_space)
        is_squashed = policy.head == "sac" and policy.normalizes
        self.distribution = ActionDistribution(action_space, "always" if is_squashed else "never")
        shapes = [leaf.shape for leaf in leaves(observation_space)]
        self._preprocesses = not policy.config.get("_disable_preprocessor_api")
        self._rescales = self._preprocesses and ATARI_RAM in shapes
        if self._preprocesses and ATARI_SCREEN in shapes:
            raise UserError(
                f"Policy {policy.name!r} sees Atari screens through RLlib's built-in wrappers, "
                "which is not supported. Pass --env with a factory that wraps the env itself."
            )

    def encoder(self, agent: AgentId, agent_spec: AgentSpec) -> Encoder:
        """Return what preprocesses this agent's observations. Refuse an agent that does not fit."""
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
        return self._encode

    def for_env(self, leaf: Space, action: Array) -> Array:
        """Unsquash or clip one part of the actions, as this Ray version did."""
        policy = self.policy
        if policy.clips and (policy.is_before_1_5 or not policy.normalizes):
            action = clip(leaf, action)
        return unsquash(leaf, action) if policy.normalizes else action

    def _encode(self, column: Array, history: AgentHistory) -> dict[str, Any]:
        inputs = {"observations": self._preprocess(column)}
        if self.uses_previous:
            limit, reward = self.policy.clips_reward, history.reward
            if limit:
                reward = np.sign(reward) if limit is True else reward.clip(-limit, limit)
            inputs |= {"prev_action": history.action, "prev_reward": reward.astype(np.float32)}
        return inputs

    def _preprocess(self, column: Array) -> Array:
        space, frozen = self.input_space, self.policy.filter
        batch = to_batch(space, column)
        if self._rescales:
            batch = map_leaves(_rescale_ram, space, batch)
        array: Array = batch
        if not isinstance(space, Box):
            # An OrderedDict is joined in its own order, any other dict in sorted order.
            array = flatten(space, batch, sort_keys=not self._preprocesses)
        if frozen is None:
            return array
        if np.shape(frozen.mean) != array.shape[1:]:
            raise UserError(
                f"The filter of policy {self.policy.name!r} has shape {np.shape(frozen.mean)}, but "
                f"the env's observations, {space}, have {array.shape[1:]}. Check --env and "
                "--env-config."
            )
        return frozen(array)


def _rescale_ram(leaf: Space, values: Array) -> Array:
    return (values.astype(np.float32) - 128) / 128 if leaf.shape == ATARI_RAM else values


class TorchNetworkModel(OldStackModel):
    """A torch module that keeps the contract of `register_model`."""

    def __init__(
        self, policy: PolicyState, observation_space: Space, action_space: Space, network: nn.Module
    ) -> None:
        super().__init__(policy, observation_space, action_space)
        self._network: Any = network.eval()
        self._wants = list(inspect.signature(network.forward).parameters)[1:]
        self.uses_previous = "prev_action" in self._wants or "prev_reward" in self._wants

    def initial_state(self) -> Sequence[Array]:
        """Return the network's initial state, if it has one."""
        initial: Callable[[], list[torch.Tensor]] = getattr(self._network, "initial_state", list)
        return [part.detach().numpy() for part in initial()]

    @torch.inference_mode()
    def forward(self, model_input: ModelInput) -> ModelOutput:
        """Run the network with the inputs that its `forward` names."""
        observations = torch.from_numpy(model_input.inputs["observations"]).float()
        extras: dict[str, Any] = {}
        if "prev_action" in self._wants:
            extras["prev_action"] = torch.from_numpy(
                flatten(self.distribution.space, model_input.inputs["prev_action"])
            )
        if "prev_reward" in self._wants:
            extras["prev_reward"] = torch.from_numpy(model_input.inputs["prev_reward"])
        if model_input.state:
            logits, state = self._network(
                observations, [torch.from_numpy(part) for part in model_input.state], **extras
            )
        else:
            logits, state = self._network(observations, **extras), []
        if self._is_q_network:
            return greedy_output(logits.numpy(), model_input.explain)
        value, rows = None, model_input.explain
        if len(rows) and hasattr(self._network, "value"):
            value = self._network.value(observations[rows], [part[rows] for part in state])
        value = None if value is None else value.reshape(-1).numpy()
        return ModelOutput(logits.numpy(), None, [part.numpy() for part in state], value)

    @cached_property
    def _is_q_network(self) -> bool:
        return self.policy.head == "q_values" and isinstance(self.distribution.space, Discrete)


def greedy_output(q_values: Array, explain: Array) -> ModelOutput:
    """Take the action with the highest Q value."""
    return ModelOutput(actions=q_values.argmax(axis=1), value=q_values[explain].max(axis=1))
