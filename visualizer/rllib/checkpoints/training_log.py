"""What training logged: the mean episode return of each iteration."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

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


def json_rows(trial: Path) -> Iterator[Mapping[str, Any]]:
    """Yield the readable lines of a trial's result.json."""
    with suppress(OSError), (trial / "result.json").open("rb") as file:
        for line in file:
            with suppress(ValueError):
                if isinstance(row := json.loads(line), dict):
                    yield row
