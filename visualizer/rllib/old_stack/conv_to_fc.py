"""`conv_to_fc_net`, the TensorFlow 1 model of the 2019 Harvest and Cleanup code.

It has a trunk and an LSTM for the policy, and a separate trunk for the value. It plays without
torch, whose import would take longer than an episode.
"""

import math
from collections.abc import Sequence

import numpy as np
from typing_extensions import override

from visualizer.core import Array, Space
from visualizer.policies.model import ModelInput, ModelOutput
from visualizer.rllib.old_stack import kernels
from visualizer.rllib.old_stack.kernels import CHANNELS, FILTERS, Packed
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import flat_size

HIDDEN = 32


class ConvToFc:
    """The network, for images of one size.

    Attributes:
        arrays: The weight and the bias of each layer in turn, in TensorFlow's layout. The policy
            has a convolution, two dense layers, the LSTM's gates and the logits. Then the value has
            a convolution and three dense layers.
    """

    def __init__(self, arrays: list[Array], image: tuple[int, ...]) -> None:
        self.arrays, self._image = arrays, image
        gates, gates_bias, logits, logits_bias = arrays[6:10]
        self._cells, self._actions = logits.shape
        self._trunk, self._value_trunk = self._pack(arrays[:6]), self._pack(arrays[10:16])
        self._head = (
            *kernels.pack_dense(gates.reshape(len(gates), 4, -1), gates_bias.reshape(4, -1)),
            *kernels.pack_dense(logits, logits_bias),
        )

    def initial_state(self) -> list[Array]:
        """Return zeros for the LSTM's output and cells."""
        return list(np.zeros((2, self._cells), np.float32))

    def forward(self, images: Array, state: Sequence[Array]) -> tuple[Array, list[Array]]:
        """Return the logits and the new state, for [rows, height, width, 3] images."""
        shape = len(images), self._cells
        output, cells = (np.ascontiguousarray(each, np.float32).reshape(shape) for each in state)
        logits, *new_state = kernels.act(self._fit(images), output, cells, self._trunk, self._head)
        return np.ascontiguousarray(logits[:, : self._actions]), new_state

    def value(self, images: Array) -> Array:
        """Return the value estimates."""
        weight, bias = self.arrays[16:]
        return np.ravel(kernels.features(self._fit(images), self._value_trunk) @ weight + bias)

    def _pack(self, trunk: list[Array]) -> Packed:
        kernel, bias, first, first_bias, second, second_bias = trunk
        first = first.reshape(*self._image[:2], FILTERS, HIDDEN)
        return (
            *kernels.pack_convolution(kernel, bias, first, first_bias),
            *kernels.pack_dense(second, second_bias),
        )

    def _fit(self, images: Array) -> Array:
        """Return images of the shape that the kernels rely on, since they check no index."""
        dtype = np.uint8 if images.dtype == np.uint8 else np.float32
        return np.ascontiguousarray(images, dtype).reshape(len(images), *self._image)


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
        from visualizer.rllib.old_stack.networks import TorchNetworkModel

        spaces = self.observation_space, self.distribution.space
        return TorchNetworkModel(self.policy, *spaces, TorchConvToFc(self._network.arrays))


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
    parts = np.split(flat.astype(np.float32), np.cumsum(sizes)[:-1])
    arrays = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    return ConvToFc([each for each in arrays if each.ndim], image)


def _with_biases(weights: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [shape for weight in weights for shape in (weight, weight[-1:])]
