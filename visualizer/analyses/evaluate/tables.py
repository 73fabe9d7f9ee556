"""From the values of all episodes to the rows of an evaluation's tables."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np

from visualizer.analyses.direction import direction_of
from visualizer.analyses.evaluate import EvaluateOptions
from visualizer.analyses.gate import Verdict, not_worse, required, requirements_of
from visualizer.analyses.metric import undefined_in
from visualizer.core import Array
from visualizer.stats.correlations import trend
from visualizer.stats.differences import ALPHA, Difference, clear_leads, difference, holm, score
from visualizer.stats.intervals import Bounds
from visualizer.storage.output import Estimates


class Sample(NamedTuple):
    """One metric of one entrant under one condition."""

    entrant: str
    condition: str
    metric: str
    values: Array  # [trials, episodes]
    returns: Array  # [trials, episodes] of the agents that it is scored by
    trials: Sequence[str]
    is_one: bool  # whether each trial's episodes are all the same


Pair = tuple[Sample, Sample]


def tables_of(
    samples: Sequence[Sample], bounds: Mapping[str, Bounds], options: EvaluateOptions, rivals: int
) -> Estimates:
    """Return the scores, the differences and the values behind them.

    Args:
        samples: All samples. Those of one condition and metric stand together.
        bounds: The lowest and the highest value of each metric.
        options: What the user asked for.
        rivals: Against how many others each entrant has played, or 0 if it played alone.
    """
    alike = [list(own) for _, own in groupby(samples, lambda each: (each.condition, each.metric))]
    scores = []
    for own in alike:
        outcomes = np.vstack([each.values for each in own])
        for one in own:
            estimate = score(one.values, bounds[one.metric], outcomes, is_one=one.is_one)
            scores.append((*one[:3], *estimate, *one.values.shape[::-1]))
    trends = {name: _trend([own for own in alike if own[0].metric == name]) for name in bounds}
    signs = {k: direction_of(k, options.lower_is_better, v).upwards for k, v in trends.items()}
    pairs = [pair for own in alike for pair in combinations(own, 2)]
    leverage = 1 + 1 / rivals if rivals else 1
    found = [
        difference(
            a.values, b.values, bounds[a.metric], is_one=a.is_one and b.is_one, leverage=leverage
        )
        for a, b in pairs
    ]
    corrected = holm([each.p_value for each in found])
    differences = []
    for (a, b), each, p_value, leads in zip(
        pairs, found, corrected, _clear_leads(pairs, found, corrected), strict=True
    ):
        sign = signs[a.metric]
        chance = each.improvement if sign > 0 else 1 - each.improvement
        record = len(leads), leads.count(sign), leads.count(-sign)
        differences.append((a.entrant, *b[:3], *each[:3], p_value, chance, *record))
    episodes = [
        (each.entrant, trial, each.condition, each.metric, episode, options.seed_of(episode), value)
        for each in samples
        for trial, values in zip(each.trials, each.values.tolist(), strict=True)
        for episode, value in enumerate(values)
    ]
    needed = [[each.episodes_needed, each.trials_needed] for each in found]
    return Estimates(
        {"scores": scores, "differences": differences, "score_episodes": episodes},
        {"needed": needed, "trends": trends, **undefined_in({_name(e): e.values for e in samples})},
    )


def changes_of(samples: Sequence[Sample], bounds: Mapping[str, Bounds], baseline: str) -> Estimates:
    """Return how each entrant's scores change from the `baseline` condition to each other one."""
    usual = {(each.entrant, each.metric): each for each in samples if each.condition == baseline}
    pairs = [(e, usual[e.entrant, e.metric]) for e in samples if e.condition != baseline]
    found = [_change(*pair, bounds[pair[0].metric]) for pair in pairs]
    rows = [
        (*sample[:2], baseline, sample.metric, *each[:3], p_value)
        for (sample, _), each, p_value in zip(
            pairs, found, holm([e.p_value for e in found]), strict=True
        )
    ]
    return Estimates({"changes": rows} if rows else {})


def gate_verdicts(
    samples: Sequence[Sample],
    further: Sequence[Sample],
    rivals: Sequence[str],
    trends: Mapping[str, int],
    options: EvaluateOptions,
) -> Iterator[Verdict]:
    """Judge the first entrant under each condition.

    Args:
        samples: Those of the metrics.
        further: Those of the other columns of the table of totals.
        rivals: The entrants than which it must not be worse.
        trends: How each metric goes with the return.
        options: What the user asked for.
    """
    first, theirs = samples[0].entrant, [each for each in samples if each.entrant in rivals]
    for condition in dict.fromkeys(each.condition for each in samples):
        own = (e for e in (*further, *samples) if (e.entrant, e.condition) == (first, condition))
        totals = {each.metric: each.values for each in own}
        who = f"{first} with {condition}" if condition else first
        yield from required(requirements_of(options.require), totals, who)
        for rival, _, metric, values, *_ in (e for e in theirs if e.condition == condition):
            direction = direction_of(metric, options.lower_is_better, trends[metric])
            yield not_worse(totals[metric], values, metric, direction, (who, rival), len(theirs))


def _change(changed: Sample, usual: Sample, bounds: Bounds) -> Difference:
    is_one = changed.is_one and usual.is_one
    if len(usual.trials) == 1:
        return difference(changed.values, usual.values, bounds, is_one=is_one)
    # The same trials play under both conditions, so they are paired too.
    changes = changed.values - usual.values
    return difference(changes, 0 * changes[:1], is_one=is_one)


def _name(sample: Sample) -> str:
    where = f" with {sample.condition}" if sample.condition else ""
    return f"{sample.metric} of {sample.entrant}{where}"


def _trend(conditions: Sequence[Sequence[Sample]]) -> int:
    return trend(
        [
            (np.vstack([each.values for each in own]), np.vstack([each.returns for each in own]))
            for own in conditions
        ]
    )


def _clear_leads(
    pairs: Sequence[Pair], found: Sequence[Difference], corrected: Sequence[float]
) -> list[list[int]]:
    """Compare each trial of one entrant with each of the other, over their episodes alone.

    A pairing gives the sign of its difference if that is clear, and otherwise 0.
    """
    leads = []
    for (a, b), whole, p_value in zip(pairs, found, corrected, strict=True):
        if len(a.trials) == len(b.trials) == 1:
            leads.append([int(np.sign(whole.value)) if p_value <= ALPHA else 0])
        else:
            is_one = a.is_one and b.is_one
            leads.append(clear_leads(a.values, b.values, len(pairs), is_one=is_one))
    return leads
