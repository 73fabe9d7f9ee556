"""Rebuild a default network from its weights and config."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate, count, takewhile
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from torch import Tensor, nn

from visualizer.core import Array, Space
from visualizer.errors import UserError
from visualizer.policies.distributions import ActionDistribution
from visualizer.rllib.old_stack.attention import (
    AttentionNetwork,
    Unit,
    attention_weights,
    layer_norm,
)
from visualizer.rllib.old_stack.layers import (
    Chain,
    Layer,
    has_torch_names,
    keras_layer,
    parameter,
    torch_layer,
)
from visualizer.rllib.old_stack.layouts import (
    Config,
    Layout,
    LSTMWeights,
    TensorFlowLayout,
    TorchLayout,
    convolutions,
    dense_layers,
    hidden_activation,
)
from visualizer.rllib.old_stack.networks import Branches, FeedForward, LSTMNetwork, QValues
from visualizer.rllib.old_stack.weights import Weights
from visualizer.spaces.batches import blank_column, choices, flat_size, flatten, leaves, map_leaves

Finish = Callable[[Chain], Chain]  # from a recurrent network's output to logits or Q values
MODEL_DEFAULTS: Config = {
    "fcnet_hiddens": [256, 256],
    "fcnet_activation": "tanh",
    "conv_filters": None,
    "conv_activation": "relu",
    "post_fcnet_hiddens": [],
    "post_fcnet_activation": "relu",
    "no_final_linear": False,
}


def build_default_model(weights: Weights, head: str, config: Mapping[str, Any]) -> nn.Module:
    """Build the network that RLlib's catalog made for an algorithm with this `head`."""
    is_torch = has_torch_names(weights)
    layout = TorchLayout(weights) if is_torch else TensorFlowLayout(weights)
    model, not_needed = {**MODEL_DEFAULTS, **weights.model_config}, layout.not_needed
    lstm = None if head == "sac" else layout.recurrent()
    finish = partial(_q_head, layout, config) if head == "q_values" else _checked_logits
    network: nn.Module
    if head == "sac":
        network = _feed_forward(layout.part("action_model"), model, counted=True)
        not_needed += "" if is_torch else r"|^(fc_|conv|post_fcnet_)"  # the Q networks' layers
    elif head == "ddpg":
        has_trunk = config.get("use_state_preprocessor")
        trunk = (
            _trunk(layout, {**model, "no_final_linear": True})
            if has_trunk
            else input_chain(weights)
        )
        network = FeedForward(add_actor(trunk.flat(), config).build(), None, None)
        not_needed += r"|q_|^policy_model\.action_out_squashed|^(actor_\w+_\d+|LayerNorm_\d+_\d+)/"
    elif lstm:
        network = _lstm_network(layout, model, lstm, finish)
    elif model.get("use_attention"):
        network = _attention_network(layout, model, finish)
    elif head == "q_values":
        has_head = layout.has_q_hiddens()
        trunk = _trunk(layout, {**model, "no_final_linear": has_head})
        trunk = trunk if has_head else trunk.dense(layout.logits())
        network = FeedForward(finish(trunk).build(), None, None)
    else:
        network = _feed_forward(layout, model, counted=False)
    weights.check_all_used(not_needed)
    return network


def input_chain(weights: Weights) -> Chain:
    """Return a chain with no layers yet, which takes the preprocessed observations."""
    space = weights.observation_space
    return Chain(
        weights, space.shape if isinstance(space, Box | MultiBinary) else (flat_size(space),)
    )


def _is_image(space: Space) -> bool:
    return isinstance(space, Box) and len(space.shape) == 3


def _trunk(layout: Layout, model: Config, *, counted: bool = False) -> Chain:
    chain = input_chain(layout.weights)
    if _has_branches(layout):
        return _complex_trunk(layout, model)
    if any("conv" in name for name in layout.names):
        return layout.vision(chain, model)
    depth = len(model["fcnet_hiddens"]) + len(model["post_fcnet_hiddens"]) if counted else None
    return layout.hidden(chain.flat(), model, depth)


def _has_branches(layout: Layout) -> bool:
    space = layout.weights.observation_space
    has_parts = not isinstance(space, Box) or len(space.shape) not in (1, 3)
    return has_parts and _is_complex(layout)


def _is_complex(layout: Layout) -> bool:
    names = layout.names
    if isinstance(layout, TorchLayout):
        return any(
            part in name
            for name in names
            for part in ("post_fc_stack", "cnn_", "flatten_", "logits_layer")
        )
    return any("conv" in name for name in names) or (
        "logits/kernel" in names and not any("lstm" in name for name in names)
    )


def _complex_trunk(layout: Layout, model: Config) -> Chain:
    weights, inner = layout.weights, {**model, "post_fcnet_hiddens": [], "no_final_linear": False}
    shapes, chains = [], []
    for index, leaf in enumerate(leaves(weights.observation_space)):
        chain = Chain(weights, leaf.shape if leaf.shape and _is_image(leaf) else (flat_size(leaf),))
        shapes.append(chain.shape)
        if _is_image(leaf):
            chain = layout.part(f"cnn_{index}").vision(chain, inner)
        elif layout.has_part_networks(model):
            part = layout.part(f"{'one_hot' if choices(leaf) else 'flatten'}_{index}")
            chain = part.hidden(chain, inner, len(model["fcnet_hiddens"]))
        chains.append(chain)
    starts = leaf_starts(weights.observation_space)
    branches = Branches(starts, shapes, [chain.build() for chain in chains])
    joined = input_chain(weights).flat().then([sum(chain.size for chain in chains)], branches)
    after = {**inner, "fcnet_hiddens": []}
    return layout.part("post_fc_stack").hidden(joined, after, len(model["post_fcnet_hiddens"]))


def leaf_starts(space: Space, start: int = 0) -> list[int]:
    """Return where each of `leaves(space)` lies in a flat value.

    A flat value follows the order of the Dict space itself.
    """
    if not isinstance(space, Dict | Tuple):
        return [start]
    parts: dict[Any, Space] = dict(space.items() if isinstance(space, Dict) else enumerate(space))
    offsets = dict(
        zip(parts, accumulate(map(flat_size, parts.values()), initial=start), strict=False)
    )
    return [each for key in sorted(parts) for each in leaf_starts(parts[key], offsets[key])]


def _feed_forward(layout: Layout, model: Config, *, counted: bool) -> nn.Module:
    weights, trunk = layout.weights, _trunk(layout, model, counted=counted)
    ends_with_trunk = model["no_final_linear"] and not _has_branches(layout)  # which ignore it
    actor = trunk if ends_with_trunk else trunk.dense(layout.logits())
    log_std = layout.free_log_std()
    check_outputs(weights, actor.size + (0 if log_std is None else log_std.size))
    critic = None if counted else _critic(layout, model, trunk)
    return FeedForward(actor.build(), critic, None if log_std is None else parameter(log_std))


def _critic(layout: Layout, model: Config, trunk: Chain) -> nn.Module | None:
    """Return the value network, or None if it has an unusual shape. Acting does not need it."""
    with suppress(UserError):
        own, last = layout.value_layers()
        if last is None or model["no_final_linear"] or (own and _is_complex(layout)):
            return None
        if own and own[0].weight.ndim == 4:
            trunk = convolutions(input_chain(layout.weights), own, model)
        elif own:
            trunk = dense_layers(input_chain(layout.weights), own, hidden_activation(model))
        return (
            None
            if isinstance(layout, TensorFlowLayout) and _is_complex(layout)
            else trunk.dense(last).build()
        )
    return None


def _attention_network(layout: Layout, model: Config, finish: Finish) -> nn.Module:
    weights, trunk = layout.weights, _trunk(layout, {**model, "no_final_linear": False})
    actions, rewards = (model.get(f"attention_use_n_prev_{x}", 0) for x in ("actions", "rewards"))
    space, memory = weights.action_space, model.get("attention_memory_inference", 50)
    if actions and not isinstance(space, Box | Discrete):
        raise UserError(
            f"Policy {weights.policy!r} attends to previous actions in {space}, which is not "
            "supported: RLlib's versions order them differently."
        )
    nothing = flatten(space, map_leaves(lambda leaf: blank_column(leaf, actions or 1), space))
    recent = [torch.from_numpy(nothing[:actions]), torch.zeros(rewards)]
    found = attention_weights(weights)
    inputs = Chain(weights, (trunk.size + sum(map(torch.numel, recent)),)).dense(found.embedding)
    features = Chain(weights, inputs.shape)
    heads = finish(features.dense(found.logits)).build(), features.dense(found.value).build()
    units = [Unit(each, memory) for each in found.units]
    initial = [*recent, *(torch.zeros(memory, inputs.size) for _ in units)]
    return AttentionNetwork(trunk.build(), inputs.build(), units, heads, initial)


def _lstm_network(layout: Layout, model: Config, lstm: LSTMWeights, finish: Finish) -> nn.Module:
    weights, trunk = layout.weights, _trunk(layout, {**model, "no_final_linear": False})
    both = model.get("lstm_use_prev_action_reward") is True  # -1 means unset
    action, reward = (both or bool(model.get(f"lstm_use_prev_{x}")) for x in ("action", "reward"))
    spread = _one_hot_to_indices(weights.action_space)
    takes, cells = lstm.input_weight.shape[1], lstm.state_weight.shape[1]
    gets = trunk.size + action * spread.shape[1] + reward
    if action and takes != gets and takes == trunk.size + len(spread) + reward:
        # Up to Ray 1.0 the LSTM took the previous action as an index. The weights are converted to
        # take it one-hot.
        features, indices, rest = np.split(lstm.input_weight, [trunk.size, takes - reward], axis=1)
        lstm = lstm._replace(input_weight=np.hstack([features, indices @ spread, rest]))
    elif takes != gets:
        settings = f"lstm_use_prev_action {action} and lstm_use_prev_reward {reward}"
        raise weights.shape_error(
            "lstm", f"takes {takes} inputs and would get {gets}, with {settings}"
        )
    if {len(lstm.input_weight), len(lstm.state_weight), len(lstm.bias)} != {4 * cells}:
        raise weights.unknown("has an LSTM whose weights differ in size")
    memory = Chain(weights, (cells,))
    logits = finish(memory.dense(lstm.logits))
    critic = memory.dense(lstm.value).build() if lstm.value else None
    return LSTMNetwork(trunk.build(), lstm, (logits.build(), critic), (action, reward))


def _one_hot_to_indices(space: Space) -> Array:
    """Return the matrix that turns the one-hot parts of a flattened action into indices."""
    sizes = [size for leaf in leaves(space) for size in choices(leaf) or [0] * flat_size(leaf)]
    matrix, start = np.zeros((len(sizes), flat_size(space)), np.float32), 0
    for row, size in enumerate(sizes):
        matrix[row, start : (start := start + (size or 1))] = np.arange(size) if size else 1
    return matrix


def _checked_logits(logits: Chain) -> Chain:
    check_outputs(logits.weights, logits.size)
    return logits


def _q_head(layout: Layout, config: Mapping[str, Any], trunk: Chain) -> Chain:
    weights = layout.weights
    advantage, state_value = layout.q_heads(dueling=config.get("dueling", True))
    features = Chain(weights, (trunk.size,))

    def head(layers: list[Layer]) -> Chain:
        return dense_layers(features, layers[:-1], "relu").dense(layers[-1]) if layers else features

    support = torch.linspace(
        config.get("v_min", -10), config.get("v_max", 10), config.get("num_atoms", 1)
    )
    advantages = head(advantage)
    check_outputs(weights, advantages.size / len(support))
    dueling = head(state_value).build() if state_value else None
    q_values = QValues(advantages.build(), dueling, support)
    return trunk.then([advantages.size // len(support)], q_values)


def check_outputs(weights: Weights, count: float) -> None:
    """Refuse a network whose `count` outputs do not fit the action space."""
    if count != (needed := ActionDistribution(weights.action_space).width):
        raise weights.shape_error("logits", f"gives {count:g} outputs where {needed} are needed")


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
