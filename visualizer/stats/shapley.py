"""Shapley and Banzhaf values of any cooperative game.

A coalition is an int whose bit i says whether player i is in it. A design lists the coalitions
to evaluate, and turns their values into estimates.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from visualizer.core import Array
from visualizer.errors import Flag, UserError
from visualizer.stats import Index
from visualizer.stats.intervals import (
    UNBOUNDED,
    Bounds,
    Estimate,
    bounds_of_difference,
    mean_interval,
    padded_interval,
    t_quantile,
    without_rounding,
)

MAX_EXACT_PLAYERS = 12
# for each player, a coalition that has it, and the same coalition without it
Pairs = list[tuple[int, int]]


@dataclass(frozen=True)
class Design:
    """The coalitions to play. Each sample is an unbiased weighted sum of marginal contributions."""

    coalitions: list[int]
    joined: Array  # [samples, terms, players] indices into `coalitions`
    apart: Array  # the same coalitions, without the player
    weights: Array  # [terms, players]
    is_exact: bool

    def estimate(
        self, values: Array, bounds: Bounds = UNBOUNDED, *, is_one: bool = False
    ) -> Estimate:
        """Estimate each player's value from `values` [coalitions, seeds], all on the same seeds.

        The values lie within `bounds`. With `is_one`, each coalition's episodes are all the same.
        """
        samples = [
            np.einsum("tp,tps->ps", self.weights, values[joined] - values[apart])
            for joined, apart in zip(self.joined, self.apart, strict=True)
        ]
        estimates = without_rounding(np.stack(samples, axis=1), values)
        if self.is_exact:
            value, low, high = over_seeds(estimates[:, 0], is_one=is_one)
        else:
            means = values.mean(axis=1)
            gains = without_rounding(means[self.joined] - means[self.apart], values)
            span = gains.min(), gains.max()
            value, low, high = _over_samples_and_seeds(estimates, span, is_one)
        return Estimate(value, *np.clip([low, high], *bounds_of_difference(bounds)))


def design_for(
    players: int, index: Index = "shapley", budget: int | None = None, seed: int = 0
) -> Design:
    """Choose all coalitions if the budget allows that, or else as many samples as it allows."""
    if budget is None and players > MAX_EXACT_PLAYERS:
        raise UserError(
            f"An exact run for {players} agents needs 2^{players} coalitions; the limit is "
            f"{MAX_EXACT_PLAYERS} agents. Sample with {Flag('budget', 20 * players)}, or "
            f"attribute fewer agents with {Flag('players')}."
        )
    if budget is None or budget >= 2**players:
        return _exact(players, index)
    draw = _permutation_and_reverse if index == "shapley" else _subset_and_complement
    design = _sampled(lambda generator: draw(players, generator), budget, seed)
    if not len(design.joined):
        least = min(2 * players + 2 * (index == "banzhaf"), 2**players)
        raise UserError(
            f"{Flag('budget', budget)} is too small: one sample for {players} agents takes "
            f"{least} coalitions. Try {Flag('budget', 20 * players)}."
        )
    return design


def _exact(players: int, index: Index) -> Design:
    everyone = np.arange(2**players)
    bits = 1 << np.arange(players)
    apart = np.stack([everyone[everyone & bit == 0] for bit in bits], axis=1)
    weights = np.full(apart.shape, 1 / len(apart))
    if index == "shapley":
        by_size = [1 / (players * math.comb(players - 1, size)) for size in range(players)]
        weights = np.take(by_size, np.bitwise_count(apart))
    return Design(everyone.tolist(), (apart | bits)[None], apart[None], weights, is_exact=True)


def _sampled(draw: Callable[[np.random.Generator], list[Pairs]], budget: int, seed: int) -> Design:
    generator, samples = np.random.default_rng(seed), []
    places: dict[int, int] = {}
    while True:
        sample = draw(generator)
        new = {
            each: None for pairs in sample for pair in pairs for each in pair if each not in places
        }
        if len(places) + len(new) > budget:
            break
        for coalition in new:
            places[coalition] = len(places)
        samples.append([[[places[each] for each in pair] for pair in pairs] for pairs in sample])
    indices = np.array(samples, int).reshape(len(samples), len(sample), len(sample[0]), 2)
    weights = np.full(indices.shape[1:3], 1 / len(sample))
    return Design(list(places), indices[..., 0], indices[..., 1], weights, is_exact=False)


def _permutation_and_reverse(players: int, generator: np.random.Generator) -> list[Pairs]:
    order = generator.permutation(players).tolist()
    return [_arrivals(order), _arrivals(order[::-1])]


def _arrivals(order: list[int]) -> Pairs:
    pairs, coalition = [(0, 0)] * len(order), 0
    for player in order:
        pairs[player] = (coalition | 1 << player, coalition)
        coalition |= 1 << player
    return pairs


def _subset_and_complement(players: int, generator: np.random.Generator) -> list[Pairs]:
    subset = sum(1 << player for player in range(players) if generator.random() < 0.5)
    both = (subset, subset ^ (2**players - 1))
    return [
        [(each | 1 << player, each & ~(1 << player)) for player in range(players)] for each in both
    ]


def interactions(values: Array, index: Index, *, is_one: bool = False) -> Estimate:
    """Return the interaction index of each pair, in the order of `itertools.combinations`.

    The index is what two players add together, beyond what each adds alone. shapiq calls it SII or
    BII. `values` [2^players, seeds] holds every coalition, in order.
    """
    players, everyone = len(values).bit_length() - 1, np.arange(len(values))
    by_size = [1 / ((players - 1) * math.comb(players - 2, size)) for size in range(players - 1)]
    found = []
    for first, second in combinations(1 << np.arange(players), 2):
        rest = everyone[everyone & (first | second) == 0]
        joint = values[rest | first | second] + values[rest]
        gains = joint - values[rest | first] - values[rest | second]
        weights = np.take(by_size, np.bitwise_count(rest)) if index == "shapley" else None
        found.append(np.average(gains, axis=0, weights=weights))
    return over_seeds(without_rounding(np.array(found), values), is_one=is_one)


def independent_pairs(players: int, index: Index, count: int, seed: int) -> Iterator[Pairs]:
    """Yield `count` draws.

    For every player, a draw has two coalitions that differ only in that player.
    """
    generator = np.random.default_rng(seed)
    draw = _permutation_and_reverse if index == "shapley" else _subset_and_complement
    return (draw(players, generator)[0] for _ in range(count))


def over_seeds(estimates: Array, *, is_one: bool = False) -> Estimate:
    """Return the mean of `estimates` [players, seeds], with a 95% interval."""
    return Estimate(*np.array([mean_interval(each, is_one=is_one) for each in estimates]).T)


def _over_samples_and_seeds(estimates: Array, span: Bounds, is_one: bool) -> Estimate:
    """Return the mean of `estimates` [players, samples, seeds], with a 95% interval.

    The errors from the seeds and from the samples add as squares. A few samples may all miss the
    coalitions in which a player matters. So they are padded with the smallest and the largest
    gain that any player brought anywhere, which `span` gives.
    """
    _, samples, seeds = estimates.shape
    mean, by_sample = estimates.mean(axis=(1, 2)), estimates.mean(axis=2)
    if samples < 2 or seeds < 2:
        return Estimate(mean, mean * np.nan, mean * np.nan)
    by_seeds = np.nan_to_num(np.array(over_seeds(estimates.mean(axis=1), is_one=is_one)[1:]) - mean)
    padded = np.array([padded_interval(each, samples, span) for each in by_sample]).T - mean
    student = t_quantile(samples - 1) * by_sample.std(axis=1, ddof=1) / samples**0.5
    below, above = np.hypot(by_seeds, np.maximum(padded * [[-1], [1]], student))
    has_width = np.where(without_rounding(below + above, estimates) > 0, 1, np.nan)
    return Estimate(mean, mean - below * has_width, mean + above * has_width)
