"""Scores and their paired differences, as pure functions of arrays of [trials, episodes].

All trials play the same episodes. So the luck of training and the luck of the episodes are two
crossed sources of error, whose variances add up. A value that is NaN is undefined.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import nan
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import scipy  # Its parts are slow to import, and are loaded on first use.
from numpy.typing import ArrayLike

from visualizer.core import Array
from visualizer.stats.intervals import (
    UNBOUNDED,
    Bounds,
    do_agree,
    levels_of,
    mean_interval,
    skew_of,
    skewed_quantiles,
    within,
    without_rounding,
)

ALPHA = 0.05
_POWER = NormalDist().inv_cdf(0.8)
_FEW_OUTCOMES = 5  # the differences between wins, draws and losses


class Variance(NamedTuple):
    """One part of the variance of a mean, its degrees of freedom, and the skew of its values."""

    value: float
    freedom: float
    skew: float = 0.0


class Difference(NamedTuple):
    """How much one entrant's mean exceeds another's.

    Attributes:
        p_value: The p-value, before any correction. It is NaN if there is only one observation.
        improvement: The probability that the first entrant scores higher.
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


def score(
    values: Array, bounds: Bounds = UNBOUNDED, outcomes: ArrayLike = (), *, is_one: bool = False
) -> tuple[float, float, float]:
    """Return the mean and its 95% interval. The arguments are those of `mean_interval`."""
    values = _defined(values)
    if len(values) < 2:
        return mean_interval(values, is_one=is_one, outcomes=outcomes, bounds=bounds)
    mean, by_episode = _mean(values), _by_episode(values)
    parts = [*_over_trials([values]), _over_episodes([values], by_episode, is_one)]
    below, above = _reach(parts)
    return (mean, *within(mean, mean - below, mean + above, bounds)) if below else (mean, nan, nan)


def difference(
    first: Array,
    second: Array,
    bounds: Bounds = UNBOUNDED,
    *,
    is_one: bool = False,
    leverage: float = 1.0,
) -> Difference:
    """Compare two entrants, paired by episode.

    For single trials this is the paired t-test, made stricter on the side of the longer tail.

    Args:
        first: The values of one entrant.
        second: Those of the other.
        bounds: The lowest and the highest value that a score can have.
        is_one: Whether each trial's episodes are all the same.
        leverage: By how much the difference moves when an entrant's score moves by 1. It is above
            1 if the two play against each other.
    """
    shared = ~(np.isnan(first).all(axis=0) | np.isnan(second).all(axis=0))
    if not shared.any():
        return Difference(nan)
    sides = [_defined(each[:, shared]) for each in (first, second)]
    everything, count = np.concatenate(sides), 1 if is_one else int(shared.sum())
    paired = without_rounding(_by_episode(sides[0]) - _by_episode(sides[1]), everything)
    value = float(without_rounding(_mean(sides[0]) - _mean(sides[1]), everything))
    of_trials = [each._replace(value=each.value * leverage**2) for each in _over_trials(sides)]
    of_episodes, chance = _over_episodes(sides, paired, is_one), improvement(*sides)
    below, above = _reach(parts := [*of_trials, of_episodes])
    if not below:
        unanimous = 2.0 ** (1 - count) if value else 1.0
        return Difference(value, p_value=unanimous if count > 1 else nan, improvement=chance)
    p_value = _p_value(value, parts)
    if not of_trials and len(levels_of(paired)) <= _FEW_OUTCOMES < len(paired):
        p_value = max(p_value, _sign_test(paired))  # Student's t is too bold for these.
    trials = min((len(each) for each in sides if len(each) > 1), default=0)
    needed = (
        _needed(value, of_episodes, count, bool(trials)),
        _needed(value, Variance(sum(each.value for each in of_trials), trials - 1), trials, True),
    )
    ends = within(value, value - below, value + above, _possible(sides, bounds))
    return Difference(value, *ends, p_value, chance, *needed)


def _possible(sides: Sequence[Array], bounds: Bounds) -> Bounds:
    """Return how far one score can lie from another, if it must keep to `bounds`."""
    scores = (score(each, bounds) for each in sides)
    (_, low, high), (_, other_low, other_high) = (np.nan_to_num(e, nan=e[0]) for e in scores)
    lowest = max(bounds[0] - other_high, low - bounds[1])
    return lowest, min(bounds[1] - other_low, high - bounds[0])


def clear_leads(first: Array, second: Array, rows: int = 1, *, is_one: bool = False) -> list[int]:
    """Return, for each pairing of trials, the sign of their difference if it is clear, or else 0.

    This is about the trials at hand, so only the luck of the episodes counts. That one entrant
    leads in every pairing is a single claim, which fails with its weakest part. Any lesser count is
    corrected for the pairings, and for the `rows` of such counts.
    """
    found = [difference(a[None], b[None], is_one=is_one) for a in first for b in second]
    signs = [int(np.sign(each.value)) if each.p_value <= ALPHA else 0 for each in found]
    if abs(sum(signs)) == len(signs):
        return signs
    corrected = holm([each.p_value for each in found])
    return [sign if p * rows <= ALPHA else 0 for sign, p in zip(signs, corrected, strict=True)]


def p_of_lead(first: Array, second: ArrayLike) -> float:
    """Return the p-value of a paired difference if the first values are the higher, or else 1.

    Both have a value for each episode, and the episodes that they share count. The second may also
    be one level.
    """
    other = np.asarray(second, float) if np.ndim(second) else np.full(len(first), second)
    found = difference(first[None, : len(other)], other[None, : len(first)])
    return found.p_value if found.value > 0 and not math.isnan(found.p_value) else 1.0


def episodes_to_decide(
    values: Array, level: float, bounds: Bounds = UNBOUNDED, outcomes: ArrayLike = ()
) -> int | None:
    """Return about how many episodes would show on which side of a level a score lies, or None.

    It is twice the number at which a sample like this one would just do, which gives a chance of
    about four in five.
    """
    for times in (2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200):
        _, low, high = score(np.tile(values, times), bounds, outcomes)
        if not low <= level <= high:
            return int(float(f"{2 * times * values.shape[1]:.2g}"))
    return None


def improvement(first: Array, second: Array) -> float:
    """Return the probability that a run of the first entrant scores above one of the second.

    A tie counts as half, as in rliable. A run is a trial if either entrant has several, and
    otherwise an episode.
    """
    has_trials = max(len(first), len(second)) > 1
    ours, theirs = (np.nanmean(each, axis=int(has_trials)) for each in (first, second))
    ranks = scipy.stats.rankdata(np.concatenate([ours, theirs]))[: len(ours)]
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


def _over_episodes(sides: Sequence[Array], by_episode: Array, is_one: bool) -> Variance:
    """Return the variance that the choice of episodes brings.

    What differs from trial to trial within an episode is already in the variance over trials.
    """
    if is_one or (count := len(by_episode)) < 2:
        return Variance(0.0, 1)
    counted = 0.0
    for values in (each for each in sides if len(each) > 1):
        rest = (
            values - np.nanmean(values, axis=1, keepdims=True) - _by_episode(values) + _mean(values)
        )
        counted += float(np.nansum(rest**2)) / math.prod(np.subtract(values.shape, 1)) / len(values)
    variance = max(_variance(by_episode) - counted, 0.0) / count
    return Variance(variance, count - 1, skew_of(by_episode))


def _reach(parts: Sequence[Variance], alpha: float = ALPHA) -> tuple[float, float]:
    """Return how far an interval reaches below and above.

    Each part is under its own t, after Banerjee.
    """
    reaches = [
        [each.value**0.5 * q for q in skewed_quantiles(each.freedom + 1, each.skew, alpha)]
        for each in parts
    ]
    below, above = (math.hypot(*side) for side in zip(*reaches, strict=True))
    return below, above


def _p_value(value: float, parts: Sequence[Variance]) -> float:
    """Return the level at which the interval would just reach 0."""

    def excess(log_alpha: float) -> float:
        return _reach(parts, math.exp(log_alpha))[value < 0] - abs(value)

    lowest = math.log(1e-30)
    if excess(0) >= 0 or excess(lowest) <= 0:
        return 1.0 if excess(0) >= 0 else math.exp(lowest)
    return math.exp(scipy.optimize.brentq(excess, lowest, 0))


def _sign_test(paired: Array) -> float:
    """Return the p-value of the sign test, if all differences that are not 0 have one size."""
    decided = paired[paired != 0]
    if not len(decided) or not do_agree(np.abs(decided)):
        return 0.0
    return float(scipy.stats.binomtest(int((decided > 0).sum()), len(decided)).pvalue)


def _needed(value: float, part: Variance, count: int, is_shared: bool) -> int | None:
    """Return the sample size that shows a difference of `value` four times in five.

    `part` is the variance of the mean of `count` values. If the error `is_shared` with another
    source, this one may use up half of it. The result is None if there are enough values already.
    """

    def is_enough(size: int) -> bool:
        errors = skewed_quantiles(size, part.skew, ALPHA)[value < 0] + _POWER
        return errors**2 * part.value * count / size <= value**2 / (1 + is_shared)

    if not (part.value and value):
        return None
    needed = count
    while not is_enough(needed):
        needed = math.ceil(needed * 1.1)
    return int(float(f"{needed:.2g}")) if needed > count else None
