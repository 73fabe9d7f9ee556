"""Builders for custom models that can no longer run as they were written."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

    from visualizer.loading.old_stack.weights import Weights

Builder = Callable[["Weights"], "nn.Module"]
BUILDERS: dict[str, Builder] = {}


def register_model(name: str, builder: Builder) -> None:
    """Play the `custom_model` called `name` with the torch module that `builder(weights)` gives.

    `weights` maps names to NumPy arrays, and has the attributes `model_config`,
    `observation_space`, `action_space` and `policy`. docs/models.md has the module's contract.
    """
    BUILDERS[name] = builder


def _conv_to_fc_net(weights: "Weights") -> "nn.Module":
    from visualizer.loading.old_stack.conv_to_fc import build_conv_to_fc  # imports torch

    return build_conv_to_fc(weights)


register_model("conv_to_fc_net", _conv_to_fc_net)
