"""A run's stored config, as one flat dict for all Ray versions."""

import re
from collections.abc import Mapping
from typing import Any

from visualizer.checkpoints.unpickle import Pickled, as_dict


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` on top, merging nested dicts key by key."""
    result = dict(base)
    for key, value in changes.items():
        both_dicts = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_dicts else value
    return result


def flat_config(stored: Any) -> dict[str, Any]:
    """Read a config dict or object, with the keys of its `multiagent` section at the top."""
    config = dict(as_dict(stored))
    config.update(as_dict(config.pop("multiagent", None)))
    if "policy_graphs" in config:
        config["policies"] = config.pop("policy_graphs")
    for key in ("env_config", "model"):
        if isinstance(config.get(key), Pickled):
            config[key] = as_dict(config[key])
    return config


def env_name(env: Any) -> str:
    """Name an env that is given as text, as a class or function, or as a pickled one."""
    if isinstance(env, Pickled):
        return env.name or env.kind
    if isinstance(env, str) and (match := re.fullmatch(r"<class '(.+)\.(\w+)'>", env)):
        return f"{match[1]}:{match[2]}"  # as params.json writes a class
    if hasattr(env, "__qualname__"):
        return f"{env.__module__}:{env.__qualname__}"
    return str(env or "")
