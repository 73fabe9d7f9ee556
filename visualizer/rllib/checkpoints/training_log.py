"""What training logged: the mean episode return of each iteration."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from visualizer.rllib.checkpoints.files import json_rows
from visualizer.rllib.checkpoints.read import Checkpoint, sampled_steps, tune_metadata
from visualizer.rllib.checkpoints.unpickle import as_dict, read_pickle

_RETURN_KEYS = (
    "env_runners/episode_return_mean",
    "episode_reward_mean",
    "env_runners/episode_reward_mean",
    "sampler_results/episode_reward_mean",
)


_POLICY_RETURN_KEYS = (
    "env_runners/module_episode_returns_mean",
    "policy_reward_mean",
    "env_runners/policy_reward_mean",
    "sampler_results/policy_reward_mean",
)
# Where each version keeps the figures of its episodes.
_SECTIONS = ("env_runners/", "", "sampler_results/")
_KEYS = ("num_env_steps_sampled_lifetime", "num_env_steps_sampled", "timesteps_total")


def logged_returns(trial: Path | None, policy: str | None = None) -> dict[int, float]:
    """Return the mean return, or one policy's, by iteration. An unreadable log counts as absent."""
    if trial is None:
        return {}
    keys = _RETURN_KEYS if policy is None else [f"{key}/{policy}" for key in _POLICY_RETURN_KEYS]
    # progress.csv is far smaller, but lacks the column if no episode ended in iteration 1.
    return _returns(_table_rows(trial / "progress.csv"), keys) or _returns(json_rows(trial), keys)


def logged_row(trial: Path, iteration: int) -> Iterator[Mapping[str, Any]]:
    """Yield an iteration's last row in progress.csv, and then its last row in result.json."""
    for rows in (_table_rows(trial / "progress.csv"), json_rows(trial)):
        wanted = (str(iteration), f"{iteration}.0")
        yield from [row for row in rows if str(row.get("training_iteration")) in wanted][-1:]


def _returns(rows: Iterable[Mapping[str, Any]], keys: Sequence[str]) -> dict[int, float]:
    returns = {}
    for row in rows:
        with suppress(KeyError, TypeError, ValueError, StopIteration):
            value = float(next(v for key in keys if (v := _lookup(row, key)) is not None))
            if math.isfinite(value):
                returns[int(float(row["training_iteration"]))] = value
    return returns


def _lookup(row: Mapping[str, Any], key: str) -> Any:
    section, _, name = key.partition("/")
    inner = row.get(section)
    return _lookup(inner, name) if name and isinstance(inner, dict) else row.get(key)


def _table_rows(path: Path) -> Iterator[Mapping[str, Any]]:
    with (
        suppress(OSError, csv.Error),
        path.open(encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        yield from csv.DictReader(file)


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


def env_steps(checkpoint: Checkpoint) -> int | None:
    """Read the env steps from the checkpoint or from its trial's log.

    Return None if neither has them.
    """
    for record in _records(checkpoint):
        for key in _KEYS:
            with suppress(KeyError, TypeError, ValueError, OverflowError):
                if steps := int(float(record[key])):
                    return steps
    return 0 if checkpoint.iteration == 0 else None


def _records(checkpoint: Checkpoint) -> Iterator[Mapping[str, Any]]:
    """Yield each record that may hold the steps. The log comes last, because it is slow to read."""
    yield tune_metadata(checkpoint.root)
    if checkpoint.is_new_stack:
        yield {_KEYS[0]: sampled_steps(checkpoint)}
    elif (path := checkpoint.root / "algorithm_state.pkl").is_file():
        counters = as_dict(read_pickle(path)).get("counters")
        yield as_dict(counters)
    if checkpoint.iteration is not None and checkpoint.location.trial:
        yield from logged_row(checkpoint.location.trial, checkpoint.iteration)
