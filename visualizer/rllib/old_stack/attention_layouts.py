"""Where torch and TensorFlow keep the layers of an attention net."""

import re
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from visualizer.core import Array
from visualizer.rllib.old_stack.attention import UnitWeights
from visualizer.rllib.old_stack.layers import Layer, has_torch_names, keras_layer
from visualizer.rllib.old_stack.weights import Weights

_GATE = ("w_r", "w_z", "w_h", "u_r", "u_z", "u_h", "bias_z")


class AttentionWeights(NamedTuple):
    """The weights of everything that comes after the trunk."""

    embedding: Layer
    units: list[UnitWeights]
    logits: Layer
    value: Layer


def attention_weights(weights: Weights) -> AttentionWeights:
    """Find the layers, in either framework's names."""
    return (_from_torch if has_torch_names(weights) else _from_tensorflow)(weights)


def _from_tensorflow(weights: Weights) -> AttentionWeights:
    """Find the layers in TensorFlow's names, whose counters give the order of their creation."""

    def named(pattern: str, expected: int) -> list[str]:
        names = [name for name in weights if re.fullmatch(pattern, name)]
        if len(names) != expected:
            raise weights.unknown(f"has an attention net with {len(names)} of {pattern!r}")
        return sorted(names, key=lambda name: [int(each) for each in re.findall(r"\d+", name)])

    def arrays(pattern: str, expected: int) -> list[Array]:
        return [weights[name] for name in named(pattern, expected)]

    def layers(scope: str, expected: int) -> list[Layer]:
        kernels = named(rf"{scope}dense(_\d+)?/kernel", expected)
        return [keras_layer(weights, name.removesuffix("/kernel")) for name in kernels]

    def norm(scope: str) -> tuple[Array, Array]:
        return arrays(f"{scope}/.*/gamma", 1)[0], arrays(f"{scope}/.*/beta", 1)[0]

    def unit(index: int) -> UnitWeights:
        first, second = f"mha_{index + 1}", f"pos_wise_mlp_{index + 1}"
        projection, positions = arrays(rf"{first}/.*/dense(_\d+)?/kernel", 2)
        hidden, output = layers(f"{second}/.*/", 2)
        return UnitWeights(
            attention_norm=norm(first),
            queries_keys_values=projection.T,
            content_bias=biases[2 * index],
            position_bias=biases[2 * index + 1],
            positions=positions.T,
            attention_out=arrays(f"{first}/.*/time_distributed.*", 1)[0].T,
            attention_gate=arrays(f"{first}/gru_gate.*", len(_GATE)),
            feed_forward_norm=norm(second),
            feed_forward=(hidden, output),
            feed_forward_gate=arrays(f"{second}/gru_gate.*", len(_GATE)),
            epsilon=1e-3,
        )

    units = len({name.partition("/")[0] for name in weights if name.startswith("mha_")}) or 1
    biases = arrays(r"Variable(_\d+)?", 2 * units)
    embedding, logits, value = layers("", 3)
    return AttentionWeights(embedding, list(map(unit, range(units))), logits, value)


def _from_torch(weights: Weights) -> AttentionWeights:
    def dense(name: str) -> Layer:
        weight = weights.need(f"{name}._model.0.weight")
        return Layer(name, weight, weights.get(f"{name}._model.0.bias", np.zeros(len(weight))))

    def norm(name: str) -> tuple[Array, Array]:
        return weights.need(f"{name}.weight"), weights.need(f"{name}.bias")

    def unit(index: int) -> UnitWeights:
        first, second = (f"gtrxl.attention_layers.{2 * index + part}" for part in (0, 1))
        gates = [[weights.need(f"{n}._fan_in_layer._{x}") for x in _GATE] for n in (first, second)]
        weights.need(f"{first}._layer._rel_pos_embedding.inverse_freq")  # not before Ray 1.2
        return UnitWeights(
            attention_norm=norm(f"{first}._layer._input_layernorm"),
            queries_keys_values=dense(f"{first}._layer._qkv_layer").weight,
            content_bias=weights.need(f"{first}._layer._uvar"),
            position_bias=weights.need(f"{first}._layer._vvar"),
            positions=dense(f"{first}._layer._pos_proj").weight,
            attention_out=dense(f"{first}._layer._linear_layer").weight,
            attention_gate=gates[0],
            feed_forward_norm=norm(f"{second}._layer.0"),
            feed_forward=(dense(f"{second}._layer.1"), dense(f"{second}._layer.2")),
            feed_forward_gate=gates[1],
            epsilon=1e-5,
        )

    def has_unit(index: int) -> bool:
        return index == 0 or f"gtrxl.attention_layers.{2 * index}._layer._uvar" in weights

    units = list(map(unit, takewhile(has_unit, count())))
    return AttentionWeights(
        dense("gtrxl.linear_layer"), units, dense("_logits_branch"), dense("_value_branch")
    )
