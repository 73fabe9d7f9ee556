"""The actor of DDPG and TD3."""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from visualizer.rllib.old_stack.attention import layer_norm
from visualizer.rllib.old_stack.layers import (
    Chain,
    Layer,
    has_torch_names,
    keras_layer,
    parameter,
    torch_layer,
)


class Squash(nn.Module):
    """Maps any number into the bounds of a space."""

    def __init__(self, space: Box) -> None:
        super().__init__()
        self.low, self.span = (
            parameter(space.low.ravel()),
            parameter((space.high - space.low).ravel()),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the actions."""
        return self.span * torch.sigmoid(2 * inputs) + self.low


def add_actor(chain: Chain, config: Mapping[str, Any]) -> Chain:
    """Add the layers from the features to the action."""
    weights, space = chain.weights, chain.weights.action_space
    is_torch = has_torch_names(weights)
    hidden = "policy_model.action_{}._model.0.weight" if is_torch else "actor_hidden_{}/kernel"
    norm = ("policy_model.LayerNorm_A_{}.weight", "policy_model.LayerNorm_A_{}.bias")
    norm = norm if is_torch else ("LayerNorm_{}/gamma", "LayerNorm_{}/beta")

    def layer(name: str) -> Layer:
        stem = name.removesuffix(".weight").removesuffix("/kernel")
        return (torch_layer if is_torch else keras_layer)(weights, stem)

    for index in takewhile(lambda index: hidden.format(index) in weights, count()):
        chain = chain.dense(
            layer(hidden.format(index)), config.get("actor_hidden_activation", "relu")
        )
        if norm[0].format(index) in weights:  # Parameter noise adds these layers.
            scale, offset = (weights.need(name.format(index)) for name in norm)
            chain = chain.then(chain.shape, layer_norm(scale, offset, 1e-5 if is_torch else 1e-3))
    chain = chain.dense(layer(hidden.format("out") if is_torch else "actor_out/kernel"))
    if not isinstance(space, Box) or chain.size != space.low.size:
        raise weights.shape_error("actor", f"gives {chain.size} outputs")
    is_bounded = np.any(space.bounded_above & space.bounded_below)
    return chain.then(space.shape, *[Squash(space)] * int(is_bounded), nn.Unflatten(1, space.shape))
