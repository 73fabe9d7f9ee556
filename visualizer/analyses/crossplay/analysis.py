"""In cross-play, each entrant plays the focal agents against each entrant as the background."""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from visualizer.analyses.agents import select_agents
from visualizer.analyses.crossplay.options import CrossplayOptions
from visualizer.analyses.matches import MatchAnalysis, Played, Seating, mean_by_seed, mean_over
from visualizer.analyses.metric import Metric
from visualizer.core import Array
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import bounds_of
from visualizer.errors import Flag, UserError, listed
from visualizer.loading.field import Field
from visualizer.options.references import without_shared_folder
from visualizer.stats.intervals import do_agree, mean_interval
from visualizer.stats.ratings import Tournament
from visualizer.storage.output import Estimates

MAX_PAIRS = 500
_OPPOSED = -0.5  # The returns of opposed sides have a correlation below this.
Pair = tuple[int, int]


class _Cell(NamedTuple):
    """The games of one entrant as the focal agents against another entrant.

    A value is NaN if the focal agents took no part in that episode.
    """

    values: Array  # [seeds, seatings]
    outcomes: Array  # [seeds, seatings] 1 for a win, 0 for a draw, -1 for a loss
    episodes: int
    distinct: int  # how many of its seeds differ from one another
    returns: Array  # [seeds, seatings, 2] the mean return of the focal agents, and of the others


class CrossplayAnalysis(MatchAnalysis[CrossplayOptions]):
    """Fills the matrix, and rates the entrants."""

    command = "crossplay"

    def __init__(self, field: Field, options: CrossplayOptions) -> None:
        if len(field.labels) < 2:
            raise UserError(
                "Cross-play needs two entrants or more, but was given only "
                f"{listed(field.labels) or 'none'}. Add another run, a function or `random`. "
                "RESULT@all stands for all checkpoints of a run, and RESULT::* for all its "
                "policies."
            )
        self._pairs = choose_pairs(len(field.labels), options.budget, options.seed)
        super().__init__(field, options)
        self._metric = None if options.metric is None else Metric(options.metric)
        if self._metric:
            self._metric.check(self.run)
        self._teams = [[agent] for agent in self.agents]
        if options.focal:
            self._teams = [select_agents("focal", options.focal, self.agents)]
            if self._teams == [self.agents]:
                raise UserError(
                    f"{Flag('focal')} matches every agent, so it leaves no background to play "
                    f"against. Choose only some of these agents: {listed(self.agents)}."
                )

    @override
    def settings(self) -> dict[str, Any]:
        return super().settings() | (self._metric.settings() if self._metric else {"metric": None})

    @override
    def needed(self) -> Iterator[tuple[Seating, range]]:
        return (
            (seating, self.episodes) for cell in self._cells for seating in self._seatings(cell)
        )

    @override
    def measure(self, totals: EpisodeTotals) -> dict[str, Any]:
        measured = super().measure(totals)
        if self._metric and self._metric.is_by_agent:
            return measured | {"infos": self._metric.info_by_agent(totals)}
        return measured | ({"value": self._metric(totals)} if self._metric else {})

    @override
    def reduce(self, played: Played) -> Estimates:
        labels = self.field.labels
        cells = {pair: self._cell(pair, played) for pair in self._cells}
        if self._metric and self._metric.is_by_agent:
            infos = (value for each in played.values() for value in each["infos"].values())
            self._metric.check_defined(list(infos))
        elif self._metric:
            self._metric.check_defined([each["value"] for each in played.values()])
        tournament = self._tournament(cells, played)
        outcomes = np.ravel([each.values for each in cells.values()])
        ratings = [
            (name, *row) for name, row in zip(labels, tournament.ratings().rows(), strict=True)
        ]
        if cycle := tournament.cycle():
            names = without_shared_folder(list(labels))
            chain = " beats ".join(names[index] for index in [*cycle, cycle[0]])
            warnings.warn(
                f"The results have a cycle: {chain}. No single ranking can show that, so read the "
                "matrix instead of the ratings.",
                stacklevel=2,
            )
        rows = {
            "crossplay": [
                (labels[i], labels[j], *self._row(cell, outcomes)) for (i, j), cell in cells.items()
            ],
            "ratings": sorted(ratings, key=lambda row: -round(row[1], 3)),
        }
        info = {"pairs": len(self._pairs), "cycle": [labels[i] for i in cycle]}
        return Estimates(
            rows, info | {"opposed": are_opposed([each.returns for each in cells.values()])}
        )

    def _row(self, cell: _Cell, outcomes: Array) -> tuple[Any, ...]:
        games = cell.outcomes[~np.isnan(cell.outcomes)]
        rates = [float(np.mean(games == each)) if len(games) else math.nan for each in (1, 0, -1)]
        bounds = bounds_of(
            self._metric.name if self._metric else "",
            len(self.run.env.open().agents) or len(self.agents),
        )
        estimate = mean_interval(
            mean_by_seed(cell.values), distinct=cell.distinct, outcomes=outcomes, bounds=bounds
        )
        return (*estimate, cell.episodes, *rates)

    @cached_property
    def _cells(self) -> list[Pair]:
        """The cells to fill. If pairs are sampled, no entrant plays against itself."""
        count = len(self.field.labels)
        is_whole = len(self._pairs) == math.comb(count, 2)
        own = [(each, each) for each in range(count) if is_whole]
        return sorted([*own, *self._pairs, *(pair[::-1] for pair in self._pairs)])

    def _seatings(self, cell: Pair) -> list[Seating]:
        return [self.seating(team, *cell) for team in self._teams]

    def _cell(self, pair: Pair, played: Played) -> _Cell:
        seatings = self._seatings(pair)
        games = np.array(
            [
                [
                    self._game(played[each, k], team)
                    for each, team in zip(seatings, self._teams, strict=True)
                ]
                for k in self.episodes
            ]
        )
        episodes = len(set(seatings)) * len(self.episodes)
        distinct = played.distinct([seatings] * len(self.episodes))
        return _Cell(games[..., 0], games[..., 1], episodes, distinct, games[..., 2:])

    def _game(self, measured: dict[str, Any], focal: Sequence[str]) -> tuple[float, ...]:
        """Return the value and the outcome of one game, and the mean return of each side.

        If an info metric is chosen, it replaces the return in all of them.
        """
        scores = measured["returns"]
        if "infos" in measured:
            # An info that was never reported sums to 0, but has no mean, last or extreme value.
            is_summed = self._metric and self._metric.reduction == "sum"
            scores = dict.fromkeys(scores if is_summed else (), 0.0) | measured["infos"]
        ours = mean_over(scores, focal)
        theirs = mean_over(scores, [agent for agent in self.agents if agent not in focal])
        is_draw = math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)
        outcome = 0.0 if is_draw else float(np.sign(ours - theirs))
        return measured.get("value", ours), outcome, ours, theirs

    def _tournament(self, cells: dict[Pair, _Cell], played: Played) -> Tournament:
        outcomes = np.array(
            [np.hstack([cells[i, j].outcomes, -cells[j, i].outcomes]) for i, j in self._pairs]
        )
        # With two agents, both cells of a pair hold the same episodes.
        both = [*self._seatings((0, 1)), *self._seatings((1, 0))]
        weight = len(set(both)) / len(both)
        points, games = np.nansum((outcomes + 1) / 2, axis=2), (~np.isnan(outcomes)).sum(axis=2)
        seatings = ([*self._seatings(pair), *self._seatings(pair[::-1])] for pair in self._pairs)
        distinct = np.array([played.distinct([each] * len(self.episodes)) for each in seatings])
        pairs = np.array(self._pairs)
        return Tournament(len(self.field.labels), pairs, weight * points, weight * games, distinct)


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


def are_opposed(returns: Sequence[Array]) -> bool:
    """Tell whether one side gains as the other loses, from the `returns` of each cell."""
    games = np.ma.masked_invalid(np.concatenate(returns))
    ours, theirs = (games - games.mean(axis=0)).filled(0).reshape(-1, 2).T
    if do_agree(ours) and do_agree(theirs):
        return bool(np.ma.any(games[..., 0] * games[..., 1] < 0))
    return bool(ours @ theirs < _OPPOSED * np.linalg.norm(ours) * np.linalg.norm(theirs))
