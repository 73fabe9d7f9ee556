"""RLlib's attention net, GTrXL (Parisotto et al. 2019), for one step at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from visualizer.core import Array
from visualizer.rllib.old_stack.layers import Dense, Layer, parameter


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
