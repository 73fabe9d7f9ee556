"""Cross-play and Schelling diagrams both let entrants take turns in the seats of an env."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from typing_extensions import override

from visualizer.analyses.analysis import Analysis, Options, Reduction, check_finite_returns
from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.loading.field import Field
from visualizer.loading.plan import Condition
from visualizer.options.playing import MAX_EPISODES
from visualizer.policies.lineup import Lineup, Seat
from visualizer.storage.output import Estimates

Seating = tuple[int, ...]  # the entrant that plays each of the open seats


class Played(dict[tuple[Seating, int], dict[str, Any]]):
    """What was measured, by seating and episode."""

    def __init__(self, keys: Sequence[tuple[Seating, int]], measured: Measured) -> None:
        super().__init__(zip(keys, chain(*measured), strict=True))
        self._fingerprints = dict(zip(keys, chain(*measured.fingerprints), strict=True))

    def is_one(self, seatings_by_episode: Sequence[Sequence[Seating]]) -> bool:
        """Tell whether all seeds gave the same games, in these seatings."""
        games = (
            frozenset(self._fingerprints[each, k] for each in own)
            for k, own in enumerate(seatings_by_episode)
        )
        return len(set(games)) == 1

    @property
    def repeats(self) -> int:
        """The number of episodes that repeat an earlier one of their seating."""
        known = [(key[0], each) for key, each in self._fingerprints.items()]
        return len(known) - len(set(known))


class MatchAnalysis(Analysis[Options]):
    """Plays each seating once for each episode, even if several cells of a table use it.

    Attributes:
        field: The entrants and their env.
        agents: The agents that entrants can play, because --policy-map does not assign them.
    """

    compares = True

    def __init__(self, field: Field, options: Options) -> None:
        super().__init__(field.run, options)
        self.field, lineup = field, self.run.lineup
        self._alone = [field.lineup({}, entrant) for entrant in range(len(field.labels))]
        alone = [self._condition(each, self.episodes) for each in self._alone]
        for condition in alone:
            condition.check(options)
        self.agents = list(filter(lineup.is_default, self.find_agents(alone[0])))
        if len(self.agents) < 2:
            raise UserError(
                f"{self.command} needs two agents or more for the entrants to play, but the env "
                f"leaves them only {listed(self.agents) or 'none'}. To compare entrants that "
                "play alone, use `evaluate`."
            )

    @abstractmethod
    def needed(self) -> Iterator[tuple[Seating, range]]:
        """Yield each seating with the episodes to play it in. A seating may be yielded twice."""

    @abstractmethod
    def reduce(self, played: Played) -> Estimates:
        """Return the rows of the tables."""

    def settings(self) -> dict[str, Any]:
        """Return the settings that decide the results, besides the options."""
        return {"entrants": self.field.labels}

    def measure(self, totals: EpisodeTotals) -> dict[str, Any]:
        """Return the values of an episode that are kept in the journal."""
        check_finite_returns(totals)
        return {"returns": totals.returns}

    @override
    def info(self) -> dict[str, Any]:
        return self.described(self.settings(), self._alone) | {"agents": self.agents}

    @override
    def size(self) -> tuple[int, str]:
        return sum(len(episodes) for _, episodes in self._schedule), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        lineups = {seating: self._lineup(seating) for seating in dict(self._schedule)}
        conditions = [self._condition(lineups[each], episodes) for each, episodes in self._schedule]
        keys = [(seating, episode) for seating, episodes in self._schedule for episode in episodes]

        def reduce(measured: Measured) -> Estimates:
            estimates = self.reduce(played := Played(keys, measured))
            return Estimates(
                estimates.rows, {**estimates.info, "repeated_episodes": played.repeats}
            )

        yield Evaluation("matches", conditions, self.measure), reduce

    def seating(self, chosen: Collection[str], theirs: int, others: int) -> Seating:
        """Return the seating with one entrant as the `chosen` agents, and another as the rest."""
        return tuple(theirs if agent in chosen else others for agent in self.agents)

    @cached_property
    def _schedule(self) -> list[tuple[Seating, range]]:
        schedule, count = dict[tuple[Seating, range], None](), 0
        for each in self.needed():
            count += 0 if each in schedule else len(each[1])
            schedule[each] = None
            if count > MAX_EPISODES:
                raise UserError(
                    f"This would take more than {MAX_EPISODES:,} episodes, which is the limit. "
                    f"Lower {Flag('episodes')}."
                )
        # Sorting puts similar seatings into one batch, where each policy then has larger inputs.
        return sorted(schedule, key=lambda each: _majority(each[0]))

    def _lineup(self, seating: Seating) -> Lineup:
        return self.field.lineup(dict(zip(self.agents, seating, strict=True)), _majority(seating))

    def _condition(self, lineup: Lineup, episodes: range) -> Condition:
        def before_policy_map() -> Lineup:
            theirs, own = set(self.run.lineup.seats), self.own_source(self.run)
            seats = (Seat(each.pattern, own) if each in theirs else each for each in lineup.seats)
            return Lineup(lineup.default, tuple(seats))

        return self.condition_of(
            self.taking_over(lineup, before_policy_map), "", episodes, self.run
        )


def _majority(seating: Seating) -> int:
    return max(reversed(seating), key=seating.count)


def mean_over(values: dict[str, float], agents: Sequence[str]) -> float:
    """Return the mean value of those of `agents` that have one, or NaN."""
    found = [values[agent] for agent in agents if agent in values]
    return sum(found) / len(found) if found else float("nan")
