"""Spare PPO's default module the pass through its critic, which takes as long as the actor's."""

import copy
from typing import Any

from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.models.base import ENCODER_OUT
from torch import nn

from visualizer.rllib.overrides import is_users_module


class _IdleEncoder(nn.Module):
    def forward(self, inputs: Any) -> dict[str, Any]:
        return {ENCODER_OUT: None}


def with_idle_critic(module: Any) -> Any:
    """Return a module that acts as `module` does, and shares its weights.

    Any other kind of module is returned as it is. So is a recurrent one, whose critic must see
    every step to give a value later.
    """
    if type(module) is not DefaultPPOTorchRLModule or is_users_module(module.encoder.__module__):
        return module
    if module.is_stateful() or getattr(module.encoder, "critic_encoder", None) is None:
        return module
    return _with_child(module, encoder=_with_child(module.encoder, critic_encoder=_IdleEncoder()))


def _with_child(module: nn.Module, **children: nn.Module) -> nn.Module:
    twin = copy.copy(module)
    vars(twin)["_modules"] = vars(module)["_modules"] | children
    return twin
