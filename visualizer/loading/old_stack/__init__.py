"""RLlib's old API stack, Ray 0.6 to 2.61, played without TensorFlow or the Ray that wrote it."""

import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from torch import nn

from visualizer.core import AgentId, AgentTraits, BatchEnv, Space, UserError
from visualizer.loading.brains import Brains
from visualizer.loading.old_stack.actors import NetworkActor
from visualizer.loading.old_stack.reading import SavedPolicy, read_policy
from visualizer.loading.old_stack.stock import build_stock
from visualizer.loading.old_stack.weights import Weights
from visualizer.loading.pickles import Stored
from visualizer.loading.registry import BUILDERS
from visualizer.loading.saved import Saved
from visualizer.policies.actor import Actor
from visualizer.policies.mapping import PolicyMap
from visualizer.policies.team import Team


def load_old_brains(
    saved: Saved,
    config: Mapping[str, Any],
    overrides: Mapping[str, Any],
    algorithm: str | None,
    mapping: PolicyMap,
    modules: Sequence[ModuleType],
) -> Brains:
    if not saved.config and "model" not in overrides:
        warnings.warn(
            f"{saved.root} comes with no params file, so RLlib's default activations and strides "
            "are assumed. If training changed them, the agents will play worse than they did: "
            'name them with --config, as in {"model": {"fcnet_activation": "relu"}}.',
            stacklevel=2,
        )
    policies = {
        name: read_policy(saved, name, config, overrides, algorithm) for name in saved.policies
    }
    actors: dict[str, Actor] = {}

    def actor_for(name: str, agent: AgentId, traits: AgentTraits) -> Actor:
        # Built on first use, since the oldest files leave the spaces to the env.
        if name not in actors:
            actors[name] = _build_actor(policies[name], agent, traits, modules)
        return actors[name]

    def check(env: BatchEnv, agent: AgentId, name: str) -> None:
        actor_for(name, agent, env.traits(agent)).encoder(agent, env.traits(agent))

    return Brains(
        policy=lambda env, greedy: Team(actor_for, mapping, env, greedy),
        check=check,
        action_space=lambda name: policies[name].action_space,
        is_stock=all(map(_is_stock, policies.values())),
    )


def _is_stock(saved: SavedPolicy) -> bool:
    return bool(saved.arrays) and _model_name(saved) in (None, "conv_to_fc_net")


def _model_name(saved: SavedPolicy) -> str | None:
    model = saved.model.get("custom_model")
    return model.kind if isinstance(model, Stored) else model


def _build_actor(
    saved: SavedPolicy, agent: AgentId, traits: AgentTraits, modules: Sequence[ModuleType]
) -> Actor:
    spaces = (
        _either(saved.observation_space, traits.observation_space, "observation", agent),
        _either(saved.action_space, traits.action_space, "action", agent),
    )
    name, inputs = _model_name(saved), saved.input_space(spaces[0])
    weights = Weights(saved.arrays, saved.name, saved.model, inputs, spaces[1])
    if name in BUILDERS:
        network = BUILDERS[name](weights)
        if not isinstance(network, nn.Module):
            raise UserError(
                f"The builder of model {name!r} returned {network!r}. Return a torch.nn.Module."
            )
        return NetworkActor(saved, *spaces, network)
    if name or not saved.arrays:
        from visualizer.loading.old_stack.user_classes import ModelActor, RuleActor  # imports RLlib

        return (ModelActor if saved.arrays else RuleActor)(saved, *spaces, modules)
    if "flat" in saved.arrays:
        raise UserError(
            f"Policy {saved.name!r} is one unnamed vector of weights, as Ray 0.6 and 0.7 save it. "
            "Of these only conv_to_fc_net is supported. Rebuild the network with "
            'visualizer.register_model, and pass --config \'{"model": {"custom_model": NAME}}\'.'
        )
    return NetworkActor(saved, *spaces, build_stock(weights, saved.family, saved.config))


def _either(stored: Space | None, declared: Space | None, what: str, agent: AgentId) -> Space:
    space = declared if stored is None else stored
    if space is None:
        raise UserError(
            f"Neither the run nor the env gives a supported {what} space for agent {agent!r}. "
            f"Give the env an `{what}_space` of Box, Discrete, MultiDiscrete, Tuple or Dict."
        )
    return space
