"""Build an old-stack policy's torch network from its stored weights."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
from gymnasium.spaces import Box
from torch import nn

from visualizer.core import Space
from visualizer.errors import UserError
from visualizer.policies.model import PolicyModel
from visualizer.rllib.old_stack.default_models import MODEL_DEFAULTS, build_default_model
from visualizer.rllib.old_stack.early_modules import build_early_module, uses_modules
from visualizer.rllib.old_stack.models_2020 import build_model_2020
from visualizer.rllib.old_stack.networks import TorchNetworkModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.old_stack.preprocessing import rllibs_preprocessor
from visualizer.rllib.old_stack.qmix import QMixModel
from visualizer.rllib.old_stack.unnamed_weights import named_arrays
from visualizer.rllib.old_stack.weights import Weights
from visualizer.user_code.registrations import MODELS_2020, Builder


def model_from_weights(
    policy: PolicyState,
    name: str | None,
    builder: Builder | None,
    modules: Sequence[ModuleType],
    observation_space: Space,
    action_space: Space,
) -> PolicyModel:
    """Return the model. `name` is that of a custom model, and `builder` the user's for it."""
    spaces = observation_space, action_space
    builder = builder or (build_model_2020 if name in MODELS_2020 else None)
    if policy.head == "qmix":
        return QMixModel(policy, *spaces)
    inputs = policy.input_space(observation_space)
    if preprocessor := rllibs_preprocessor(policy, inputs):
        inputs = Box(-np.inf, np.inf, preprocessor.shape)
    weights = Weights(policy.arrays, policy.name, policy.model, inputs, action_space)
    if uses_modules(policy.config) and not builder:
        return TorchNetworkModel(policy, *spaces, build_early_module(weights, policy.config))
    if builder:
        network = builder(weights)
        if not isinstance(network, nn.Module):
            raise UserError(
                f"The builder of model {name!r} returned {network!r}. Return a torch.nn.Module."
            )
        return TorchNetworkModel(policy, *spaces, network)
    if name:
        from visualizer.rllib.old_stack.custom_model import ModelV2Model, build_custom_model

        return ModelV2Model(policy, *spaces, build_custom_model(policy, *spaces, modules))
    if "flat" in policy.arrays:
        if policy.head != "distribution":
            raise UserError(
                f"Policy {policy.name!r} belongs to {policy.algorithm} and is stored as the "
                "one unnamed vector of Ray 0.6 and 0.7, which is not supported."
            )
        arrays = named_arrays(weights, {**MODEL_DEFAULTS, **policy.model})
        weights = Weights(arrays, policy.name, policy.model, inputs, action_space)
    network = build_default_model(weights, policy.head, policy.config)
    return TorchNetworkModel(policy, *spaces, network)
