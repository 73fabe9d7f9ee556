"""Torch layers made from stored weights, each checked against the shape that reaches it."""

import math
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from visualizer.core import Array, UserError
from visualizer.loading.old_stack.weights import Weights

_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise") and platform.machine() == "x86_64"
_ACTIVATIONS: dict[str, type[nn.Module]] = {
    "linear": nn.Identity,
    "none": nn.Identity,
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "swish": nn.SiLU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "relu6": nn.ReLU6,
    "leakyrelu": nn.LeakyReLU,
}


class Layer(NamedTuple):
    name: str
    weight: Array  # in torch's layout: [out, in] or [out, in, height, width]
    bias: Array


def activation_named(name: Any) -> nn.Module:
    if name == "leaky_relu":  # TensorFlow's, with its own slope
        return nn.LeakyReLU(0.2)
    if str(name).lower() not in _ACTIVATIONS:
        raise UserError(
            f"The activation {name!r} is not supported. If it is one of {', '.join(_ACTIVATIONS)}, "
            'name it with --config, as in {"model": {"fcnet_activation": "relu"}}.'
        )
    return _ACTIVATIONS[str(name).lower()]()


def parameter(values: Array) -> nn.Parameter:
    return nn.Parameter(
        torch.from_numpy(np.array(values, np.float32, order="C")), requires_grad=False
    )


class Dense(nn.Module):
    def __init__(self, weight: Array, bias: Array) -> None:
        super().__init__()
        self.arrays = parameter(weight), parameter(bias)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # torch's default, MKL, runs at half speed on AMD processors; oneDNN costs more a call.
        if _HAS_ONEDNN and len(inputs) * self.arrays[0].numel() > 10**6:
            fast: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
                inputs, *self.arrays, "none", [], ""
            )
            return fast
        return nn.functional.linear(inputs, *self.arrays)


class Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs.permute(self.order)


@dataclass(frozen=True)
class Chain:
    """Layers in a row. Each method returns a longer chain, so that chains can branch."""

    weights: Weights
    shape: tuple[int, ...]  # of one row of the output; images are height, width, channels
    modules: tuple[nn.Module, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def build(self) -> nn.Module:
        return nn.Sequential(*self.modules)

    def then(self, shape: Sequence[int], *modules: nn.Module) -> Self:
        return replace(self, shape=tuple(shape), modules=self.modules + modules)

    def flat(self, *, channels_first: bool = False) -> Self:
        if len(self.shape) == 1:
            return self
        order = [Permute(0, 3, 1, 2)] if channels_first else []
        return self.then([self.size], *order, nn.Flatten())

    def dense(self, layer: Layer, activation: Any = None) -> Self:
        """A 1 x 1 convolution of a 1 x 1 image is a dense layer too."""
        weight = layer.weight.reshape(len(layer.weight), -1)
        self._check(layer, weight.shape[1], self.size)
        return self.flat().then(
            [len(weight)], Dense(weight, layer.bias), activation_named(activation)
        )

    def convolution(self, layer: Layer, stride: Any, activation: Any, *, padded: bool) -> Self:
        if len(self.shape) != 3:
            raise self.weights.misfit(layer.name, f"takes an image, not shape {self.shape}")
        self._check(layer, layer.weight.shape[1], self.shape[2])
        sizes, kernel = np.array(self.shape[:2]), np.array(layer.weight.shape[2:])
        strides = np.broadcast_to(stride, 2)
        padding = np.maximum((np.ceil(sizes / strides) - 1) * strides + kernel - sizes, 0)
        rows, columns = (padding.astype(int) * padded).tolist()
        shape = (sizes + np.array([rows, columns]) - kernel) // strides + 1
        if shape.min() < 1:
            raise self.weights.misfit(layer.name, f"is larger than its {self.shape[:2]} input")
        convolution = nn.Conv2d(1, 1, 1, tuple(strides.tolist()), device="meta")
        convolution.weight, convolution.bias = parameter(layer.weight), parameter(layer.bias)
        return self.then(
            [*shape.tolist(), len(layer.weight)],
            Permute(0, 3, 1, 2),
            nn.ZeroPad2d((columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)),
            convolution,
            activation_named(activation),
            Permute(0, 2, 3, 1),
        )

    def _check(self, layer: Layer, takes: int, gets: int) -> None:
        if takes != gets:
            raise self.weights.misfit(layer.name, f"takes {takes} inputs and would get {gets}")
        if layer.bias.shape != layer.weight.shape[:1]:
            raise self.weights.misfit(layer.name, f"has a bias of shape {layer.bias.shape}")
