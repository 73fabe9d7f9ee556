"""Torch layers made from stored weights, each checked against the shape that reaches it."""

import math
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from visualizer.core import Array
from visualizer.errors import Flag, UserError
from visualizer.rllib.old_stack.weights import Weights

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
    """The weights of a dense or convolutional layer."""

    name: str
    weight: Array  # in torch's layout: [out, in] or [out, in, height, width]
    bias: Array
    swish_beta: Array | None = None  # Torch policies learned this slope from Ray 1.0 to 2.4.


def has_torch_names(weights: Weights) -> bool:
    """Tell whether torch saved the weights. TensorFlow's names have slashes."""
    return not any("/" in name for name in weights)


def keras_layer(weights: Weights, name: str) -> Layer:
    """Return the layer that TensorFlow keeps as NAME/kernel and NAME/bias."""
    kernel = weights.need(f"{name}/kernel")
    weight = kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T
    return Layer(name, weight, weights.need(f"{name}/bias"))


def torch_layer(weights: Weights, name: str) -> Layer:
    """Return the layer that torch keeps as NAME.weight and NAME.bias."""
    return Layer(name, weights.need(f"{name}.weight"), weights.need(f"{name}.bias"))


class Swish(nn.Module):
    """x * sigmoid(beta * x)."""

    def __init__(self, beta: Array) -> None:
        super().__init__()
        self.beta = parameter(beta)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Apply the function."""
        return inputs * torch.sigmoid(self.beta * inputs)


def activation_named(name: Any, swish_beta: Array | None = None) -> nn.Module:
    """Return the activation that a model config names, or Swish if the layer has `swish_beta`."""
    if swish_beta is not None:
        return Swish(swish_beta)
    if name == "leaky_relu":  # TensorFlow's default slope differs from torch's.
        return nn.LeakyReLU(0.2)
    if str(name).lower() not in _ACTIVATIONS:
        raise UserError(
            f"The activation {name!r} is not supported. If it is one of "
            f'{", ".join(_ACTIVATIONS)}, name it with {Flag("config")}, as in {{"model": '
            '{"fcnet_activation": "relu"}}.'
        )
    return _ACTIVATIONS[str(name).lower()]()


def parameter(values: Array) -> nn.Parameter:
    """Copy an array into a frozen float32 parameter."""
    return nn.Parameter(
        torch.from_numpy(np.array(values, np.float32, order="C")), requires_grad=False
    )


def is_exporting() -> bool:
    """Tell whether torch is recording a graph, which cannot hold our faster kernels."""
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


class Dense(nn.Module):
    """A linear layer."""

    def __init__(self, weight: Array, bias: Array) -> None:
        super().__init__()
        self.weight, self.bias = parameter(weight), parameter(bias)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Apply the layer to [rows, features]."""
        # Torch's default, MKL, runs at half speed on AMD processors. oneDNN does not, but has more
        # overhead per call.
        is_large = len(inputs) * self.weight.numel() > 10**6
        if _HAS_ONEDNN and is_large and not is_exporting():
            fast: torch.Tensor = torch.ops.mkldnn._linear_pointwise(  # noqa: SLF001
                inputs, self.weight, self.bias, "none", [], ""
            )
            return fast
        return nn.functional.linear(inputs, self.weight, self.bias)


class Permute(nn.Module):
    """Reorders axes."""

    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return `inputs` with its axes in this layer's order."""
        return inputs.permute(self.order)


@dataclass(frozen=True)
class Chain:
    """A sequence of layers. Each method returns a longer chain, so that chains can branch."""

    weights: Weights
    # the shape of one row of the output. Images are height, width, channels.
    shape: tuple[int, ...]
    modules: tuple[nn.Module, ...] = ()

    @property
    def size(self) -> int:
        """How many numbers one row of the output has."""
        return math.prod(self.shape)

    def build(self) -> nn.Module:
        """Return the layers as one module."""
        return nn.Sequential(*self.modules)

    def then(self, shape: Sequence[int], *modules: nn.Module) -> Self:
        """Add modules whose output has this shape."""
        return replace(self, shape=tuple(shape), modules=self.modules + modules)

    def flat(self, *, channels_first: bool = False) -> Self:
        """Flatten an image, in torch's order if `channels_first`."""
        if len(self.shape) == 1:
            return self
        order = [Permute(0, 3, 1, 2)] if channels_first else []
        return self.then([self.size], *order, nn.Flatten())

    def dense(self, layer: Layer, activation: Any = None) -> Self:
        """Add a dense layer. A 1 x 1 convolution of a 1 x 1 image counts as a dense layer too."""
        weight = layer.weight.reshape(len(layer.weight), -1)
        self._check(layer, weight.shape[1], self.size)
        return self.flat().then(
            [len(weight)], Dense(weight, layer.bias), activation_named(activation, layer.swish_beta)
        )

    def convolution(
        self, layer: Layer, stride: Any, activation: Any, *, padded: bool, may_crop: bool = False
    ) -> Self:
        """Add a convolution, with TensorFlow's "same" padding if `padded`.

        With `may_crop`, a kernel that is smaller than its stride crops the image, as in torch
        policies.
        """
        if len(self.shape) != 3:
            raise self.weights.shape_error(layer.name, f"takes an image, not shape {self.shape}")
        self._check(layer, layer.weight.shape[1], self.shape[2])
        sizes, kernel = np.array(self.shape[:2]), np.array(layer.weight.shape[2:])
        strides = np.broadcast_to(stride, 2)
        padding = (np.ceil(sizes / strides) - 1) * strides + kernel - sizes
        padding = padding if may_crop else np.maximum(padding, 0)
        rows, columns = (padding.astype(int) * padded).tolist()
        shape = (sizes + np.array([rows, columns]) - kernel) // strides + 1
        if shape.min() < 1:
            raise self.weights.shape_error(layer.name, f"is larger than its {self.shape[:2]} input")
        convolution = nn.Conv2d(1, 1, 1, tuple(strides.tolist()), device="meta")
        convolution.weight, convolution.bias = parameter(layer.weight), parameter(layer.bias)
        return self.then(
            [*shape.tolist(), len(layer.weight)],
            Permute(0, 3, 1, 2),
            nn.ZeroPad2d((columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)),
            convolution,
            activation_named(activation, layer.swish_beta),
            Permute(0, 2, 3, 1),
        )

    def _check(self, layer: Layer, takes: int, gets: int) -> None:
        if takes != gets:
            raise self.weights.shape_error(layer.name, f"takes {takes} inputs and would get {gets}")
        if layer.bias.shape != layer.weight.shape[:1]:
            raise self.weights.shape_error(layer.name, f"has a bias of shape {layer.bias.shape}")
