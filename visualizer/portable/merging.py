"""How a run's config and the changes to it combine."""

from collections.abc import Mapping
from typing import Any

# The keys of a config that can change how a replay goes, apart from the policy mapping.
KEYS_THAT_MATTER = (
    *("callbacks", "env", "env_task_fn", "exploration_config", "env_config", "evaluation_config"),
    *("explore", "horizon", "model", "normalize_actions", "clip_actions"),
)
# The settings, under the names of every Ray, for an Algorithm with no workers and no GPU.
ON_THIS_CPU = {
    **dict.fromkeys(("num_workers", "num_rollout_workers", "num_env_runners"), 0),
    **dict.fromkeys(("evaluation_num_workers", "evaluation_num_env_runners"), 0),
    **dict.fromkeys(("num_learner_workers", "num_learners", "num_aggregation_workers"), 0),
    **dict.fromkeys(("num_gpus", "num_gpus_per_worker", "num_gpus_per_env_runner"), 0),
    **dict.fromkeys(("num_gpus_per_learner", "num_gpus_per_learner_worker"), 0),
    **dict.fromkeys(("create_env_on_driver", "create_env_on_local_worker"), True),
    "create_local_env_runner": True,
    "evaluation_parallel_to_training": False,
    "num_aggregator_actors_per_learner": 0,
}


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
