"""Scores and their paired differences, as pure functions of arrays of [trials, episodes].

All trials play the same episodes. So the luck of training and the luck of the episodes are two
crossed sources of error, whose variances add up. A value that is NaN is undefined.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from visualizer.core import Array
from visualizer.stats.intervals import (
    UNBOUNDED,
    Bounds,
    do_agree,
    mean_interval,
    t_quantile,
    within,
)

ALPHA = 0.05
_POWER = float(special.ndtri(0.8))
_FEW_OUTCOMES = 5  # the differences between wins, draws and losses


class Variance(NamedTuple):
    """One part of the variance of a mean, and its degrees of freedom."""

    value: float
    freedom: float


class Difference(NamedTuple):
    """How much one entrant's mean exceeds another's.

    Attributes:
        p_value: The p-value, before any correction. It is NaN if the episodes all repeat.
        improvement: The probability that the first entrant is the better one.
        episodes_needed: About how many episodes would show a difference of this size, or None.
        trials_needed: The same for the number of trials of each entrant.
    """

    value: float
    low: float = nan
    high: float = nan
    p_value: float = nan
    improvement: float = nan
    episodes_needed: int | None = None
    trials_needed: int | None = None


def score(values: Array, distinct: int, bounds: Bounds = UNBOUNDED) -> tuple[float, float, float]:
    """Return the mean and its 95% interval. Of the episodes, `distinct` differ from one another."""
    values = _defined(values)
    if len(values) < 2:
        return mean_interval(values, distinct=distinct, bounds=bounds)
    mean, over_episodes = _mean(values), _over_episodes([values], _by_episode(values), distinct)
    reach = _reach([*_over_trials([values]), over_episodes])
    return (mean, *within(mean, mean - reach, mean + reach, bounds)) if reach else (mean, nan, nan)


def difference(first: Array, second: Array, distinct: int) -> Difference:
    """Compare two entrants, paired by episode. For single trials this is the paired t-test."""
    shared = ~(np.isnan(first).all(axis=0) | np.isnan(second).all(axis=0))
    if not shared.any():
        return Difference(nan)
    sides = [_defined(each[:, shared]) for each in (first, second)]
    paired, count = _by_episode(sides[0]) - _by_episode(sides[1]), min(distinct, int(shared.sum()))
    value, chance = _mean(sides[0]) - _mean(sides[1]), improvement(*sides)
    of_trials, of_episodes = list(_over_trials(sides)), _over_episodes(sides, paired, count)
    parts = [*of_trials, of_episodes]
    if not (reach := _reach(parts)):
        return Difference(
            value, p_value=_unanimous(paired, count) if count > 1 else nan, improvement=chance
        )
    p_value = _p_value(value, parts)
    if not of_trials and len(np.unique(paired.round(9))) <= _FEW_OUTCOMES < len(paired):
        p_value = max(p_value, _sign_test(paired, count))  # Student's t is too bold for these.
    trials = min((len(each) for each in sides if len(each) > 1), default=0)
    needed = (
        _needed(value, of_episodes.value, count, bool(trials)),
        _needed(value, sum(each.value for each in of_trials), trials, True),
    )
    return Difference(value, value - reach, value + reach, p_value, chance, *needed)


def improvement(first: Array, second: Array) -> float:
    """Return the probability that a run of the first entrant scores above one of the second.

    A tie counts as half, as in rliable. A run is a trial if either entrant has several, and
    otherwise an episode.
    """
    has_trials = max(len(first), len(second)) > 1
    ours, theirs = (np.nanmean(each, axis=int(has_trials)) for each in (first, second))
    ranks = stats.rankdata(np.concatenate([ours, theirs]))[: len(ours)]
    return float((ranks.mean() - (len(ours) + 1) / 2) / len(theirs))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for their number, by Holm's method. One that is NaN stays so."""
    values = np.array(p_values, float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return list(map(float, values))


def _defined(values: Array) -> Array:
    """Leave out the trials and the episodes in which no value is defined."""
    is_known = ~np.isnan(values)
    return np.asarray(values[is_known.any(axis=1)][:, is_known.any(axis=0)])


def _mean(values: Array) -> float:
    return float(np.nanmean(values, axis=1).mean())


def _by_episode(values: Array) -> Array:
    return np.asarray(np.nanmean(values, axis=0))


def _variance(sample: Array) -> float:
    return 0.0 if do_agree(sample) else float(sample.var(ddof=1))


def _over_trials(sides: Sequence[Array]) -> Iterator[Variance]:
    """Yield the variance that the choice of trials brings.

    Entrants with equally many trials are joined as in Welch's test, which is too bold otherwise.
    """
    by_count: dict[int, list[float]] = defaultdict(list)
    for values in (each for each in sides if len(each) > 1):
        if variance := _variance(np.nanmean(values, axis=1)):
            by_count[len(values)].append(variance / len(values))
    for count, parts in by_count.items():
        yield Variance(sum(parts), (count - 1) * sum(parts) ** 2 / sum(each**2 for each in parts))


def _over_episodes(sides: Sequence[Array], by_episode: Array, distinct: int) -> Variance:
    """Return the variance that the choice of episodes brings.

    What differs from trial to trial within an episode is already in the variance over trials.
    """
    count = min(distinct, len(by_episode))
    if count < 2:
        return Variance(0.0, 1)
    counted = 0.0
    for values in (each for each in sides if len(each) > 1):
        rest = (
            values - np.nanmean(values, axis=1, keepdims=True) - _by_episode(values) + _mean(values)
        )
        counted += float(np.nansum(rest**2)) / math.prod(np.subtract(values.shape, 1)) / len(values)
    return Variance(max(_variance(by_episode) - counted, 0.0) / count, count - 1)


def _reach(parts: Sequence[Variance], alpha: float = ALPHA) -> float:
    """Return half the width of an interval, with each part under its own t, after Banerjee."""
    return math.hypot(
        *(float(special.stdtrit(each.freedom, alpha / 2)) * each.value**0.5 for each in parts)
    )


def _p_value(value: float, parts: Sequence[Variance]) -> float:
    """Return the level at which the interval would just reach 0."""

    def excess(log_alpha: float) -> float:
        return _reach(parts, math.exp(log_alpha)) - abs(value)

    lowest = math.log(1e-30)
    if excess(0) >= 0 or excess(lowest) <= 0:
        return 1.0 if excess(0) >= 0 else math.exp(lowest)
    return math.exp(optimize.brentq(excess, lowest, 0))


def _unanimous(paired: Array, count: int) -> float:
    """Return the p-value of `count` differences that are all the same."""
    return 1.0 if abs(paired.mean()) < 1e-9 else 2.0 ** (1 - count)


def _sign_test(paired: Array, count: int) -> float:
    """Return the p-value of the sign test, if all differences that are not 0 have one size."""
    decided = paired[np.abs(paired) > 1e-9]
    if not len(decided) or not do_agree(np.abs(decided)):
        return 0.0
    share = count / len(paired)  # Episodes that repeat one another count as one.
    wins, games = round((decided > 0).sum() * share), max(round(len(decided) * share), 1)
    return float(stats.binomtest(min(wins, games), games).pvalue)


def _needed(value: float, variance: float, count: int, is_shared: bool) -> int | None:
    """Return the sample size that shows a difference of `value` four times in five.

    `variance` is that of the mean of `count` values. If the error `is_shared` with another source,
    this one may use up half of it. The result is None if there are enough values already.
    """
    if not (variance and abs(value) > 1e-9):
        return None
    needed = count
    while (t_quantile(needed - 1) + _POWER) ** 2 * variance * count / needed > value**2 / (
        1 + is_shared
    ):
        needed = math.ceil(needed * 1.1)
    return int(float(f"{needed:.2g}")) if needed > count else None
