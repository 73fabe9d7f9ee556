"""A Schelling diagram shows what each role earns, by how many of the others cooperate."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from typing_extensions import override

from visualizer.analyses.matches import MatchAnalysis, Played, Seating, mean_over
from visualizer.core import Array
from visualizer.episodes.metrics import bounds_of
from visualizer.errors import UserError, listed
from visualizer.loading.field import Field
from visualizer.options.playing import AnalysisOptions
from visualizer.stats.dilemma import verdict
from visualizer.stats.intervals import mean_by_seed, mean_interval
from visualizer.storage.output import Estimates

COOPERATOR, DEFECTOR = 0, 1  # their places among the entrants
MAX_ROTATED = 8  # With up to this many agents, every agent takes every role on every seed.


class SchellingAnalysis(MatchAnalysis[AnalysisOptions]):
    """Plays every number of cooperators, in seats that are drawn for each seed."""

    command = "schelling"

    def __init__(self, field: Field, options: AnalysisOptions) -> None:
        if len(field.labels) != 2:
            raise UserError(
                "A Schelling diagram takes one entrant that cooperates and one that defects, but "
                f"the two references stand for: {listed(field.labels)}. Choose two of those."
            )
        super().__init__(field, options)

    @override
    def needed(self) -> Iterator[tuple[Seating, range]]:
        for count in range(len(self.agents) + 1):
            for episode in self.episodes:
                for seating in self._seatings(count, episode):
                    yield seating, range(episode, episode + 1)

    @override
    def reduce(self, played: Played) -> Estimates:
        others = range(len(self.agents))
        cooperating = np.array([self._payoffs(played, each + 1, COOPERATOR) for each in others])
        defecting = np.array([self._payoffs(played, each, DEFECTOR) for each in others])
        outcomes = [value for each in played.values() for value in each["returns"].values()]
        bounds = bounds_of("return", outcomes)

        def estimate(payoffs: Array, cooperators: int) -> tuple[float, float, float]:
            is_one = played.is_one([self._seatings(cooperators, k) for k in self.episodes])
            return mean_interval(payoffs, is_one=is_one, outcomes=outcomes, bounds=bounds)

        rows = [
            (count, role, *estimate(payoffs[count], count + (role == "cooperator")))
            for count in others
            for role, payoffs in (("cooperator", cooperating), ("defector", defecting))
        ]
        return Estimates({"schelling": rows}, {"verdict": verdict(cooperating, defecting)})

    @cached_property
    def _orders(self) -> list[list[str]]:
        """For each episode, the order in which agents become cooperators."""
        generators = (np.random.default_rng(self.options.seed_of(each)) for each in self.episodes)
        return [[self.agents[i] for i in each.permutation(len(self.agents))] for each in generators]

    def _seatings(self, cooperators: int, episode: int) -> list[Seating]:
        order = self._orders[episode]
        shifts = range(len(order) if len(order) <= MAX_ROTATED else 1)
        chosen = ((order[shift:] + order[:shift])[:cooperators] for shift in shifts)
        return [self.seating(each, COOPERATOR, DEFECTOR) for each in chosen]

    def _payoffs(self, played: Played, cooperators: int, role: int) -> Array:
        """Return the mean return of the agents in one role, for each seed."""

        def payoff(seating: Seating, episode: int) -> float:
            agents = [a for a, each in zip(self.agents, seating, strict=True) if each == role]
            return mean_over(played[seating, episode]["returns"], agents)

        payoffs = [
            [payoff(each, k) for each in self._seatings(cooperators, k)] for k in self.episodes
        ]
        return mean_by_seed(np.array(payoffs))
