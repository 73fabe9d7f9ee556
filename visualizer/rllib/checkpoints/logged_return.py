"""What training logged for one checkpoint, and how noisy that figure is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from visualizer.rllib.checkpoints.read import Checkpoint, tune_metadata
from visualizer.rllib.checkpoints.training_log import logged_row
from visualizer.rllib.checkpoints.unpickle import as_dict, read_pickle

# Where each version keeps the figures of its episodes.
_SECTIONS = ("env_runners/", "", "sampler_results/")


@dataclass(frozen=True)
class LoggedReturn:
    """The mean of the summed returns of training's latest episodes."""

    mean: float
    lowest: float | None = None
    highest: float | None = None
    episodes: int | None = None  # The mean covers at least this many episodes.
    by_policy: dict[str, float] = field(default_factory=dict)
    is_per_agent: bool = False  # whether `by_policy` is one agent's mean, or its agents' sum


def logged_return(checkpoint: Checkpoint) -> LoggedReturn | None:
    """Read the return from the trial's log, or else from the metrics that the checkpoint holds."""
    return next(filter(None, map(_read, _results(checkpoint))), None)


def _results(checkpoint: Checkpoint) -> Iterator[Mapping[str, Any]]:
    """Yield each stored result of training as a flat dict, with "/" between the levels of a key."""
    if checkpoint.iteration is not None and checkpoint.location.trial:
        yield from map(_flat, logged_row(checkpoint.location.trial, checkpoint.iteration))
    yield _flat(as_dict(tune_metadata(checkpoint.root).get("last_result")))
    if (path := checkpoint.root / "algorithm_state.pkl").is_file():
        logger = as_dict(as_dict(read_pickle(path)).get("metrics_logger"))
        yield dict(_reduced(as_dict(logger.get("stats"))))


def _flat(result: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in result.items():
        if isinstance(value, dict):
            flat |= {} if key == "config" else _flat(value, f"{prefix}{key}/")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _reduced(stats: Mapping[Any, Any]) -> Iterator[tuple[str, float]]:
    """Yield each statistic of a MetricsLogger, reduced from the latest values in its state."""
    for key, state in stats.items():
        name = "/".join(map(str, key)) if isinstance(key, tuple) else str(key).replace("--", "/")
        stored = as_dict(state)
        latest = stored.get("latest_merged") or stored.get("values")
        numbers = map(_number, latest) if isinstance(latest, list) else ()
        if values := [number for number in numbers if number is not None]:
            reduce = {"min": min, "max": max}.get(name.rpartition("_")[2])
            yield name, reduce(values) if reduce else fmean(values)
            if name.endswith("/episode_return_mean") and len(values) > 1:
                yield name.replace("episode_return_mean", "episodes_in_mean"), len(values)


def _read(result: Mapping[str, Any]) -> LoggedReturn | None:
    def first(*names: str) -> float | None:
        found = (_number(result.get(section + name)) for name in names for section in _SECTIONS)
        return next((number for number in found if number is not None), None)

    mean, lowest, highest = (
        first(f"episode_return_{what}", f"episode_reward_{what}") for what in ("mean", "min", "max")
    )
    if mean is None:
        return None
    episodes = first("episodes_in_mean", "num_episodes", "episodes_this_iter")
    by_policy = _by_policy(result, "module_episode_returns_mean/")
    is_per_agent = not by_policy
    by_policy = by_policy or _by_policy(result, "policy_reward_mean/")
    return LoggedReturn(mean, lowest, highest, int(episodes or 0) or None, by_policy, is_per_agent)


def _by_policy(result: Mapping[str, Any], group: str) -> dict[str, float]:
    return {
        name.removeprefix(section + group): number
        for name, value in result.items()
        for section in _SECTIONS
        if name.startswith(section + group) and (number := _number(value)) is not None
    }


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None
