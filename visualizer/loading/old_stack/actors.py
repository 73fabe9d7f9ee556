"""Old-stack policies as actors: preprocessor, filter, network and action post-processing."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from visualizer.core import AgentId, AgentTraits, Array, Space, UserError
from visualizer.loading.old_stack.reading import SavedPolicy
from visualizer.policies.actions import Sampler, clip, unsquash
from visualizer.policies.actor import Encoder, Output, Request
from visualizer.policies.past import Past
from visualizer.spaces import check_fit, flatten, leaves, map_leaves, to_batch

# RLlib takes any observation of these shapes for Atari's, whatever the env.
ATARI_RAM, ATARI_SCREEN = (128,), (210, 160, 3)


class OldActor:
    """What all kinds share. A kind adds `initial_state` and `forward`."""

    recalls = True  # whether the previous action and reward are inputs

    def __init__(self, saved: SavedPolicy, observation_space: Space, action_space: Space) -> None:
        self.saved, self.observation_space = saved, observation_space
        self.input_space = saved.input_space(observation_space)
        is_squashed = saved.family == "SAC" and saved.normalizes
        self.sampler = Sampler(action_space, "always" if is_squashed else "never")
        shapes = [leaf.shape for leaf in leaves(observation_space)]
        self._preprocesses = not saved.config.get("_disable_preprocessor_api")
        self._rescales = self._preprocesses and ATARI_RAM in shapes
        if self._preprocesses and ATARI_SCREEN in shapes:
            raise UserError(
                f"Policy {saved.name!r} sees Atari screens through RLlib's built-in wrappers, "
                "which is not supported. Pass --env with a factory that wraps the env itself."
            )

    def encoder(self, agent: AgentId, traits: AgentTraits) -> Encoder:
        check_fit(
            "observation", agent, self.saved.name, traits.observation_space, self.observation_space
        )
        check_fit("action", agent, self.saved.name, traits.action_space, self.sampler.space)
        return self._encode

    def for_env(self, leaf: Space, action: Array) -> Array:
        saved = self.saved
        if saved.clips and (saved.is_before_1_5 or not saved.normalizes):
            action = clip(leaf, action)
        return unsquash(leaf, action) if saved.normalizes else action

    def _encode(self, column: Array, past: Past) -> dict[str, Any]:
        inputs = {"observations": self._preprocess(column)}
        if self.recalls:
            limit, reward = self.saved.clips_reward, past.reward
            if limit:
                reward = np.sign(reward) if limit is True else reward.clip(-limit, limit)
            inputs |= {"prev_action": past.action, "prev_reward": reward.astype(np.float32)}
        return inputs

    def _preprocess(self, column: Array) -> Array:
        space, frozen = self.input_space, self.saved.filter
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
                f"The filter of policy {self.saved.name!r} has shape {np.shape(frozen.mean)}, but "
                f"the env's observations, {space}, have {array.shape[1:]}. Check --env and "
                "--env-config."
            )
        return frozen(array)


def _rescale_ram(leaf: Space, values: Array) -> Array:
    return (values.astype(np.float32) - 128) / 128 if leaf.shape == ATARI_RAM else values


class NetworkActor(OldActor):
    """A torch module that keeps the contract of `register_model`."""

    def __init__(
        self, saved: SavedPolicy, observation_space: Space, action_space: Space, network: nn.Module
    ) -> None:
        super().__init__(saved, observation_space, action_space)
        self._network: Any = network.eval()
        self._wants = list(inspect.signature(network.forward).parameters)[1:]
        self.recalls = "prev_action" in self._wants or "prev_reward" in self._wants

    def initial_state(self) -> Sequence[Array]:
        initial: Callable[[], list[torch.Tensor]] = getattr(self._network, "initial_state", list)
        return [part.detach().numpy() for part in initial()]

    @torch.inference_mode()
    def forward(self, request: Request) -> Output:
        observations = torch.from_numpy(request.inputs["observations"]).float()
        extras: dict[str, Any] = {}
        if "prev_action" in self._wants:
            extras["prev_action"] = torch.from_numpy(
                flatten(self.sampler.space, request.inputs["prev_action"])
            )
        if "prev_reward" in self._wants:
            extras["prev_reward"] = torch.from_numpy(request.inputs["prev_reward"])
        if request.state:
            logits, state = self._network(
                observations, [torch.from_numpy(part) for part in request.state], **extras
            )
        else:
            logits, state = self._network(observations, **extras), []
        if self._is_q_network:
            return greedy_output(logits.numpy(), request.explain)
        value, rows = None, request.explain
        if len(rows) and hasattr(self._network, "value"):
            value = self._network.value(observations[rows], [part[rows] for part in state])
        value = None if value is None else value.reshape(-1).numpy()
        return Output(logits.numpy(), None, [part.numpy() for part in state], value)

    @cached_property
    def _is_q_network(self) -> bool:
        return self.saved.family == "DQN" and isinstance(self.sampler.space, Discrete)


def greedy_output(q_values: Array, explain: Array) -> Output:
    return Output(actions=q_values.argmax(axis=1), value=q_values[explain].max(axis=1))
