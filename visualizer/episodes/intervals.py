"""Estimates with 95% intervals. A value that cannot be estimated is NaN."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import Array

RESAMPLES = 1000


def mean_interval(values: ArrayLike, level: float = 0.95) -> tuple[float, float, float]:
    """Return the mean of the values that are not NaN, and the ends of its Student's t interval."""
    sample: Array = np.asarray(values, float)
    sample = sample[~np.isnan(sample)]
    if len(sample) < 2:
        return float(sample[0]) if len(sample) else nan, nan, nan
    mean = float(sample.mean())
    reach = t_quantile(len(sample) - 1, level) * float(sample.std(ddof=1)) / len(sample) ** 0.5
    return mean, mean - reach, mean + reach


def iqm_interval(strata: Sequence[ArrayLike]) -> tuple[float, float, float]:
    """Return the interquartile mean of all values and its interval.

    The interval comes from resampling each stratum.
    """
    from scipy.stats import trim_mean  # slow to import

    samples = [np.asarray(each, float) for each in strata]
    value = float(trim_mean(np.concatenate(samples), 0.25))
    generator = np.random.default_rng(0)
    drawn = [generator.choice(each, (RESAMPLES, len(each))) for each in samples]
    count = sum(map(len, samples))
    estimates = trim_mean(np.concatenate(drawn, axis=1), 0.25, axis=1)
    reach = float(bootstrap_reach(estimates, count, len(samples)))
    return value, value - reach, value + reach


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
