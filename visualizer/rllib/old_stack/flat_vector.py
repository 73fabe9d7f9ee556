"""Name the parts of the one vector in which Ray 0.6 to 0.7.3 saved a default network.

The variables lie in the order in which they were made, so the policy's layers come first.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from visualizer.core import Array
from visualizer.policies.distributions import ActionDistribution
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import flat_size

Shapes = dict[str, tuple[int, ...]]
_DEFAULT_FILTERS = {
    84: [[16, 8, 4], [32, 4, 2], [256, 11, 1]],
    42: [[16, 4, 2], [32, 4, 2], [256, 11, 1]],
}
_MOST_SCALARS = 2  # the coefficients of the KL divergence and of the entropy


def named_arrays(weights: Weights, model: Mapping[str, Any]) -> dict[str, Array]:
    """Return the policy's layers, under the names and in the layout of a later Ray."""
    flat, (trunk, features) = weights.need("flat"), _trunk(weights, model)
    outputs, kernels = ActionDistribution(weights.action_space).width, dict(trunk)
    outputs //= 2 if model.get("free_log_std") else 1
    last = features
    if model.get("use_lstm"):
        last = model.get("lstm_cell_size", 256)
        previous = ActionDistribution(weights.action_space).draws + 1
        previous *= bool(model.get("lstm_use_prev_action_reward"))
        kernels |= {"cell": (features + previous + last, 4 * last), "logits": (last, outputs)}
    else:
        kernels["conv_out" if "conv1" in trunk else "fc_out"] = (features, outputs)
    shapes = _with_biases(kernels) | ({"log_std": (outputs,)} if model.get("free_log_std") else {})
    # The value network may be absent, shared or separate.
    critics = [0, last + 1, _size(_with_biases(trunk)) + features + 1]
    # In Ray 0.7, a separate value network takes the trunk's features.
    if model.get("use_lstm") and "fc_1" in trunk:
        critics.append(critics[-1] + (features - trunk["fc_1"][0]) * trunk["fc_1"][1])
    if not any(0 <= flat.size - _size(shapes) - critic <= _MOST_SCALARS for critic in critics):
        raise weights.shape_error(
            "flat",
            f"has {flat.size} values, of which the policy's layers would take {_size(shapes)}",
        )
    parts = np.split(flat, np.cumsum(list(map(math.prod, shapes.values()))))
    arrays = {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=False)}
    if model.get("use_lstm"):
        arrays |= _keras_lstm(arrays.pop("cell/kernel"), arrays.pop("cell/bias"))
    return arrays


def _trunk(weights: Weights, model: Mapping[str, Any]) -> tuple[Shapes, int]:
    """Return the shapes of the kernels before the logits, and the number of features they give."""
    space, kernels = weights.observation_space, Shapes()
    if isinstance(space, Box) and len(space.shape) == 3:
        filters, size = (
            model["conv_filters"] or _DEFAULT_FILTERS.get(space.shape[0]),
            space.shape[2],
        )
        if not filters:
            raise weights.shape_error("conv1", "has no default filters for that size")
        for number, (channels, kernel, _) in enumerate(filters, 1):
            kernels[f"conv{number}"], size = (*np.broadcast_to(kernel, 2), size, channels), channels
        return kernels, size
    size = flat_size(space)
    for number, width in enumerate(model["fcnet_hiddens"], 1):
        kernels[f"fc_{number}"], size = (size, width), width
    return kernels, size


def _with_biases(kernels: Shapes) -> Shapes:
    return {
        f"{name}/{part}": shape if part == "kernel" else shape[-1:]
        for name, shape in kernels.items()
        for part in ("kernel", "bias")
    }


def _size(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def _keras_lstm(kernel: Array, bias: Array) -> dict[str, Array]:
    """Convert an LSTM's weights.

    TensorFlow 1 orders the gates otherwise, and adds 1 to the forget gate.
    """

    def reordered(values: Array, forget_bias: float) -> Array:
        entry, candidate, forget, output = np.split(values, 4, axis=-1)
        return np.concatenate([entry, forget + forget_bias, candidate, output], axis=-1)

    inputs, state = np.split(reordered(kernel, 0), [-(len(bias) // 4)])
    parts = {"kernel": inputs, "recurrent_kernel": state, "bias": reordered(bias, 1)}
    return {f"lstm/lstm_cell/{name}": values for name, values in parts.items()}
