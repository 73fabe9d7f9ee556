"""PPO's default RLModule, as Ray 2.6 to 2.9 stored it inside a policy of the old API stack."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from visualizer.errors import UserError
from visualizer.portable.patching import is_users_module
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.old_stack.default_models import MODEL_DEFAULTS, check_outputs, input_chain
from visualizer.rllib.old_stack.layers import Chain, Layer, parameter, torch_layer
from visualizer.rllib.old_stack.layouts import Config, LSTMWeights, dense_layers, strides_of
from visualizer.rllib.old_stack.networks import FeedForward, LSTMNetwork
from visualizer.rllib.old_stack.weights import Weights


def uses_modules(config: Config) -> bool:
    """Tell whether a policy with this config holds an RLModule."""
    return any(
        config.get(key) is True for key in ("_enable_rl_module_api", "_enable_new_api_stack")
    )


def build_early_module(weights: Weights, config: Config) -> nn.Module:
    """Rebuild the module: an encoder, perhaps with an LSTM, and the policy's head."""
    own = list(_users_classes([config.get("rl_module_spec"), config.get("_rl_module_spec")]))
    if own or not any(name.startswith("pi.net.") for name in weights):
        raise UserError(
            f"Policy {weights.policy!r} is an RLModule from before Ray 2.10, and "
            f"{own[0] if own else 'it'} is not PPO's default module for torch, which is not "
            "supported."
        )
    model = {**MODEL_DEFAULTS, **weights.model_config}
    is_shared = not any(name.startswith("encoder.actor_encoder.") for name in weights)
    scope = "encoder.encoder." if is_shared else "encoder.actor_encoder."
    network = (_recurrent if f"{scope}lstm.weight_ih_l0" in weights else _feed_forward)(
        weights, model, scope, "encoder.encoder." if is_shared else "encoder.critic_encoder."
    )
    weights.check_all_used(not_needed=r"^vf\.|critic_encoder")
    return network


def _feed_forward(weights: Weights, model: Config, actor: str, critic: str) -> nn.Module:
    logits = _head(_encoder(weights, model, actor), model, "pi")
    log_std = weights.get("pi.log_std")
    check_outputs(weights, logits.size + (0 if log_std is None else log_std.size))
    value = _head(_encoder(weights, model, critic), model, "vf").build()
    return FeedForward(logits.build(), value, None if log_std is None else parameter(log_std))


def _recurrent(weights: Weights, model: Config, actor: str, critic: str) -> nn.Module:
    """Rebuild a recurrent module.

    A critic with its own LSTM is left out, as acting does not need it.
    """
    trunk = _encoder(weights, model, f"{actor}tokenizer.")
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    inputs, state, *biases = (weights.need(f"{actor}lstm.{name}_l0") for name in names)
    memory = Chain(weights, state.shape[1:])
    logits = _head(memory, model, "pi")
    check_outputs(weights, logits.size)
    value = _head(memory, model, "vf").build() if critic == actor else None
    lstm = LSTMWeights(
        inputs, state, biases[0] + biases[1], _layers(weights, "pi.net.mlp")[0], None
    )
    return LSTMNetwork(trunk.build(), lstm, (logits.build(), value), (False, False))


def _encoder(weights: Weights, model: Config, scope: str) -> Chain:
    chain = input_chain(weights)
    if not (layers := _layers(weights, f"{scope}net.0.cnn")):
        return dense_layers(chain, _layers(weights, f"{scope}net.mlp"), model["fcnet_activation"])
    filters = model["conv_filters"] or [()] * len(layers)
    for layer, stride, given in zip(layers, strides_of(chain, layers, model), filters, strict=True):
        is_padded = "valid" not in given[3:]
        chain = chain.convolution(
            layer, stride, model["conv_activation"], padded=is_padded, may_crop=True
        )
    return chain.flat()


def _head(features: Chain, model: Config, name: str) -> Chain:
    *hidden, last = _layers(features.weights, f"{name}.net.mlp")
    return dense_layers(features, hidden, model["post_fcnet_activation"]).dense(last)


def _layers(weights: Weights, scope: str) -> list[Layer]:
    """Return the layers of a Sequential, in order."""
    found = (re.fullmatch(rf"{re.escape(scope)}\.(\d+)\.weight", name) for name in weights)
    stems = [f"{scope}.{number}" for number in sorted(int(each[1]) for each in found if each)]
    layers = [torch_layer(weights, stem) for stem in stems]
    if any(layer.weight.ndim == 1 for layer in layers):
        raise weights.unknown(f"has a layer norm in {scope}, which is not supported")
    return layers


def _users_classes(spec: Any) -> Iterator[str]:
    parts = spec if isinstance(spec, list) else as_dict(spec).values()
    for part in parts:
        if isinstance(part, Pickled) and (part.is_class or part.name):
            yield from [part.kind] * is_users_module(part.name.partition(":")[0])
        elif isinstance(part, Mapping) or (isinstance(part, Pickled) and "Spec" in part.kind):
            yield from _users_classes(part)
