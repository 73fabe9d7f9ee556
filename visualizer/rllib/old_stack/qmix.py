"""QMIX and VDN: one recurrent Q network for all members of a group. Acting needs no mixer."""

from collections.abc import Sequence

import numpy as np
import torch
from gymnasium.spaces import Dict, Discrete, Tuple
from torch import nn
from typing_extensions import override

from visualizer.core import Array, Space
from visualizer.errors import Flag, UserError
from visualizer.policies.model import ModelInput, ModelOutput
from visualizer.rllib.old_stack.default_models import leaf_starts
from visualizer.rllib.old_stack.layers import Chain, parameter, torch_layer
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import flat_size, leaves


class QMixModel(OldStackModel):
    """Plays a group. Its output has the Q values of each member, one member after another."""

    uses_previous = keeps_structure = False

    def __init__(self, policy: PolicyState, observation_space: Space, action_space: Space) -> None:
        super().__init__(policy, observation_space, action_space)
        if not (isinstance(self.input_space, Tuple) and isinstance(action_space, Tuple)):
            raise UserError(
                f"Policy {policy.name!r} belongs to QMIX and plays a group, but the env's spaces "
                f"are {observation_space} and {action_space}. Pass {Flag('env')} with a factory "
                "that calls with_agent_groups, as training did."
            )
        if policy.model.get("custom_model"):
            raise UserError(
                f"Policy {policy.name!r} is a custom QMIX model, which is not supported."
            )
        member, actions = self.input_space[0], action_space[0]
        weights = Weights(policy.arrays, policy.name, policy.model, member, actions)
        self._members = len(action_space)
        self._seen, self._mask = _places(member, "obs"), _places(member, "action_mask")
        features = Chain(weights, (len(self._seen),)).dense(torch_layer(weights, "fc1"), "relu")
        q_values = Chain(weights, features.shape).dense(torch_layer(weights, "fc2"))
        if actions != Discrete(q_values.size):
            raise weights.shape_error("fc2", f"gives {q_values.size} outputs")
        self._features, self._q_values = features.build(), q_values.build()
        self._cell = nn.GRUCell(features.size, features.size, device="meta")
        for name in list(self._cell.state_dict()):
            setattr(self._cell, name, parameter(weights.need(f"rnn.{name}")))
        weights.check_all_used(not_needed="^$")

    @override
    def initial_state(self) -> Sequence[Array]:
        return [np.zeros((self._members, self._cell.hidden_size), np.float32)]

    @override
    @torch.inference_mode()
    def forward(self, model_input: ModelInput) -> ModelOutput:
        (before,) = model_input.state
        flat = np.asarray(model_input.inputs["observations"], np.float32)
        flat = flat.reshape(len(flat) * self._members, -1)
        seen = flat if len(self._seen) == flat.shape[1] else flat[:, self._seen]
        features = self._features(torch.from_numpy(np.ascontiguousarray(seen)))
        hidden = self._cell(features, torch.from_numpy(before).flatten(0, 1))
        scores = self._q_values(hidden).numpy()
        if len(self._mask):
            scores = np.where(flat[:, self._mask] == 0, -np.inf, scores)
        rows = len(before)
        q_values = np.where(np.isneginf(scores), np.nan, scores).reshape(rows, -1)
        state = [hidden.numpy().reshape(before.shape)]
        if model_input.greedy:
            actions = tuple(scores.argmax(axis=1).reshape(rows, -1).T)
            return ModelOutput(actions=actions, state=state, q_values=q_values)
        output = ModelOutput(scores.reshape(rows, -1), state=state, q_values=q_values)
        return self.explore(output, model_input)


def _places(member: Space, key: str) -> Array:
    """Return where one part of a member's observation lies in the flattened observation.

    An observation that is not a Dict has only the part "obs".
    """
    if not isinstance(member, Dict):
        return np.arange(flat_size(member) * (key == "obs"))
    owners = [name for name in sorted(member) for _ in leaves(member[name])]
    parts = zip(owners, leaf_starts(member), leaves(member), strict=True)
    spans = (range(start, start + flat_size(leaf)) for name, start, leaf in parts if name == key)
    return np.array([place for span in spans for place in span], int)
