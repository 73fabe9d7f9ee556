"""What training logged, in its trial's logs and in its checkpoints: returns and env steps."""

import csv
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from visualizer.rllib.checkpoints.files import json_rows
from visualizer.rllib.checkpoints.read import Checkpoint, sampled_steps, tune_metadata
from visualizer.rllib.checkpoints.unpickle import as_dict, read_pickle
from visualizer.system.text_table import TextTable

# Where each version keeps the figures of its episodes.
_SECTIONS = ("env_runners/", "", "sampler_results/")
Result = Mapping[str, Any]  # what training reported once, with "/" between the levels of a key
# The current API stack sums the agents of a policy, and the old one takes their mean.
_BY_POLICY = ("module_episode_returns_mean/", "policy_reward_mean/")
_STEPS = ("num_env_steps_sampled_lifetime", "num_env_steps_sampled", "timesteps_total")


def logged_returns(trial: Path | None, policy: str | None = None) -> dict[int, float]:
    """Return the mean return, or one policy's, by iteration. An unreadable log counts as absent."""
    names = _returns("mean") if policy is None else [group + policy for group in _BY_POLICY]
    for rows in _logs(trial):
        pairs = ((_first(row, "training_iteration"), _first(row, *names)) for row in rows)
        if returns := {int(k): value for k, value in pairs if k is not None and value is not None}:
            return returns
    return {}


def _logs(trial: Path | None) -> list[Iterator[Result]]:
    """Return the rows of progress.csv, and those of result.json.

    The first is far smaller, but lacks the returns if no episode ended in iteration 1.
    """
    return [_table_rows(trial / "progress.csv"), map(_flat, json_rows(trial))] if trial else []


def _logged_rows(checkpoint: Checkpoint) -> Iterator[Result]:
    """Yield the last row of the checkpoint's iteration in each log."""
    for rows in _logs(checkpoint.location.trial) if checkpoint.iteration is not None else ():
        yield from [r for r in rows if _first(r, "training_iteration") == checkpoint.iteration][-1:]


def _table_rows(path: Path) -> Iterator[Result]:
    with suppress(OSError, csv.Error):
        rows, decimal = (table := TextTable(path)).rows(), table.decimal
        header = next(rows, [])
        for row in rows:
            cells = row if decimal == "." else (cell.replace(",", ".") for cell in row)
            yield dict(zip(header, cells, strict=False))


def _returns(what: str) -> list[str]:
    return [f"episode_return_{what}", f"episode_reward_{what}"]


def _first(result: Result, *names: str) -> float | None:
    """Return the first of these figures that a result has, in any of its sections."""
    found = (_number(result.get(section + name)) for name in names for section in _SECTIONS)
    return next((number for number in found if number is not None), None)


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


def _results(checkpoint: Checkpoint) -> Iterator[Result]:
    """Yield each result of training that was stored for a checkpoint."""
    yield from _logged_rows(checkpoint)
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


def _read(result: Result) -> LoggedReturn | None:
    mean, lowest, highest = (_first(result, *_returns(what)) for what in ("mean", "min", "max"))
    if mean is None:
        return None
    episodes = _first(result, "episodes_in_mean", "num_episodes", "episodes_this_iter")
    summed, per_agent = (_by_policy(result, group) for group in _BY_POLICY)
    count = int(episodes or 0) or None
    return LoggedReturn(mean, lowest, highest, count, summed or per_agent, not summed)


def _by_policy(result: Result, group: str) -> dict[str, float]:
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
    """Return the env steps that training had sampled, or None if no file has them."""
    counters = {_STEPS[0]: sampled_steps(checkpoint)}
    if not checkpoint.is_new_stack and (path := checkpoint.root / "algorithm_state.pkl").is_file():
        counters = as_dict(as_dict(read_pickle(path)).get("counters"))
    # The log comes last, because it is slow to read.
    for result in chain([tune_metadata(checkpoint.root), counters], _logged_rows(checkpoint)):
        for steps in filter(None, (_number(result.get(key)) for key in _STEPS)):
            return int(steps)
    return 0 if checkpoint.iteration == 0 else None
