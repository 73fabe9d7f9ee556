"""Estimates with 95% intervals. What cannot be estimated is NaN."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import Array

RESAMPLES = 1000


def mean_interval(values: ArrayLike, level: float = 0.95) -> tuple[float, float, float]:
    """The mean of the defined values, and its Student's t interval."""
    sample: Array = np.asarray(values, float)
    sample = sample[~np.isnan(sample)]
    if len(sample) < 2:
        return float(sample[0]) if len(sample) else nan, nan, nan
    mean = float(sample.mean())
    reach = t_quantile(len(sample) - 1, level) * float(sample.std(ddof=1)) / len(sample) ** 0.5
    return mean, mean - reach, mean + reach


def iqm_interval(strata: Sequence[ArrayLike]) -> tuple[float, float, float]:
    """The interquartile mean of all values, with an interval from resampling each stratum."""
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
    """How far an interval reaches, given `estimates` [resamples, ...] from `count` values.

    The estimates' own percentiles are too close together where there are few values.
    """
    if (freedom := count - strata) < 1:
        return np.full(estimates.shape[1:], nan)
    return np.asarray(t_quantile(freedom) * estimates.std(axis=0) * (count / freedom) ** 0.5)


def t_quantile(freedom: float, level: float = 0.95) -> float:
    """How many standard errors an interval reaches."""
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(freedom, (1 + level) / 2))


class Estimate(NamedTuple):
    """Each player's value, with its interval."""

    value: Array  # [players]
    low: Array  # of the 95% interval; NaN where one seed or one sample cannot give it
    high: Array

    def rows(self) -> list[tuple[float, float, float]]:
        """Return each player's value, low and high."""
        return list(zip(self.value.tolist(), self.low.tolist(), self.high.tolist(), strict=True))
