"""Builders for custom models that can no longer run as they were written."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeGuard

if TYPE_CHECKING:
    from torch import nn

    from visualizer.rllib.old_stack.weights import Weights

Builder = Callable[["Weights"], "nn.Module"]
BUILDERS: dict[str, Builder] = {}
MODEL_2019 = "conv_to_fc_net"
MODELS_2020 = ("baseline_lstm", "moa_lstm", "scm_lstm")


def needs_registration(model: object) -> TypeGuard[str]:
    """Tell whether a `custom_model` is a name that some code must have registered."""
    is_name = isinstance(model, str) and "." not in model
    return is_name and model not in ("", MODEL_2019, *MODELS_2020)


def register_model(name: str, builder: Builder) -> None:
    """Play the `custom_model` called `name` with the torch module that `builder(weights)` gives.

    Args:
        name: The run's `custom_model`.
        builder: It is called once for each policy. Its `weights` maps names to NumPy arrays, and
            has the attributes `model_config`, `observation_space`, `action_space` and `policy`.
            docs/models.md has the contract of the module that it returns.
    """
    BUILDERS[name] = builder
