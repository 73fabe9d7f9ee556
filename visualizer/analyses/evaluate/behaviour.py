"""What the entrants do, beside what they score: their KPIs, and their share of each action."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from visualizer.analyses.evaluate import EvaluateOptions
from visualizer.analyses.evaluate.tables import Sample, tables_of
from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import listed
from visualizer.stats.intervals import Bounds
from visualizer.storage.output import Estimates


def kpi_tables(
    samples: Sequence[Sample], bounds: Mapping[str, Bounds], options: EvaluateOptions, rivals: int
) -> Estimates:
    """Return the scores and the differences in the KPIs, with those that differ most first.

    Their p-values are corrected among themselves, and leave those of the metrics as they are.
    """
    by_name: dict[str, list[Sample]] = defaultdict(list)
    for each in samples:
        by_name[each.metric].append(each)
    defined = (own for own in by_name.values() if not all(np.isnan(e.values).all() for e in own))
    ranked = [each for own in sorted(defined, key=_gap, reverse=True) for each in own]
    if not ranked:
        return Estimates()
    found = tables_of(
        ranked, {each.metric: bounds[each.metric] for each in ranked}, options, rivals
    )
    rows = {"kpis": found.rows["scores"], "kpi_differences": found.rows["differences"]}
    return Estimates(rows, found.info)


def _gap(samples: Sequence[Sample]) -> float:
    """Return the widest gap between two entrants, in standard deviations of all the values."""
    known = [(each.condition, each.values[~np.isnan(each.values)]) for each in samples]
    known = [(condition, values) for condition, values in known if len(values)]
    pairs = ((a, b) for (here, a), (there, b) in combinations(known, 2) if here == there)
    widest = max((abs(a.mean() - b.mean()) for a, b in pairs), default=0.0)
    return float(widest and widest / (np.concatenate([e for _, e in known]).std() or math.inf))


def actions_in(totals: EpisodeTotals) -> dict[str, dict[str, int]]:
    """Return how often each agent took each discrete action."""
    return {each.agent: each.action_counts for each in totals.agents if each.action_counts}


def action_shares(
    episodes: Iterable[tuple[Mapping[str, Mapping[str, int]], float]],
) -> Iterator[tuple[Any, ...]]:
    """Yield the agents, the action and its share. Agents that have the same actions are pooled.

    Each of `episodes` is what `actions_in` gave, with the weight of its game.
    """
    counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    agents: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for episode, weight in episodes:
        for agent, own in episode.items():
            counts[tuple(own)].update({name: weight * count for name, count in own.items()})
            agents[tuple(own)][agent] = None
    for names, own in counts.items():
        for name in names if own.total() else ():
            yield listed(sorted(agents[names]), 4), name, own[name] / own.total()
