"""Shapley and Banzhaf values of any cooperative game.

A coalition is an int whose bit i says whether player i is in it. A design lists the coalitions
to evaluate, and turns their values into estimates.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from visualizer.analyses.shapley.options import Index
from visualizer.core import Array
from visualizer.episodes.intervals import Estimate, t_quantile
from visualizer.errors import Flag, UserError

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

    def estimate(self, values: Array) -> Estimate:
        """Estimate each player's value from `values` [coalitions, seeds], all on the same seeds."""
        samples = [
            np.einsum("tp,tps->ps", self.weights, values[joined] - values[apart])
            for joined, apart in zip(self.joined, self.apart, strict=True)
        ]
        return jackknife(np.stack(samples, axis=1), sampled=not self.is_exact)


def plan(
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


def interactions(values: Array, index: Index) -> Estimate:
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
    return jackknife(np.array(found)[:, None], sampled=False)


def independent_pairs(players: int, index: Index, count: int, seed: int) -> Iterator[Pairs]:
    """Yield `count` draws.

    For every player, a draw has two coalitions that differ only in that player.
    """
    generator = np.random.default_rng(seed)
    draw = _permutation_and_reverse if index == "shapley" else _subset_and_complement
    return (draw(players, generator)[0] for _ in range(count))


def jackknife(estimates: Array, *, sampled: bool) -> Estimate:
    """Return the mean of `estimates` [players, samples, seeds], with a 95% interval.

    The jackknife leaves out one whole seed, or one whole sample, at a time. For a mean, the
    resulting variance has a closed form. Noise that belongs to a seed and a sample together shows
    up in both variances, so it is subtracted once.
    """
    _, samples, seeds = estimates.shape
    mean = estimates.mean(axis=(1, 2))
    if seeds < 2 or (sampled and samples < 2):
        return Estimate(mean, mean * np.nan, mean * np.nan)
    by_seed = estimates.mean(axis=1, keepdims=True)
    by_sample = estimates.mean(axis=2, keepdims=True)
    variance = by_seed.var(axis=(1, 2), ddof=1) / seeds
    freedom = np.full(len(mean), seeds - 1.0)
    if sampled:
        other = by_sample.var(axis=(1, 2), ddof=1) / samples
        shared = (estimates - by_seed - by_sample).var(axis=(1, 2)) / ((samples - 1) * (seeds - 1))
        spread = variance**2 / (seeds - 1) + other**2 / (samples - 1)
        variance = np.maximum(variance + other - shared, np.maximum(variance, other))
        # Satterthwaite's degrees of freedom.
        np.divide(variance**2, spread, out=freedom, where=spread > 0)
        freedom = np.maximum(freedom, min(samples, seeds) - 1)
    reach = np.sqrt(variance) * [t_quantile(each) for each in freedom]
    return Estimate(mean, mean - reach, mean + reach)
