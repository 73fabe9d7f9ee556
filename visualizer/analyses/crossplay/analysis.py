"""In cross-play, each entrant plays the focal agents against each entrant as the background."""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from visualizer.analyses.analysis import select_agents
from visualizer.analyses.crossplay import CrossplayOptions
from visualizer.analyses.matches import MatchAnalysis, Played, Seating, mean_over
from visualizer.analyses.metric import Metric
from visualizer.core import Array
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import bounds_of
from visualizer.errors import Flag, UserError, listed
from visualizer.loading.field import Field
from visualizer.options.references import without_shared_folder
from visualizer.stats.intervals import mean_by_seed, mean_interval
from visualizer.stats.ratings import Pair, Tournament, are_opposed, choose_pairs
from visualizer.storage.output import Estimates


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
