"""From the values of all episodes to the rows of an evaluation's tables."""

from collections.abc import Mapping, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

from visualizer.core import Array
from visualizer.episodes.fingerprints import Fingerprints, count_distinct
from visualizer.stats.differences import difference, holm, score
from visualizer.stats.intervals import Bounds
from visualizer.storage.output import Estimates


class Sample(NamedTuple):
    """One metric of one entrant under one condition."""

    entrant: str
    condition: str
    metric: str
    values: Array  # [trials, episodes]
    trials: Sequence[str]
    fingerprints: Sequence[Fingerprints]  # by trial


def tables_of(
    samples: Sequence[Sample], bounds: Mapping[str, Bounds], first_seed: int
) -> Estimates:
    """Return the scores, the differences and the values behind them.

    The samples of one condition and metric stand together.
    """
    scores = [
        (
            *each[:3],
            *score(each.values, count_distinct(*each.fingerprints), bounds[each.metric]),
            *each.values.shape[::-1],
        )
        for each in samples
    ]
    alike = groupby(samples, lambda each: (each.condition, each.metric))
    pairs = [pair for _, own in alike for pair in combinations(own, 2)]
    found = [
        difference(a.values, b.values, count_distinct(*a.fingerprints, *b.fingerprints))
        for a, b in pairs
    ]
    corrected = holm([each.p_value for each in found])
    differences = [
        (a.entrant, *b[:3], each.value, each.low, each.high, p_value, each.improvement)
        for (a, b), each, p_value in zip(pairs, found, corrected, strict=True)
    ]
    episodes = [
        (each.entrant, trial, each.condition, each.metric, episode, first_seed + episode, value)
        for each in samples
        for trial, values in zip(each.trials, each.values.tolist(), strict=True)
        for episode, value in enumerate(values)
    ]
    needed = [[each.episodes_needed, each.trials_needed] for each in found]
    return Estimates(
        {"scores": scores, "differences": differences, "score_episodes": episodes},
        {"needed": needed},
    )
