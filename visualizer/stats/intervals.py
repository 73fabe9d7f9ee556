"""Estimates with 95% intervals. A value that cannot be estimated is NaN."""

import math
from collections.abc import Sequence
from math import inf, nan
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import Array

RESAMPLES = 1000
Bounds = tuple[float, float]
UNBOUNDED = (-inf, inf)
_FEW_OUTCOMES = 3  # a win, a draw and a loss
_ROUNDING = 1e-9  # as a share of the values that a number was computed from
# A sample that has missed the long tail also understates its skew. With this many times the usual
# correction, 30 log-normal values keep the level.
_SKEW_FACTOR = 4


def mean_interval(
    values: ArrayLike,
    level: float = 0.95,
    *,
    is_one: bool = False,
    outcomes: ArrayLike | None = (),
    bounds: Bounds = UNBOUNDED,
) -> tuple[float, float, float]:
    """Return the mean of the values that are not NaN, and the ends of its interval.

    The interval is Student's, widened where the values are skewed or lopsided. For wins and losses
    it is that of Agresti and Coull. Values that all agree, and whose other
    possible outcomes are unknown, have no interval.

    Args:
        values: One value for each episode.
        level: How often the interval should cover the truth.
        is_one: Whether the episodes are all the same, and so are one observation.
        outcomes: What single games gave anywhere in the analysis. By default it is `values`.
            Pass None if the values may seem to have few outcomes, and have more.
        bounds: The lowest and the highest value that the quantity can have.
    """
    sample = _defined(values)
    if len(sample) < 2:
        return float(sample[0]) if len(sample) else nan, nan, nan
    if not np.isfinite(sample).all():
        return sum(sample.tolist()), nan, nan
    mean, count = float(without_rounding(sample.mean(), sample)), 1 if is_one else len(sample)
    seen = _defined(() if outcomes is None else outcomes)
    levels = [] if outcomes is None else few_levels(seen if len(seen) else sample)
    has_spread = count > 1 and not do_agree(sample)
    if not (levels or has_spread):
        return mean, nan, nan
    span = (levels[0], levels[-1]) if levels else (sample.min(), sample.max())
    ends = list(padded_interval(sample, count, span, level))
    if has_spread and not (len(levels) == 2 and len(seen)):
        error = sample.std(ddof=1) / count**0.5
        # If all outcomes are known, there is no unseen tail, and the padding allows for the skew.
        skew = 0 if levels and len(seen) else skew_of(sample)
        below, above = skewed_quantiles(count, skew, 1 - level)
        ends += [mean - below * error, mean + above * error]
    low, high = np.clip([min(ends), max(ends)], *(span if levels else UNBOUNDED))
    return mean, *within(mean, low, high, bounds)


def within(value: float, low: float, high: float, bounds: Bounds) -> Bounds:
    """Return an interval that holds `value`, and passes `bounds` no further than it does."""
    return float(min(max(low, bounds[0]), value)), float(max(min(high, bounds[1]), value))


def do_agree(sample: Array) -> bool:
    """Tell whether some values are all the same, apart from rounding."""
    return bool(np.ptp(sample) <= _ROUNDING * np.abs(sample).max())


def without_rounding(results: ArrayLike, sources: ArrayLike) -> Array:
    """Return `results` with 0 for each that is only the rounding of sums of `sources`."""
    scale = np.abs(_defined(sources)).max(initial=0)
    return np.where(np.abs(results) <= _ROUNDING * scale, 0.0, results)


def bounds_of_difference(bounds: Bounds) -> Bounds:
    """Return the bounds on the difference between two quantities that lie within `bounds`."""
    return bounds[0] - bounds[1], bounds[1] - bounds[0]


def padded_interval(sample: Array, count: float, span: Bounds, level: float = 0.95) -> Bounds:
    """Return the normal interval of `count` values like `sample`, with a few more at each end.

    For wins and losses this is the interval of Agresti and Coull, which is close to Wilson's.
    """
    quantile = NormalDist().inv_cdf((1 + level) / 2)
    added = quantile**2 / 2
    total = count + 2 * added
    centre = (count * sample.mean() + added * sum(span)) / total
    squares = count * np.mean((sample - centre) ** 2) + added * sum((e - centre) ** 2 for e in span)
    reach = quantile * squares**0.5 / total
    return centre - reach, centre + reach


def skew_of(sample: Array) -> float:
    """Return the skewness of a sample, or 0 if it is too small or has no spread."""
    if (count := len(sample)) < 3 or do_agree(sample):
        return 0.0
    standard = (sample - sample.mean()) / sample.std()
    return float(np.mean(standard**3) * (count * (count - 1)) ** 0.5 / (count - 2))


def skewed_quantiles(count: float, skew: float, alpha: float) -> tuple[float, float]:
    """Return how many standard errors the interval of a mean reaches below and above it.

    That is Student's t, and on the side of the longer tail the term of Cornish and Fisher too.
    """
    from scipy.special import stdtrit  # slow to import

    quantile = -float(stdtrit(count - 1, alpha / 2))
    shift = _SKEW_FACTOR * skew * (2 * quantile**2 + 1) / (6 * count**0.5)
    return quantile + max(-shift, 0), quantile + max(shift, 0)


def few_levels(outcomes: Array) -> list[float]:
    """Return the different outcomes in order, if there are so few that they seem to be all."""
    levels = levels_of(outcomes)
    return levels if 1 < len(levels) <= min(_FEW_OUTCOMES, len(outcomes) / 3) else []


def levels_of(values: Array) -> list[float]:
    """Return the values that differ by more than rounding, in order."""
    ordered = np.sort(_defined(values))
    is_new = np.append(True, without_rounding(np.diff(ordered), ordered) > 0)
    return list(map(float, ordered[is_new[: len(ordered)]]))


def _defined(values: ArrayLike) -> Array:
    sample: Array = np.ravel(np.asarray(values, float))
    return np.asarray(sample[~np.isnan(sample)])


def iqm_interval(
    strata: Sequence[ArrayLike], bounds: Bounds = UNBOUNDED
) -> tuple[float, float, float]:
    """Return the interquartile mean of all values and its interval.

    The interval comes from resampling each stratum. There is none if each stratum's values agree.
    """
    from scipy.stats import trim_mean  # slow to import

    samples = [np.asarray(each, float) for each in strata]
    value = float(trim_mean(np.concatenate(samples), 0.25))
    generator = np.random.default_rng(0)
    drawn = [generator.choice(each, (RESAMPLES, len(each))) for each in samples]
    count = sum(map(len, samples))
    estimates = trim_mean(np.concatenate(drawn, axis=1), 0.25, axis=1)
    reach = float(bootstrap_reach(estimates, count, len(samples)))
    if math.isnan(reach) or all(map(do_agree, samples)):
        return value, nan, nan
    return value, *within(value, value - reach, value + reach, bounds)


def bootstrap_reach(estimates: Array, count: int, strata: int = 1) -> Array:
    """Return half the width of an interval, from `estimates` [resamples, ...] of `count` values.

    It is Student's t times the standard error, because the percentiles of the estimates lie too
    close together when there are few values.
    """
    if (freedom := count - strata) < 1:
        return np.full(estimates.shape[1:], nan)
    return np.asarray(t_quantile(freedom) * estimates.std(axis=0) * (count / freedom) ** 0.5)


def t_quantile(freedom: float, level: float = 0.95) -> float:
    """Return how many standard errors an interval reaches on each side."""
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(freedom, (1 + level) / 2))


class Estimate(NamedTuple):
    """A value with its 95% interval, for each player or entrant."""

    value: Array  # [players]
    low: Array  # [players] NaN if there are too few seeds or samples for an interval
    high: Array

    def rows(self) -> list[tuple[float, float, float]]:
        """Return each player's value, low and high."""
        return list(zip(self.value.tolist(), self.low.tolist(), self.high.tolist(), strict=True))


def mean_by_seed(values: Array) -> Array:
    """Return the mean of the defined values in each row of [seeds, seatings], or NaN.

    Intervals are computed from these means, because seeds are independent of each other and the
    seatings of one seed are not.
    """
    return np.asarray(np.ma.masked_invalid(values).mean(axis=1).filled(np.nan))
