"""A run's stored config, as one flat dict for all Ray versions."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from visualizer.rllib.checkpoints.unpickle import Origin, Pickled, as_dict

_HOLD_SIZES = ("model", "horizon", "hiddens", "num_atoms", "policy_model", "policy_model_config")


def flat_config(stored: Any) -> dict[str, Any]:
    """Read a config dict or object, with the keys of its `multiagent` section at the top."""
    config = dict(as_dict(stored))
    config.update(as_dict(config.pop("multiagent", None)))
    if "policy_graphs" in config:
        config["policies"] = config.pop("policy_graphs")
    for key in ("env_config", "model"):
        if isinstance(config.get(key), Pickled):
            config[key] = as_dict(config[key])
    return with_whole_sizes(config)


def with_whole_sizes(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with whole numbers for sizes that were written as 128.0 or "128"."""
    repaired = {key: _whole(config[key]) for key in _HOLD_SIZES if key in config}
    if isinstance(evaluation := config.get("evaluation_config"), dict):
        repaired["evaluation_config"] = with_whole_sizes(evaluation)
    return {**config, **repaired}


def _whole(value: Any) -> Any:
    if type(value) is dict:
        return {key: part if "custom" in str(key) else _whole(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_whole, value))
    is_whole = isinstance(value, str | float) and re.fullmatch(r"-?\d+(\.0*)?", str(value))
    return int(float(value)) if is_whole else value


def policy_ids(stored: Any) -> list[str]:
    """Read policy ids from a dict, a collection, or the text that params.json has for a set."""
    if isinstance(stored, str):
        try:
            stored = ast.literal_eval(stored)
        except (ValueError, SyntaxError):
            return []
    ids = stored if isinstance(stored, list | tuple | set | frozenset) else as_dict(stored)
    return [str(each) for each in ids]


def differences(changed: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `changed` that are missing from `base`, or may differ from it."""
    found = {}
    for key, value in changed.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            found[key] = differences(value, base[key])
        elif isinstance(value, Pickled) or key not in base or repr(value) != repr(base[key]):
            found[key] = value
    return found


def as_class(stored: Any) -> Any:
    """Turn the text that params.json has for a class into a reference. Other values stay."""
    match = re.fullmatch(r"<class '(.+)\.(\w+)'>", stored) if isinstance(stored, str) else None
    return Pickled(Origin(Path("params.json")), f"{match[1]}:{match[2]}") if match else stored


def env_name(env: Any) -> str:
    """Name an env that is given as text, as a class or function, or as a pickled one."""
    if isinstance(env := as_class(env), Pickled):
        return env.name or env.kind
    if hasattr(env, "__qualname__"):
        return f"{env.__module__}:{env.__qualname__}"
    return str(env or "")


def stored_objects(stored: Any) -> list[Pickled]:
    """Return the classes or functions in a setting that holds either one or a list of them."""
    several = stored if isinstance(stored, list | tuple) else [stored]
    return [each for each in map(as_class, several) if isinstance(each, Pickled)]


def callback_classes(config: Mapping[str, Any]) -> list[Pickled]:
    """Return the run's classes of callbacks."""
    return stored_objects(config.get("callbacks", config.get("callbacks_class")))
