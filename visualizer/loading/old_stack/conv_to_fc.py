"""`conv_to_fc_net`, the TensorFlow 1 model of the 2019 Harvest and Cleanup code."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from visualizer.core import Array
from visualizer.loading.old_stack.layers import parameter
from visualizer.loading.old_stack.weights import Weights
from visualizer.spaces import flat_size

FILTERS, HIDDEN = 6, 32


class Trunk(nn.Module):
    def __init__(self, arrays: list[Array]) -> None:
        super().__init__()
        kernel = parameter(arrays[0]).permute(3, 2, 0, 1)
        self.kernel, self.bias = (
            kernel.contiguous(memory_format=torch.channels_last),
            parameter(arrays[1]),
        )
        self.dense = [
            (parameter(bias), parameter(kernel)) for kernel, bias in (arrays[2:4], arrays[4:6])
        ]

    def forward(self, images: Tensor) -> Tensor:
        # Channels stay last in memory throughout, so neither permutation copies.
        maps = functional.conv2d(images.permute(0, 3, 1, 2), self.kernel, self.bias, padding=1)
        features = maps.permute(0, 2, 3, 1).flatten(1).relu_()
        for bias, kernel in self.dense:
            features = torch.addmm(bias, features, kernel).relu_()
        return features


class ConvToFc(nn.Module):
    def __init__(self, arrays: list[Array]) -> None:
        super().__init__()
        self.trunk, self.value_trunk = Trunk(arrays[:6]), Trunk(arrays[-8:-2])
        kernel, bias, logits_kernel, logits_bias = arrays[6:10]
        self.cells = len(logits_kernel)
        # TensorFlow adds 1 to the forget gate. Since tanh(x) = 2 sigmoid(2x) - 1, doubling the
        # candidate's weights lets one sigmoid serve all four gates.
        forget, double = np.repeat([0, 0, 1, 0], self.cells), np.repeat([1, 2, 1, 1], self.cells)
        self.gates = parameter((bias + forget) * double), parameter(kernel * double)
        self.logits = parameter(logits_bias), parameter(logits_kernel)
        self.critic = parameter(arrays[-1]), parameter(arrays[-2])

    def initial_state(self) -> list[Tensor]:
        return [torch.zeros(self.cells), torch.zeros(self.cells)]

    def forward(self, observations: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        inputs = torch.cat([self.trunk(observations), state[0]], dim=1)
        gates = torch.addmm(self.gates[0], inputs, self.gates[1]).sigmoid_()
        enter, candidate, forget, leave = gates.chunk(4, dim=1)
        cell = (forget * state[1]).addcmul_(enter, candidate, value=2).sub_(enter)
        hidden = cell.tanh().mul_(leave)
        return torch.addmm(self.logits[0], hidden, self.logits[1]), [hidden, cell]

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor:
        return torch.addmm(self.critic[0], self.value_trunk(observations), self.critic[1])


def build_conv_to_fc(weights: Weights) -> nn.Module:
    flat, image = weights.need("flat"), weights.observation_space.shape or ()
    if len(image) != 3:
        raise weights.misfit("conv", "takes an image")
    cells, actions = (
        weights.model_config.get("lstm_cell_size", 256),
        flat_size(weights.action_space),
    )
    trunk = [(3, 3, image[2], FILTERS), (image[0] * image[1] * FILTERS, HIDDEN), (HIDDEN, HIDDEN)]
    actor = _with_biases([*trunk, (HIDDEN + cells, 4 * cells), (cells, actions)])
    critic = _with_biases([*trunk, (HIDDEN, 1)])
    shapes = [*actor, (), *critic]  # the scalar is PPO's KL coefficient
    sizes = [math.prod(shape) for shape in shapes]
    if sum(sizes) != flat.size:
        fault = f"has {flat.size} values where {cells} LSTM cells make it {sum(sizes)}"
        raise weights.misfit("flat", fault)
    parts = np.split(flat, np.cumsum(sizes)[:-1])
    return ConvToFc([part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])


def _with_biases(kernels: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [shape for kernel in kernels for shape in (kernel, kernel[-1:])]
