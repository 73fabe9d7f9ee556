"""What the user asked to load, and the run's config with their changes on top."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from visualizer.loading.pickles import Stored, as_dict

_KEYS_THAT_MATTER = (
    "env",
    "env_config",
    "evaluation_config",
    "explore",
    "horizon",
    "model",
    "normalize_actions",
    "clip_actions",
)


@dataclass(frozen=True)
class Source:
    """Enough to load the same run again, in another process too."""

    result: str | None  # None for random play
    checkpoint: int | str = "last"
    imports: Sequence[str] = ()
    env: Any = None
    env_config: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    policy_map: Mapping[str, str] = field(default_factory=dict)
    algorithm: str | None = None
    view_radius: Sequence[int] = ()


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        both_dicts = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_dicts else value
    return result


def config_for_play(stored: Mapping[str, Any], source: Source) -> dict[str, Any]:
    if ignored := [key for key in source.config if key not in _KEYS_THAT_MATTER]:
        warnings.warn(
            f"--config {', '.join(ignored)} has no effect on a replay. "
            f"These have: {', '.join(_KEYS_THAT_MATTER)}.",
            stacklevel=2,
        )
    evaluation = as_dict(stored.get("evaluation_config"))
    layers = (
        evaluation,
        as_dict(evaluation.get("multiagent")),
        source.config.get("evaluation_config") or {},
        source.config,
        {"env_config": source.env_config},
    )
    config = dict(stored)
    for layer in layers:
        config = merged(config, layer)
    return config


def env_name(env: Any) -> str:
    if isinstance(env, Stored):
        return env.name or env.kind
    if isinstance(env, str) and (match := re.fullmatch(r"<class '(.+)\.(\w+)'>", env)):
        return f"{match[1]}:{match[2]}"  # as params.json writes a class
    if hasattr(env, "__qualname__"):
        return f"{env.__module__}:{env.__qualname__}"
    return str(env or "")
