"""What sets some episodes apart from others, among many features, as pure functions.

The p-values come from the largest statistic under random relabelling, after Westfall and Young.
That is exact for any distribution, and loses nothing to features that repeat one another.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # Its parts are slow to import, and are loaded on first use.

from visualizer.core import Array, Mask

_DRAWS, _AT_ONCE = 2000, 100


class Contrast(NamedTuple):
    """For each feature, how clear its difference is."""

    strength: Array  # in standard deviations of chance
    p_value: Array  # corrected for the number of features


def contrast(features: Array, is_found: Mask) -> Contrast:
    """Compare [episodes, features] between two groups. NaN counts as middling.

    Ranks show a small shift best, and the values themselves show a few extreme ones. The stronger
    of the two counts.
    """
    count, share = len(is_found), is_found.mean()
    weights = (is_found - share) / np.sqrt(count * share * (1 - share))

    def draw(rng: np.random.Generator) -> Array:
        return rng.permuted(np.tile(weights.astype(np.float32), (_AT_ONCE, 1)), axis=1)

    scores = np.hstack([rank_scores(features), _standardised(features, np.asarray)])
    strength, p_value = (each.reshape(2, -1) for each in _tested(scores, weights, draw))
    return Contrast(strength.max(axis=0), p_value.min(axis=0))


def paired_contrast(differences: Array) -> Contrast:
    """Test whether [episodes, features] of differences lean to one side. NaN counts as none."""
    known = np.nan_to_num(differences, posinf=0, neginf=0)
    scores = known / np.maximum(np.linalg.norm(known, axis=0), 1e-30)
    return _tested(
        scores, np.ones(len(known)), lambda rng: rng.choice([-1.0, 1.0], (_AT_ONCE, len(known)))
    )


def _tested(
    scores: Array, weights: Array, draw: Callable[[np.random.Generator], Array]
) -> Contrast:
    rng, strength = np.random.default_rng(0), np.abs(weights @ scores)
    draws = (draw(rng).astype(scores.dtype) for _ in range(_DRAWS // _AT_ONCE))
    largest = np.sort(
        np.concatenate([np.abs(each @ scores).max(axis=1, initial=0) for each in draws])
    )
    as_large = _DRAWS - np.searchsorted(largest, strength * (1 - 1e-5))  # Ties differ by rounding.
    return Contrast(strength, (as_large + 1) / (_DRAWS + 1))


def rank_scores(features: Array) -> Array:
    """Return each feature's ranks, with mean 0 and variance 1. A constant feature is all 0."""
    return _standardised(features, lambda values: pd.Series(values).rank().to_numpy())


def _standardised(features: Array, transform: Callable[[Array], Array]) -> Array:
    scores = np.zeros(features.shape, np.float32)
    for values, own in zip(features.T, scores.T, strict=True):
        is_known = np.isfinite(values)
        if is_known.any() and np.ptp(known := transform(values[is_known].astype(float))):
            own[is_known] = (known - known.mean()) / np.ptp(known)
            own /= own.std()
    return scores


def by_typicality(features: Array, is_found: Mask) -> Array:
    """Return the places of the found episodes, with the one nearest to their median first."""
    own = rank_scores(features)[is_found]
    distances = np.abs(own - np.median(own, axis=0)).sum(axis=1)
    return np.asarray(np.flatnonzero(is_found)[np.argsort(distances, kind="stable")])


def most_similar(features: Array, place: int, among: Mask) -> int:
    """Return the place of the episode, `among` some, that is most like the one at `place`."""
    scores = rank_scores(features)
    return int(np.where(among, np.abs(scores - scores[place]).sum(axis=1), np.inf).argmin())


def best_split(values: Array, is_found: Mask) -> tuple[float, bool]:
    """Return the value that best divides the two groups, and whether the found are at most that.

    Otherwise they are at least that.
    """
    levels = np.unique(values[~np.isnan(values)])
    found, others = (np.sort(values[each & ~np.isnan(values)]) for each in (is_found, ~is_found))
    lead = np.searchsorted(found, levels, "right") / len(found)
    lead -= np.searchsorted(others, levels, "right") / len(others)
    place = int(np.abs(lead[:-1]).argmax())
    return (float(levels[place]), True) if lead[place] > 0 else (float(levels[place + 1]), False)


def share_interval(count: int, total: int) -> tuple[float, float, float]:
    """Return a share and its exact 95% interval, after Clopper and Pearson."""
    low = scipy.special.betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = scipy.special.betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return count / total, float(low), float(high)


def p_of_share(count: int, total: int, level: float) -> float:
    """Return the p-value of the claim that a share lies above a level."""
    return float(scipy.stats.binomtest(count, total, level, "greater").pvalue)
