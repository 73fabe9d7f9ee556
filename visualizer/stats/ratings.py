"""Bradley-Terry ratings on the Elo scale, and the cycles that one ranking cannot show."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import Array
from visualizer.errors import Flag, UserError
from visualizer.stats.intervals import (
    Estimate,
    bootstrap_reach,
    levels_of,
    mean_interval,
    t_quantile,
    without_rounding,
)

MEAN_RATING, ELO_PER_LOGIT = 1500, 400 / math.log(10)
PRIOR_DEVIATION = 1000  # in Elo points. This prior keeps the rating of an unbeaten entrant finite.
_RESAMPLES, _PRECISION = 300, (ELO_PER_LOGIT / PRIOR_DEVIATION) ** 2
MAX_PAIRS = 500


Pair = tuple[int, int]


@dataclass(frozen=True)
class Tournament:
    """The games of pairs of entrants, which all played the same seeds."""

    entrants: int
    pairs: Array  # [pairs, 2]
    # [pairs, seeds] the points of the pair's first entrant: 1 for a win, and 0.5 for a draw
    points: Array
    games: Array  # [pairs, seeds]
    is_one: Array | bool = False  # [pairs] whether all seeds gave the same games

    def ratings(self) -> Estimate:
        """Return each entrant's rating, with an interval that spans two others.

        Resampling whole seeds allows for the games of a seed going alike. The normal approximation
        to the posterior also holds when games are few, or all have the same winner.
        """
        seeds = self.games.shape[1]
        strength = self._fit_seeds(np.ones(seeds), np.zeros(self.entrants))
        counts = np.random.default_rng(0).multinomial(seeds, [1 / seeds] * seeds, _RESAMPLES)
        resampled = np.array([self._fit_seeds(each, strength) for each in counts])
        reach = bootstrap_reach(resampled, seeds)
        candidates = [strength, strength - reach, strength + reach, *self._posterior_ends(strength)]
        ends = (strength, np.nanmin(candidates, axis=0), np.nanmax(candidates, axis=0))
        return Estimate(*(MEAN_RATING + ELO_PER_LOGIT * each for each in ends))

    def _posterior_ends(self, strength: Array) -> list[Array]:
        """Return bounds on each strength, where seeds that are all the same count once."""
        share = np.where(self.is_one, 1 / self.games.shape[1], 1)
        won, played = share * self.points.sum(axis=1), share * self.games.sum(axis=1)
        # As in the empirical logit, each entrant gets half a win and half a loss more.
        added = self.entrants / (2 * len(self.pairs))
        centre = self._fit(won + added / 2, played + added, strength)
        reach = self._reach(centre, played + added)
        # An entrant that is far ahead may be further ahead still, and only the prior bounds that.
        outward = strength + np.sign(strength - centre) * self._reach(strength, played)
        return [centre - reach, centre + reach, outward]

    def _reach(self, strength: Array, played: Array) -> Array:
        """Return half the width of each normal interval, for strengths whose mean is 0."""
        first, second = self.pairs.T
        information = played / (2 + 2 * np.cosh(strength[first] - strength[second]))
        leads = np.eye(self.entrants)[first] - np.eye(self.entrants)[second]
        precision = leads.T @ (information[:, None] * leads) + _PRECISION * np.eye(self.entrants)
        variance = np.diag(np.linalg.inv(precision)) - 1 / (_PRECISION * self.entrants)
        return np.asarray(t_quantile(max(self.games.shape[1], 10)) * np.sqrt(variance))

    def cycle(self) -> list[int]:
        """Return a shortest cycle in which each entrant clearly beats the next. It may be empty."""
        from scipy.sparse.csgraph import shortest_path  # slow to import

        distances, before = shortest_path(self._beats, unweighted=True, return_predecessors=True)
        # the length of the path from each start to each entrant that beats that start
        lengths = np.where(self._beats.T, distances, np.inf)
        if np.isinf(lengths).all():
            return []
        start, end = np.unravel_index(lengths.argmin(), lengths.shape)
        path = [int(end)]
        while path[0] != start:
            path.insert(0, int(before[start, path[0]]))
        return path

    @cached_property
    def _beats(self) -> Array:
        """Who clearly beats whom, as [entrants, entrants].

        The more entrants there are, the surer a win must be, or chance alone would make cycles.
        """
        beats = np.zeros((self.entrants, self.entrants), bool)
        for (first, second), points, games in zip(self.pairs, self.points, self.games, strict=True):
            shares = points[games > 0] / games[games > 0]
            mean, low, high = mean_interval(shares, 1 - 0.15 / max(self.entrants, 3))
            low, high = (mean, mean) if math.isnan(low) else (low, high)  # All seeds agree.
            beats[first, second], beats[second, first] = low > 0.5, high < 0.5
        return beats

    def _fit_seeds(self, counts: Array, start: Array) -> Array:
        """Return the strengths when each seed counts `counts` times."""
        return self._fit(self.points @ counts, self.games @ counts, start)

    def _fit(self, won: Array, played: Array, start: Array) -> Array:
        """Return the most probable strengths in logits, from each pair's points and games."""
        from scipy.optimize import minimize  # slow to import
        from scipy.special import expit, log_expit

        first, second = self.pairs.T

        def loss(strength: Array) -> tuple[float, Array]:
            lead = strength[first] - strength[second]
            likelihood = won @ log_expit(lead) + (played - won) @ log_expit(-lead)
            excess, gradient = played * expit(lead) - won, _PRECISION * strength
            np.add.at(gradient, first, excess)
            np.subtract.at(gradient, second, excess)
            return _PRECISION / 2 * strength @ strength - likelihood, gradient

        strength = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12).x
        return np.asarray(strength - strength.mean())


def judged(scores: Mapping[Pair, Array]) -> tuple[dict[Pair, Array], bool]:
    """Return 1, 0 or -1 for each win, draw or loss, and whether those are of pairs of games.

    `scores` has, for each focal and background entrant, [seeds, seatings, 2] for the two sides.
    Sides cannot be compared with each other, as a predator cannot with its prey. So a side is
    compared with itself under the other entrant. Only a game with a winner, which either side can
    win by the same margin, is judged by itself.
    """
    everything = np.concatenate(list(scores.values()))

    def has_winner(sides: Array) -> bool:
        levels = [each for each in levels_of(signed(sides[:, 0] - sides[:, 1])) if each]
        return len(levels) == 2 and not signed(sum(levels))

    def signed(margins: ArrayLike) -> Array:
        return without_rounding(margins, scale)

    scale = np.abs(np.nan_to_num(everything)).max()
    if all(map(has_winner, everything.swapaxes(0, 1))):
        return {k: np.sign(signed(own[..., 0] - own[..., 1])) for k, own in scores.items()}, False
    gains = {(i, j): (own - scores[j, i]) * [1, -1] for (i, j), own in scores.items()}
    margins = {pair: np.ma.masked_invalid(each).sum(axis=2) for pair, each in gains.items()}
    return {pair: np.sign(signed(each.filled(np.nan))) for pair, each in margins.items()}, True


def choose_pairs(entrants: int, budget: int | None, seed: int) -> list[Pair]:
    """Return every pair of entrants, or a sample of `budget` pairs.

    A sample is spread evenly over the entrants, and links them all so that they can be rated.
    """
    count = math.comb(entrants, 2)
    if budget is None and count > MAX_PAIRS:
        raise UserError(
            f"{entrants} entrants make {count:,} pairs; the limit is {MAX_PAIRS}. Sample them "
            f"with {Flag('budget', 5 * entrants)}, or give fewer entrants."
        )
    if budget is None or budget >= count:
        return list(combinations(range(entrants), 2))
    if budget < entrants - 1:
        raise UserError(
            f"{Flag('budget', budget)} is too small: it takes {entrants - 1} pairs to link "
            f"{entrants} entrants. Try {Flag('budget', min(5 * entrants, count))}."
        )
    generator, pairs = np.random.default_rng(seed), dict[Pair, None]()
    while len(pairs) < budget:  # Each round is a ring through all entrants.
        order = generator.permutation(entrants).tolist()
        pairs |= {
            (min(pair), max(pair)): None for pair in zip(order, order[1:] + order[:1], strict=True)
        }
    return sorted(list(pairs)[:budget])
