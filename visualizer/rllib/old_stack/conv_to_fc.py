"""`conv_to_fc_net`, the TensorFlow 1 model of the 2019 Harvest and Cleanup code.

It has a trunk and an LSTM for the policy, and a separate trunk for the value. It plays without
torch, whose import would take longer than an episode.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from visualizer.core import Array, Space
from visualizer.policies.model import ModelInput, ModelOutput
from visualizer.rllib.old_stack.kernels import CHANNELS, FILTERS, Layers, act, features
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import flat_size

HIDDEN = 32


class ConvToFc(NamedTuple):
    """The network. Its weights have torch's layout, with the outputs first."""

    trunk: Layers  # one convolution and two dense layers
    head: Layers  # the LSTM's gates, and the logits
    value_trunk: Layers
    critic: Layers

    def initial_state(self) -> list[Array]:
        """Return zeros for the LSTM's output and cells."""
        return list(np.zeros((2, self.head[2].shape[1]), np.float32))

    def forward(self, images: Array, state: Sequence[Array]) -> tuple[Array, list[Array]]:
        """Return the logits and the new state, for [rows, height, width, 3] images."""
        output, cells = map(np.ascontiguousarray, state)
        logits, *new_state = act(_for_kernels(images), output, cells, self.trunk, self.head)
        return logits, new_state

    def value(self, images: Array) -> Array:
        """Return the value estimates."""
        (weight,), bias = self.critic
        return np.asarray(features(_for_kernels(images), self.value_trunk) @ weight + bias)


class ConvToFcModel(OldStackModel):
    """A policy with this network."""

    uses_previous = keeps_structure = False

    def __init__(self, policy: PolicyState, observation_space: Space, action_space: Space) -> None:
        super().__init__(policy, observation_space, action_space)
        self._network = build_conv_to_fc(
            Weights(policy.arrays, policy.name, policy.model, self.input_space, action_space)
        )

    @override
    def initial_state(self) -> Sequence[Array]:
        return self._network.initial_state()

    @override
    def forward(self, model_input: ModelInput) -> ModelOutput:
        images, rows = model_input.inputs["observations"], model_input.explain
        logits, state = self._network.forward(images, model_input.state)
        value = self._network.value(images[rows]) if len(rows) else None
        return self.explore(ModelOutput(logits, None, state, value), model_input)

    @override
    def for_export(self) -> OldStackModel:
        from visualizer.rllib.old_stack.conv_to_fc_in_torch import TorchConvToFc
        from visualizer.rllib.old_stack.torch_model import TorchNetworkModel

        spaces = self.observation_space, self.distribution.space
        return TorchNetworkModel(self.policy, *spaces, TorchConvToFc(*self._network))


def build_conv_to_fc(weights: Weights) -> ConvToFc:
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
    actor_trunk, value_trunk = (_trunk(each, image) for each in (arrays[:6], arrays[-8:-2]))
    return ConvToFc(actor_trunk, _transposed(arrays[6:10]), value_trunk, _transposed(arrays[-2:]))


def _trunk(arrays: list[Array], image: tuple[int, ...]) -> Layers:
    kernel, bias, first, *rest = arrays
    # TensorFlow lists the feature maps pixel by pixel, and the kernels list them filter by filter.
    by_filter = first.reshape(*image[:2], FILTERS, HIDDEN).transpose(2, 0, 1, 3)
    return _transposed([kernel.swapaxes(0, 1), bias, by_filter.reshape(-1, HIDDEN), *rest])


def _transposed(arrays: list[Array]) -> Layers:
    return tuple(np.array(each.T, np.float32, order="C") for each in arrays)


def _for_kernels(images: Array) -> Array:
    return np.ascontiguousarray(images, np.uint8 if images.dtype == np.uint8 else np.float32)


def _with_biases(kernels: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [shape for kernel in kernels for shape in (kernel, kernel[-1:])]
