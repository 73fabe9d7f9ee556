"""What goes with what: a metric with the return, and one side's rewards with another's."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import Array
from visualizer.stats.intervals import do_agree, without_rounding

_OPPOSED, _CONSTANT_SUM = -0.5, -0.95  # correlations
_WEAKEST_TREND, _SURE = 0.3, 2.58  # a rank correlation, and standard errors for a level of 1%


def trend(groups: Sequence[tuple[ArrayLike, ArrayLike]]) -> int:
    """Return 1 if a metric clearly rises with the return, -1 if it clearly falls, and otherwise 0.

    Each group has values of the metric and their returns, and is ranked by itself.
    """
    from scipy.stats import rankdata  # slow to import

    known = (both[:, ~np.isnan(both).any(axis=0)] for both in map(_as_rows, groups))
    ranks = np.hstack([rankdata(each, axis=1) - (each.shape[1] + 1) / 2 for each in known])
    found, freedom = _cosine(*ranks), max(ranks.shape[1] - len(groups), 0)
    is_clear = abs(found) >= _WEAKEST_TREND and abs(found) * freedom**0.5 >= _SURE
    return int(np.sign(found)) if is_clear else 0


def _as_rows(pair: tuple[ArrayLike, ArrayLike]) -> Array:
    return np.array([np.ravel(each) for each in pair], float)


def are_opposed(returns: Sequence[Array]) -> bool:
    """Tell whether one side gains as the other loses, from [seeds, seatings, 2] for each cell."""
    games = np.ma.masked_invalid(np.concatenate(returns))
    ours, theirs = (games - games.mean(axis=0)).filled(0).reshape(-1, 2).T
    if not without_rounding([ours, theirs], games.filled(0)).any():
        return bool(np.ma.any(games[..., 0] * games[..., 1] < 0))
    return _cosine(ours, theirs) < _OPPOSED


def opposed_sides(kinds: Sequence[str], rewards: Array, returns: Array) -> list[list[int]]:
    """Return the agents of each side if the game sets sides against each other, or else nothing.

    A side is opposed to the rest if it is paid on the steps on which they are charged, or if their
    returns add up to about the same in every episode. Agents that only share a task are neither.

    Args:
        kinds: For each agent, what it may have in common with its side, such as "predator".
        rewards: [steps, agents] the steps of some episodes, among several entrants.
        returns: [episodes, agents] the same episodes.
    """

    def is_opposed(side: list[int]) -> bool:
        paid, others_paid = _means(rewards, side)
        earned, others_earned = _means(returns, side)
        return bool(
            max(_cosine(paid, others_paid), _correlation(paid, others_paid)) < _OPPOSED
            or _correlation(earned, others_earned) < _CONSTANT_SUM
            or (earned.any() and not without_rounding(returns.sum(axis=1), returns).any())
        )

    for labels in (kinds, list(_teams(rewards))):
        sides = [
            [k for k, own in enumerate(labels) if own == each] for each in dict.fromkeys(labels)
        ]
        if len(sides) > 1 and all(map(is_opposed, sides)):
            return sides
    return []


def _teams(rewards: Array) -> Iterator[int]:
    """Yield, for each agent, the first one whose rewards go with its own."""
    for agent, own in enumerate(rewards.T):
        earlier = (k for k in range(agent) if _correlation(own, rewards[:, k]) > -_CONSTANT_SUM)
        yield next(earlier, agent)


def _means(values: Array, side: list[int]) -> tuple[Array, Array]:
    return values[:, side].mean(axis=1), np.delete(values, side, axis=1).mean(axis=1)


def _correlation(first: Array, second: Array) -> float:
    if do_agree(first) or do_agree(second):
        return 0.0
    return _cosine(first - first.mean(), second - second.mean())


def _cosine(first: Array, second: Array) -> float:
    size = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / size) if size else 0.0
