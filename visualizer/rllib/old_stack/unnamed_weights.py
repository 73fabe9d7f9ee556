"""Name the weights that a checkpoint keeps without names: as one vector, or as a list."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from visualizer.core import Array
from visualizer.errors import UserError
from visualizer.policies.distributions import ActionDistribution
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import flat_size

Shapes = dict[str, tuple[int, ...]]
_DEFAULT_FILTERS = {
    84: [[16, 8, 4], [32, 4, 2], [256, 11, 1]],
    42: [[16, 4, 2], [32, 4, 2], [256, 11, 1]],
}
_MOST_SCALARS = 2  # the coefficients of the KL divergence and of the entropy
Config = Mapping[str, Any]
_LSTM = [f"lstm/lstm_cell/{part}" for part in ("kernel", "recurrent_kernel", "bias")]
_UNCERTAIN = ("custom_model", "free_log_std", "use_attention")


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


def name_weights(
    arrays: Sequence[Array], config: Config, head: str, place: str
) -> dict[str, Array]:
    """Return the arrays under the names of framework tf. `place` starts an error's message."""
    for names in _candidates(arrays, config, head):
        if [name.endswith("bias") for name in names] == [each.ndim == 1 for each in arrays]:
            return dict(zip(names, arrays, strict=True))
    raise UserError(
        f"{place} has unnamed weights, as framework tf2 saves them. The order of this network's "
        "layers is not certain, so it is not supported."
    )


def _candidates(arrays: Sequence[Array], config: Config, head: str) -> Iterator[list[str]]:
    """Return the names that the weights have with a shared and with a separate value network."""
    model = config.get("model") or {}
    after, is_recurrent = model.get("post_fcnet_hiddens") or (), model.get("use_lstm")
    is_vision = arrays[0].ndim == 4
    is_uncertain = any(map(model.get, _UNCERTAIN)) or config.get("_enable_rl_module_api") is True
    if is_uncertain or (is_vision and (after or is_recurrent)):
        return
    stem, depth = "fc_", len(model.get("fcnet_hiddens", [256, 256])) + len(after)
    if is_vision:
        stem, depth = "conv", len(model.get("conv_filters") or range(3))
    policy, last = [f"{stem}{number + 1}" for number in range(depth)], f"{stem.rstrip('_')}_out"
    if (
        head == "q_values"
        and config.get("hiddens", True)
        and not (is_recurrent or config.get("noisy"))
    ):
        yield _with_parts([*policy[:-1], last, "value_out", *_q_head(config)])
    if head != "distribution" or model.get("no_final_linear"):
        return
    value = [f"{stem.rstrip('_')}_value_{name}" for name in range(1, depth + 1)]
    value.append("conv_value_out" if is_vision else "value_out")
    policy += [] if is_recurrent else [last]
    tail = [*_LSTM, *_with_parts(["logits", "values"])] if is_recurrent else []
    yield _with_parts([*policy, "value_out"]) + tail
    # A vision network's value passes through one more layer, which has no weights.
    depths = {name: len(policy) - index for index, name in enumerate(policy)}
    depths |= {name: len(value) - index + is_vision for index, name in enumerate(value)}
    yield _with_parts(sorted(depths, key=lambda name: -depths[name])) + tail


def _q_head(config: Config) -> list[str]:
    count = len(config.get("hiddens", [256]))
    state_value = range(1, count + 2) if config.get("dueling", True) else ()
    return [*(f"hidden_{i}" for i in range(count)), "dense", *(f"dense_{i}" for i in state_value)]


def _with_parts(layers: Sequence[str]) -> list[str]:
    return [f"{layer}/{part}" for layer in layers for part in ("kernel", "bias")]
