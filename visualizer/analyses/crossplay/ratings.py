"""Bradley-Terry ratings on the Elo scale, and the cycles that one ranking cannot show."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from visualizer.core import Array
from visualizer.episodes.intervals import Estimate, bootstrap_reach, mean_interval

MEAN_RATING, ELO_PER_LOGIT = 1500, 400 / math.log(10)
PRIOR_DEVIATION = 1000  # in Elo points. This prior keeps the rating of an unbeaten entrant finite.
_RESAMPLES = 300


@dataclass(frozen=True)
class Tournament:
    """The games of pairs of entrants, which all played the same seeds."""

    entrants: int
    pairs: Array  # [pairs, 2]
    # [pairs, seeds] the points of the pair's first entrant: 1 for a win, and 0.5 for a draw
    points: Array
    games: Array  # [pairs, seeds]

    def ratings(self) -> Estimate:
        """Return each entrant's rating. Its interval comes from resampling whole seeds."""
        seeds = self.games.shape[1]
        strength = self._fit(np.ones(seeds), np.zeros(self.entrants))
        counts = np.random.default_rng(0).multinomial(seeds, [1 / seeds] * seeds, _RESAMPLES)
        reach = bootstrap_reach(np.array([self._fit(each, strength) for each in counts]), seeds)
        ends = (strength, strength - reach, strength + reach)
        return Estimate(*(MEAN_RATING + ELO_PER_LOGIT * each for each in ends))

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
            low, high = (mean, mean) if len(shares) == 1 else (low, high)
            beats[first, second], beats[second, first] = low > 0.5, high < 0.5
        return beats

    def _fit(self, counts: Array, start: Array) -> Array:
        """Return the most probable strengths in logits, when each seed counts `counts` times."""
        from scipy.optimize import minimize  # slow to import
        from scipy.special import expit, log_expit

        won, played = self.points @ counts, self.games @ counts
        (first, second), precision = self.pairs.T, (ELO_PER_LOGIT / PRIOR_DEVIATION) ** 2

        def loss(strength: Array) -> tuple[float, Array]:
            lead = strength[first] - strength[second]
            likelihood = won @ log_expit(lead) + (played - won) @ log_expit(-lead)
            excess, gradient = played * expit(lead) - won, precision * strength
            np.add.at(gradient, first, excess)
            np.subtract.at(gradient, second, excess)
            return precision / 2 * strength @ strength - likelihood, gradient

        strength = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12).x
        return np.asarray(strength - strength.mean())
