"""`conv_to_fc_net`, the TensorFlow 1 model of the 2019 Harvest and Cleanup code."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from visualizer.core import Array
from visualizer.rllib.old_stack.kernels import CHANNELS, FILTERS, Layers, act, features
from visualizer.rllib.old_stack.layers import Dense, is_exporting, parameter
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import flat_size

HIDDEN = 32


class Trunk(nn.Module):
    """One convolution and two dense layers."""

    def __init__(self, arrays: list[Array], height: int, width: int) -> None:
        super().__init__()
        self.kernel, self.bias = parameter(arrays[0].transpose(3, 2, 0, 1)), parameter(arrays[1])
        # The first dense layer takes the feature maps with their padding, and has zero weights for
        # the padding.
        first = arrays[2].reshape(height, width, FILTERS, HIDDEN).transpose(3, 2, 0, 1)
        padded = np.pad(first, [(0, 0), (0, 0), (0, 0), (0, 1)]).reshape(HIDDEN, -1)
        self.first, self.second = Dense(padded, arrays[3]), Dense(arrays[4].T, arrays[5])

    def forward(self, images: Tensor) -> Tensor:
        """Return the features of [rows, height, width, 3] images."""
        if not is_exporting():
            return torch.from_numpy(features(_as_array(images), self.layers))
        maps = torch.conv2d(images.float().permute(0, 3, 1, 2), self.kernel, self.bias, padding=1)
        padded = nn.functional.pad(maps.relu(), (0, 1)).flatten(1)
        return self.second.forward(self.first.forward(padded).relu()).relu()

    @cached_property
    def layers(self) -> Layers:
        """The weights, as the compiled code takes them."""
        return _layers_of(self)


class ConvToFc(nn.Module):
    """A trunk and an LSTM for the policy, and a separate trunk for the value."""

    takes_bytes = True

    def __init__(self, arrays: list[Array], height: int, width: int) -> None:
        super().__init__()
        self.trunk = Trunk(arrays[:6], height, width)
        self.value_trunk = Trunk(arrays[-8:-2], height, width)
        kernel, bias, logits_kernel, logits_bias = arrays[6:10]
        self.cells = len(logits_kernel)
        self.gates = Dense(kernel.T, bias)
        self.logits = Dense(logits_kernel.T, logits_bias)
        self.critic = Dense(arrays[-2].T, arrays[-1])

    def initial_state(self) -> list[Tensor]:
        """Return zeros for the LSTM's output and cell."""
        return [torch.zeros(self.cells), torch.zeros(self.cells)]

    def forward(self, observations: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the logits and the new state."""
        if not is_exporting():
            images, output, cells = map(_as_array, (observations, *state))
            results = act(images, output, cells, self.trunk.layers, self._head)
            logits, *new_state = map(torch.from_numpy, results)
            return logits, new_state
        inputs = torch.cat([self.trunk.forward(observations), state[0]], dim=1)
        gates = self.gates.forward(inputs).reshape(-1, 4, self.cells)
        entry, candidate, forget, emit = gates.unbind(1)
        cell = (forget + 1).sigmoid() * state[1] + entry.sigmoid() * candidate.tanh()
        hidden = emit.sigmoid() * cell.tanh()
        return self.logits.forward(hidden), [hidden, cell]

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor:
        """Return the value estimates."""
        return self.critic.forward(self.value_trunk.forward(observations))

    @cached_property
    def _head(self) -> Layers:
        return _layers_of(self.gates) + _layers_of(self.logits)


def _layers_of(module: nn.Module) -> Layers:
    return tuple(each.numpy() for each in module.parameters())


def _as_array(values: Tensor) -> Array:
    return np.ascontiguousarray(values.numpy())


def build_conv_to_fc(weights: Weights) -> nn.Module:
    """Cut the flat vector of weights into the model's layers."""
    flat, image = weights.need("flat"), weights.observation_space.shape or ()
    if image[2:] != (CHANNELS,):
        raise weights.shape_error("conv", "takes an RGB image")
    cells = weights.model_config.get("lstm_cell_size", 256)
    actions = flat_size(weights.action_space)
    trunk = [(3, 3, image[2], FILTERS), (image[0] * image[1] * FILTERS, HIDDEN), (HIDDEN, HIDDEN)]
    actor = _with_biases([*trunk, (HIDDEN + cells, 4 * cells), (cells, actions)])
    critic = _with_biases([*trunk, (HIDDEN, 1)])
    shapes = [*actor, (), *critic]  # The scalar is PPO's KL coefficient.
    sizes = [math.prod(shape) for shape in shapes]
    if sum(sizes) != flat.size:
        fault = f"has {flat.size} values where {cells} LSTM cells make it {sum(sizes)}"
        raise weights.shape_error("flat", fault)
    parts = np.split(flat, np.cumsum(sizes)[:-1])
    arrays = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    return ConvToFc(arrays, image[0], image[1])


def _with_biases(kernels: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [shape for kernel in kernels for shape in (kernel, kernel[-1:])]
