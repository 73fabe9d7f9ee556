"""Look through an env's wrappers."""

import inspect
from functools import lru_cache
from typing import Any

_INNER = ("par_env", "aec_env", "env", "_env", "gym_env", "unwrapped")
_signature = lru_cache(maxsize=256)(inspect.signature)


def layers(env: Any) -> "list[Any]":
    """Return the env and every env that it wraps, from the outside in."""
    found = [env]
    for layer in found:
        for name in _INNER:
            inner = _attribute(layer, name)
            if hasattr(inner, "step") and not any(inner is other for other in found):
                found.append(inner)
    return found


def _attribute(layer: Any, name: str) -> Any:
    try:
        return getattr(layer, name, None)
    # Some wrappers raise these when an attribute is read before the first reset.
    except (AssertionError, NotImplementedError):
        return None


def takes_seed(stack: "list[Any]") -> bool:
    """Tell whether `reset` takes a seed."""
    return "seed" in reset_keywords(stack, 0)


def reset_keywords(stack: "list[Any]", seed: int) -> "dict[str, Any]":
    """Return those of RLlib's keywords for `reset` that the env takes.

    If a wrapper takes **kwargs, the env inside it decides.
    """
    keywords = {"seed": seed, "options": None}
    for layer in stack:
        parameters = _parameters_of(layer.reset)
        is_open = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        if "seed" in parameters or not is_open:
            return {name: value for name, value in keywords.items() if name in parameters}
    return {"seed": seed}


def _parameters_of(function: Any) -> Any:
    if inspect.ismethod(function):  # All copies of an env share it, and inspecting is slow.
        return _signature(function.__func__).parameters
    return inspect.signature(function).parameters


def declared(stack: "list[Any]", *names: str) -> Any:
    """Return the value of the first of these attributes that any layer has, or None."""
    values = (_attribute(layer, name) for name in names for layer in stack)
    return next((value for value in values if value is not None), None)
