"""Compare a rollout's returns with those that training logged."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import Array

if TYPE_CHECKING:
    import pandas as pd

# This share of the logged return is allowed, since training went on after those episodes.
TOLERANCE = 0.2
STANDARD_ERRORS = 3


def is_well_below(
    returns: ArrayLike, logged: float, episodes: int | None = None, spread: float = 0
) -> bool:
    """Tell whether the mean of `returns` is too far below a logged mean for chance to explain.

    Args:
        returns: The return of each episode that was played.
        logged: The mean that training logged.
        episodes: How many episodes the logged mean covers. If that is unknown, one is assumed.
        spread: The standard deviation of those episodes, as far as it is known.
    """
    sample: Array = np.asarray(returns, float)
    deviation = max(float(sample.std(ddof=1)) if len(sample) > 1 else 0, spread)
    error = deviation * math.sqrt(1 / len(sample) + 1 / (episodes or 1))
    return bool(logged - sample.mean() > max(TOLERANCE * abs(logged), STANDARD_ERRORS * error))


def logged_spread(details: Mapping[str, Any]) -> float:
    """Estimate the standard deviation of the logged episodes from their range."""
    lowest, highest = details.get("lowest"), details.get("highest")
    if lowest is None or highest is None:
        return 0
    count = max(details.get("episodes") or 2, 2)
    expected_range = 2 * NormalDist().inv_cdf((count - 0.375) / (count + 0.25))  # Blom's formula
    return float(highest - lowest) / expected_range


def returns_by_policy(returns: "pd.DataFrame", *, per_agent: bool) -> dict[str, Array]:
    """Return each policy's return in each episode.

    It is the mean over the policy's agents if `per_agent` is true, and otherwise their sum.
    """
    grouped = returns.groupby(["policy", "episode"], sort=False)["return"]
    is_undefined = grouped.count() < grouped.size()
    values = (grouped.mean() if per_agent else grouped.sum()).mask(is_undefined)
    return {str(name): own.to_numpy() for name, own in values.groupby("policy", sort=False)}
