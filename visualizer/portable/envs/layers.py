"""Look through an env's wrappers, and reset it in whichever way it takes a seed and options."""

import copy
import inspect
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any

from ..errors import Flag, UserError
from .settings import call_with_settings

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


def read_attributes(env: Any, names: "Sequence[str]") -> "dict[str, Any]":
    """Return dotted attributes of an env, or of one that it wraps, as infos such as "env.stock"."""
    stack = layers(env)
    return {f"env.{name}": _read(stack, name) for name in names}


def _read(stack: "list[Any]", name: str) -> Any:
    holders = stack[::-1]  # A wrapper may warn if it is asked for what lies inside it.
    for part in name.split("."):
        found = next(filter(None, (_member(each, part) for each in holders)), [])
        if not found:
            known = [str(key) for e in holders for key in (e if isinstance(e, Mapping) else dir(e))]
            nearest = get_close_matches(part, [e for e in known if e[:2] != "__"], 1, 0)
            advice = f"The nearest name is {nearest[0]!r}." if nearest else "Check the spelling."
            raise UserError(f"{Flag('read', name)}: the env has no {part!r} there. {advice}")
        holders = found
    if callable(holders[0]):
        raise UserError(f"{Flag('read', name)} is a method. Name an attribute or a property.")
    return holders[0]


def _member(holder: Any, name: str) -> "list[Any]":
    """Return a list with the attribute, entry or element of this name, or else an empty one."""
    if isinstance(holder, Mapping):
        return [value for key, value in holder.items() if str(key) == name]
    try:
        return [holder[int(name)] if name.isdigit() else getattr(holder, name)]
    except (AttributeError, LookupError, TypeError):
        return []


def reset(stack: "list[Any]", seed: int, options: "Mapping[str, Any] | None" = None) -> Any:
    """Reset the env whose layers are `stack`, and return what it gives.

    An env that rejects the seed is reset without one.
    """
    check_takes_options(stack, options)
    if not options:
        return _reset_somehow(stack, seed, None)
    function, given = partial(_reset_somehow, stack, seed), copy.deepcopy(dict(options))
    return call_with_settings(function, given, options, lambda _: stack, "reset_options")


def _reset_somehow(stack: "list[Any]", seed: int, options: Any) -> Any:
    try:
        return _reset(stack, seed, options)
    except Exception as error:
        # A fault that only this seed brings out is the env's own, and is reported as such.
        if "seed" not in repr(error).lower() and not _fails(stack, seed + 1, options):
            raise
        return _reset_unseeded(stack, options, error)


def check_takes_options(stack: "list[Any]", options: "Mapping[str, Any] | None") -> None:
    """Refuse options for an env whose `reset` takes none."""
    signatures = (inspect.signature(layer.reset).parameters for layer in stack if options)
    for parameters in signatures:
        if "options" in parameters:
            return
        if not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
            raise takes_no_options()


def takes_no_options() -> UserError:
    """Return the error for options that the env has no use for."""
    return UserError(
        f"The env's reset() takes no options, so {Flag('reset_options').name} would have no "
        f"effect. To change the env's settings, pass {Flag('env_config')}."
    )


def _reset(stack: "list[Any]", seed: "int | None", options: Any) -> Any:
    env, keywords = stack[0], reset_keywords(stack, seed or 0)
    if options:
        keywords["options"] = options
    if seed is None:
        keywords.pop("seed", None)
    elif "seed" not in keywords and callable(getattr(env, "seed", None)):
        with suppress(AttributeError):  # A wrapper may have the method, and its env lack it.
            env.seed(seed % 2**32)
    return env.reset(**keywords)


def _fails(stack: "list[Any]", seed: int, options: Any) -> bool:
    with suppress(Exception):
        _reset(stack, seed, options)
        return False
    return True


def _reset_unseeded(stack: "list[Any]", options: Any, rejection: Exception) -> Any:
    try:
        result = _reset(stack, None, options)
    except Exception:
        raise rejection from rejection.__cause__  # The seed was not the cause.
    warnings.warn(
        f"The env raised {type(rejection).__name__} when it was given a seed, so it plays "
        "unseeded. Its episodes may not repeat, and compared conditions may meet different luck.",
        stacklevel=2,
    )
    return result


def groups_of(env: Any) -> "dict[Any, Any]":
    """Return the groups if `env` is RLlib's grouping wrapper.

    A further wrapper around that one could change anything, so such an env has no groups here.
    """
    return dict(env.groups) if "GroupAgentsWrapper" in type(env).__name__ else {}
