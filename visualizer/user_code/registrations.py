"""The user's registrations: builders for custom models, and what Tune's registry holds."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeGuard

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


def local_registrations() -> dict[Any, bytes]:
    """Return the envs and models that are registered and not yet moved into a Ray instance."""
    module = sys.modules.get("ray.tune.registry")
    return dict(module._global_registry._to_flush) if module else {}


def add_registrations(entries: dict[Any, bytes]) -> None:
    """Register what `local_registrations` gave."""
    if entries:
        from ray.tune.registry import _global_registry as registry

        registry._to_flush.update(entries)


@contextmanager
def keeping_registrations() -> Iterator[None]:
    """Keep the registered envs and models.

    Ray moves them into a running instance, and loses them at shutdown.
    """
    entries = local_registrations()
    try:
        yield
    finally:
        add_registrations(entries)
        if module := sys.modules.get("ray.tune.registry"):
            module._global_registry._prefix = None
