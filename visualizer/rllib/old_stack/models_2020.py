"""`baseline_lstm`, `moa_lstm` and `scm_lstm`, the models of the 2020 Harvest and Cleanup code.

All three act in the same way. Their layers for social influence and curiosity only served to
compute rewards in training.
"""

import math
import re

import torch
from gymnasium.spaces import Dict
from torch import Tensor, nn

from visualizer.rllib.old_stack.layers import Chain, Dense, keras_layer
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import flat_size

VIEW = "curr_obs"  # This key comes first in a flat observation.


class ConvLSTM(nn.Module):
    """A convolution and two dense layers, then an LSTM with both heads."""

    def __init__(self, weights: Weights, shape: tuple[int, ...]) -> None:
        super().__init__()
        is_baseline = "policy/kernel" in weights
        scope = "default_model" if is_baseline else "policy"
        trunk = Chain(weights, shape).convolution(
            keras_layer(weights, "conv0"), 1, "relu", padded=False
        )
        for number in (1, 2):
            trunk = trunk.dense(keras_layer(weights, f"fc_{number}_{scope}"), "tanh")
        # Later versions of TensorFlow put the cell's name, with a counter, after the layer's name.
        found = (re.fullmatch(r"(lstm(/lstm_cell(_\d+)?)?)/kernel", name) for name in weights)
        cell = next((match[1] for match in found if match), "lstm")
        recurrent = weights.need(f"{cell}/recurrent_kernel")
        memory = Chain(weights, (len(recurrent),))
        logits = memory.dense(keras_layer(weights, "policy" if is_baseline else "action_logits"))
        if logits.size != flat_size(weights.action_space):
            raise weights.shape_error("logits", f"gives {logits.size} outputs")
        self.shape, self.cells = shape, len(recurrent)
        self.from_features = trunk.dense(keras_layer(weights, cell)).build()
        self.from_state = Dense(recurrent.T, 0 * recurrent[0])
        self.logits, self.critic = (
            logits.build(),
            memory.dense(keras_layer(weights, "value_out")).build(),
        )

    def initial_state(self) -> list[Tensor]:
        """Return zeros for the LSTM's output and cell."""
        return [torch.zeros(self.cells), torch.zeros(self.cells)]

    def forward(self, observations: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the logits and the new state."""
        views = observations[:, : math.prod(self.shape)].reshape(-1, *self.shape) / 255
        gates = self.from_features(views) + self.from_state(state[0])
        entry, forget, candidate, output = gates.chunk(4, dim=1)
        cell = _hard_sigmoid(forget) * state[1] + _hard_sigmoid(entry) * candidate.tanh()
        hidden = _hard_sigmoid(output) * cell.tanh()
        return self.logits(hidden), [hidden, cell]

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor:
        """Return the value estimates, given the state after this step."""
        value: Tensor = self.critic(state[0])
        return value


def build_model_2020(weights: Weights) -> nn.Module:
    """Build any of the three models from its weights."""
    space = weights.observation_space
    if not (isinstance(space, Dict) and next(iter(space), None) == VIEW):
        raise weights.shape_error("conv0", f"takes the 2020 edition's dict, with {VIEW} first")
    return ConvLSTM(weights, space[VIEW].shape or ())


def _hard_sigmoid(inputs: Tensor) -> Tensor:
    """Apply Keras's hard sigmoid, whose slope differs from torch's."""
    return (0.2 * inputs + 0.5).clamp(0, 1)
