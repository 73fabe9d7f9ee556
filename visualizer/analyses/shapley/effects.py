"""The coalitions of a Shapley run also show who affects whom, when, and together with whom."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from visualizer.analyses.shapley.estimators import Design, interactions
from visualizer.analyses.shapley.options import Index
from visualizer.core import Array
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.statistics import widened
from visualizer.execution.conditions import Measured
from visualizer.storage.output import Report

MAX_AFFECTED = 200


def measure(totals: EpisodeTotals, value: float) -> dict[str, Any]:
    """Return what the effects need of an episode, beside the `value` of its metric."""
    return {"value": value, "returns": totals.returns, "steps": totals.steps, "spans": totals.spans}


def value_of(measured: dict[str, Any] | float) -> float:
    """Return the metric's value from a journal entry, which in the first release was only that."""
    return float(measured["value"] if isinstance(measured, dict) else measured)


def effects_report(
    design: Design, players: Sequence[str], index: Index, measured: Measured
) -> Report:
    """Return the rows of the three tables, and the reason for each table that is left out."""
    rows: dict[str, list[tuple[Any, ...]]] = {}
    left_out: dict[str, str] = {}
    if not all(isinstance(each, dict) for own in measured for each in own):
        reason = (
            "an earlier release began this run, and did not keep the values that this table needs"
        )
        left_out = dict.fromkeys(("shapley_effects", "shapley_time"), reason)
    else:
        rows["shapley_time"] = _by_span(design, players, measured)
        agents = list(dict.fromkeys(a for own in measured for each in own for a in each["returns"]))
        if len(agents) > MAX_AFFECTED:
            left_out["shapley_effects"] = f"there are more than {MAX_AFFECTED} agents"
        else:
            rows["shapley_effects"] = _on_agents(design, players, agents, measured)
    if not design.is_exact:
        left_out["shapley_interactions"] = (
            "it needs every coalition, and only a sample of them was played"
        )
    elif len(players) > 1:
        values = np.nan_to_num([list(map(value_of, own)) for own in measured])
        found = zip(
            combinations(players, 2),
            interactions(values, index, measured.distinct).rows(),
            strict=True,
        )
        rows["shapley_interactions"] = [(*pair, *row) for pair, row in found]
    return Report(rows, {"left_out": left_out})


def _on_agents(
    design: Design, players: Sequence[str], agents: Sequence[str], measured: Measured
) -> list[tuple[Any, ...]]:
    returns = [
        [[each["returns"].get(agent, 0.0) for agent in agents] for each in own] for own in measured
    ]
    return _estimates(
        design, players, [(agent,) for agent in agents], np.array(returns), measured.distinct
    )


def _by_span(design: Design, players: Sequence[str], measured: Measured) -> list[tuple[Any, ...]]:
    steps = max(each["steps"] for own in measured for each in own)
    width = max(each["spans"][0] for own in measured for each in own)

    def sums(own_width: int, own_sums: Sequence[float]) -> Any:
        return own_sums if own_width == width else widened(np.array(own_sums), width // own_width)

    spans = [(first, min(first + width, steps) - 1) for first in range(0, steps, width)]
    rewards = np.array([[sums(*each["spans"]) for each in own] for own in measured])
    return _estimates(
        design, players, spans, rewards[..., : math.ceil(steps / width)], measured.distinct
    )


def _estimates(
    design: Design,
    players: Sequence[str],
    parts: Sequence[tuple[Any, ...]],
    values: Array,
    distinct: int,
) -> list[tuple[Any, ...]]:
    """Return a row for each player and part, from `values` of shape [coalitions, seeds, parts]."""
    by_part = [design.estimate(values[..., index], distinct).rows() for index in range(len(parts))]
    return [
        (player, *part, *rows[index])
        for index, player in enumerate(players)
        for part, rows in zip(parts, by_part, strict=True)
    ]
