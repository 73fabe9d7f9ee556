"""How a run's config and the changes to it combine."""

from collections.abc import Mapping
from typing import Any

# The keys of a config that can change how a replay goes, apart from the policy mapping.
KEYS_THAT_MATTER = (
    *("callbacks", "env", "env_task_fn", "exploration_config", "env_config", "evaluation_config"),
    *("explore", "horizon", "model", "normalize_actions", "clip_actions"),
)


def merged(base: "Mapping[str, Any]", changes: "Mapping[str, Any]") -> "dict[str, Any]":
    """Return `base` with `changes` on top, merging nested dicts key by key."""
    result = dict(base)
    for key, value in changes.items():
        both_dicts = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_dicts else value
    return result


def with_changes(
    stored: "Mapping[str, Any]",
    evaluation: "Mapping[str, Any]",
    given: "Mapping[str, Any] | None",
    env_config: "Mapping[str, Any] | None",
) -> "dict[str, Any]":
    """Return the settings to play with. Each argument takes precedence over those before it.

    Args:
        stored: The settings of training.
        evaluation: The run's `evaluation_config`.
        given: The user's changes to the config.
        env_config: The user's changes to the env config.
    """
    given, settings = given or {}, dict(stored)
    multi_agent = evaluation.get("multiagent")  # Up to Ray 2.1, the mapping stands in there.
    for layer in (evaluation, multi_agent, given.get("evaluation_config"), given):
        settings = merged(settings, layer if isinstance(layer, Mapping) else {})
    return merged(settings, {"env_config": env_config or {}})
