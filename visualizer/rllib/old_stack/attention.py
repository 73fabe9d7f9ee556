"""RLlib's attention net, GTrXL (Parisotto et al. 2019), for one step at a time."""

import re
from collections.abc import Sequence
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from visualizer.core import Array
from visualizer.rllib.old_stack.layers import Dense, Layer, has_torch_names, keras_layer, parameter
from visualizer.rllib.old_stack.weights import Weights

_GATE = ("w_r", "w_z", "w_h", "u_r", "u_z", "u_h", "bias_z")


class UnitWeights(NamedTuple):
    """One transformer unit. Matrices are [out, in], apart from those of the gates."""

    attention_norm: tuple[Array, Array]  # scale and offset
    queries_keys_values: Array
    content_bias: Array  # [heads, head size]
    position_bias: Array
    positions: Array
    attention_out: Array
    attention_gate: Sequence[Array]  # w_r, w_z, w_h, u_r, u_z, u_h, and the bias of z
    feed_forward_norm: tuple[Array, Array]
    feed_forward: tuple[Layer, Layer]
    feed_forward_gate: Sequence[Array]
    epsilon: float  # of the norms


class _Gate(nn.Module):
    """A GRU cell in the place of a residual connection."""

    def __init__(self, weights: Sequence[Array]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(map(parameter, weights))

    def forward(self, skipped: Tensor, output: Tensor) -> Tensor:
        w_r, w_z, w_h, u_r, u_z, u_h, bias = self.weights
        reset = torch.sigmoid(output @ w_r + skipped @ u_r)
        update = torch.sigmoid(output @ w_z + skipped @ u_z - bias)
        candidate = torch.tanh(output @ w_h + (skipped * reset) @ u_h)
        return (1 - update) * skipped + update * candidate


def layer_norm(scale: Array, offset: Array, epsilon: float) -> nn.Module:
    """Return a layer norm with these weights."""
    norm = nn.LayerNorm(len(scale), epsilon)
    norm.weight, norm.bias = parameter(scale), parameter(offset)
    return norm


class Unit(nn.Module):
    """Attention over a memory of earlier inputs, then a feed-forward layer. Both are gated."""

    def __init__(self, weights: UnitWeights, memory: int) -> None:
        """`memory` is how many earlier steps it attends to."""
        super().__init__()
        self.size, self.heads = len(weights.attention_out), weights.content_bias.shape
        self.norm = layer_norm(*weights.attention_norm, weights.epsilon)
        self.projection = parameter(weights.queries_keys_values.T)
        self.content_bias = parameter(weights.content_bias)
        self.position_bias = parameter(weights.position_bias)
        frequencies = 1 / 10000 ** (torch.arange(0, self.size, 2.0) / self.size)
        angles = torch.arange(memory, -1, -1.0)[:, None] * frequencies
        waves = torch.cat([angles.sin(), angles.cos()], dim=1)
        self.positions = (waves @ parameter(weights.positions.T)).reshape(-1, *self.heads)
        self.out = parameter(weights.attention_out.T)
        first, second = (Dense(layer.weight, layer.bias) for layer in weights.feed_forward)
        norm = layer_norm(*weights.feed_forward_norm, weights.epsilon)
        self.feed_forward = nn.Sequential(norm, first, nn.ReLU(), second, nn.ReLU())
        self.gates = nn.ModuleList(map(_Gate, (weights.attention_gate, weights.feed_forward_gate)))

    def forward(self, window: Tensor) -> Tensor:
        """Return the output for the last of [rows, memory + 1, size] inputs."""
        parts = (self.norm(window) @ self.projection).unflatten(2, (3, *self.heads))
        queries, keys, values = parts.unbind(2)
        scores = torch.einsum("bhd,bthd->bth", queries[:, -1] + self.content_bias, keys)
        scores += torch.einsum("bhd,thd->bth", queries[:, -1] + self.position_bias, self.positions)
        shares = torch.softmax(scores / self.heads[1] ** 0.5, dim=1)
        attended = torch.einsum("bth,bthd->bhd", shares, values).flatten(1)
        features = self.gates[0](window[:, -1], torch.relu(attended @ self.out))
        output: Tensor = self.gates[1](features, self.feed_forward(features))
        return output


class AttentionNetwork(nn.Module):
    """A trunk, then transformer units, then the heads.

    Its state is the recent actions, the recent rewards, and each unit's memory.
    """

    def __init__(
        self,
        trunk: nn.Module,
        embedding: nn.Module,
        units: Sequence[Unit],
        heads: tuple[nn.Module, nn.Module | None],
        initial: Sequence[Tensor],
    ) -> None:
        super().__init__()
        self.trunk, self.embedding, self.units = trunk, embedding, nn.ModuleList(units)
        self.logits, self.critic = heads
        self._delay = 0
        self._initial = [*initial, torch.zeros(units[0].size)]  # and the features, for the value

    def delay_recent_inputs(self) -> None:
        """Delay actions and rewards by one step, as RLlib's sampler does when it has connectors."""
        self._delay = 1
        self._initial[:2] = (torch.cat([each[:1], each]) for each in self._initial[:2])

    def initial_state(self) -> list[Tensor]:
        """Return the state before the first step."""
        return self._initial

    def forward(
        self, observations: Tensor, state: list[Tensor], prev_action: Tensor, prev_reward: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the logits and the new state."""
        recent = [
            _extended(window, newest)[:, 1:] if window.shape[1] else window
            for window, newest in zip(state[:2], (prev_action, prev_reward), strict=True)
        ]
        seen = (window[:, : -self._delay or None] for window in recent if window.shape[1])
        inputs = [self.trunk(observations), *(window.flatten(1) for window in seen)]
        features, memories = self.embedding(torch.cat(inputs, dim=1)), []
        for unit, memory in zip(self.units, state[2:-1], strict=True):
            window = _extended(memory, features)
            memories.append(window[:, 1:])
            features = unit(window)
        return self.logits(features), [*recent, *memories, features]

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor | None:
        """Return the value estimates, given the state after this step."""
        return None if self.critic is None else self.critic(state[-1])


def _extended(window: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([window, newest[:, None]], dim=1)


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
