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
from visualizer.analyses.direction import direction_of
from visualizer.analyses.matches import MatchAnalysis, Played, Seating, mean_over
from visualizer.analyses.metric import Metric, settings_of, several_metrics, undefined_in, values_of
from visualizer.core import Array
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import bounds_of
from visualizer.errors import Flag, UserError, listed
from visualizer.loading.field import Field
from visualizer.options.references import without_shared_folder
from visualizer.stats.correlations import are_opposed, trend
from visualizer.stats.intervals import Bounds, mean_by_seed, mean_interval
from visualizer.stats.ratings import Pair, Tournament, choose_pairs, judged
from visualizer.storage.output import Estimates


class _Cell(NamedTuple):
    """The games of one entrant as the focal agents against another entrant.

    A value is NaN if its agents took no part in that episode.
    """

    values: Array  # [seeds, seatings]
    scores: Array  # [seeds, seatings, 2] what the focal agents are judged by, and the others
    returns: Array  # [seeds, seatings, 2] the mean return of both
    episodes: int
    is_one: bool  # whether all seeds gave the same games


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
        self._metrics = several_metrics(options, None)
        self._metric = next(iter(self._metrics), None)
        for metric in self._metrics:
            metric.check(self.run)
        self.check_names(self._metrics, [self._condition(self._alone[0], self.episodes)])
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
        return super().settings() | settings_of(self._metrics)

    @override
    def needed(self) -> Iterator[tuple[Seating, range]]:
        return (
            (seating, self.episodes) for cell in self._cells for seating in self._seatings(cell)
        )

    @override
    def measure(self, totals: EpisodeTotals) -> dict[str, Any]:
        measured = super().measure(totals)
        first, *more = [_read(each, totals) for each in self._metrics] or [{}]
        return measured | first | ({"more": more} if more else {})

    @override
    def reduce(self, played: Played) -> Estimates:
        labels, info = self.field.labels, _settle(self._metric, list(played.values()))
        cells = {pair: self._cell(pair, played, self._metric) for pair in self._cells}
        name = self._metric.name if self._metric and self._metric.is_by_agent else "return"
        trends = {name: trend(list(self._beside_returns(played)))} if name != "return" else {}
        upwards = direction_of(name, self.options.lower_is_better, trends.get(name, 0)).upwards
        results, by_pairs = judged({pair: upwards * each.scores for pair, each in cells.items()})
        tournament = self._tournament(results, played, by_pairs=by_pairs)
        outcomes = np.ravel([each.values for each in cells.values()])
        ratings = [
            (label, *row) for label, row in zip(labels, tournament.ratings().rows(), strict=True)
        ]
        if cycle := tournament.cycle():
            names = without_shared_folder(list(labels))
            chain = " beats ".join(names[index] for index in [*cycle, cycle[0]])
            warnings.warn(
                f"The results have a cycle: {chain}. No single ranking can show that, so read the "
                "matrix instead of the ratings.",
                stacklevel=2,
            )
        bounds = bounds_of(
            self._metric.name if self._metric else "return",
            outcomes,
            len(self.run.env.open().agents) or len(self.agents),
        )
        matrix = [
            (labels[i], labels[j], *_row(cell, results[i, j], outcomes, bounds))
            for (i, j), cell in cells.items()
        ]
        info |= {"pairs": len(self._pairs), "cycle": [labels[i] for i in cycle]}
        info |= {"opposed": are_opposed([each.returns for each in cells.values()])}
        ratings.sort(key=lambda row: -round(row[1], 3))
        rows: dict[str, Any] = {"crossplay": matrix, "ratings": ratings}
        if further := list(self._of_further_metrics(played)):
            rows["more_metrics"] = further
        return Estimates(rows, info | {"trends": trends, "judged_by_pairs": by_pairs})

    def _of_further_metrics(self, played: Played) -> Iterator[tuple[Any, ...]]:
        """Yield the rows of their matrices. Each metric takes the first one's place in `played`."""
        for place, metric in enumerate(self._metrics[1:]):
            for key, each in played.items():
                played[key] = {k: each[k] for k in ("returns", "more")} | each["more"][place]
            _settle(metric, list(played.values()))
            cells = {pair: self._cell(pair, played, metric) for pair in self._cells}
            outcomes = np.ravel([each.values for each in cells.values()])
            for pair, cell in cells.items():
                estimate = _estimate(cell, outcomes, bounds_of(metric.name, outcomes))
                yield metric.name, *(self.field.labels[k] for k in pair), *estimate

    def _beside_returns(self, played: Played) -> Iterator[tuple[list[float], list[float]]]:
        """Yield each agent's values of the info, with its returns in the same episodes."""
        for agent in self.agents:
            own = [each for each in played.values() if agent in each["returns"]]
            yield [e["infos"][agent] for e in own], [e["returns"][agent] for e in own]

    @cached_property
    def _cells(self) -> list[Pair]:
        """The cells to fill. If pairs are sampled, no entrant plays against itself."""
        count = len(self.field.labels)
        is_whole = len(self._pairs) == math.comb(count, 2)
        own = [(each, each) for each in range(count) if is_whole]
        return sorted([*own, *self._pairs, *(pair[::-1] for pair in self._pairs)])

    def _seatings(self, cell: Pair) -> list[Seating]:
        return [self.seating(team, *cell) for team in self._teams]

    def _cell(self, pair: Pair, played: Played, metric: Metric | None) -> _Cell:
        seatings = self._seatings(pair)
        games = np.array(
            [
                [
                    self._game(played[each, k], team, metric)
                    for each, team in zip(seatings, self._teams, strict=True)
                ]
                for k in self.episodes
            ]
        )
        episodes = len(set(seatings)) * len(self.episodes)
        is_one = played.is_one([seatings] * len(self.episodes))
        return _Cell(games[..., 0], games[..., 1:3], games[..., 3:], episodes, is_one)

    def _game(
        self, measured: dict[str, Any], focal: Sequence[str], metric: Metric | None
    ) -> list[float]:
        """Return the value of one game, the score of each side, and the mean return of each.

        The score is the return, unless the metric is an info of the agents.
        """
        scores = returns = measured["returns"]
        if "infos" in measured:
            scores = {a: value for a, value in measured["infos"].items() if not math.isnan(value)}
            # Beside an agent that reports it, an info that was never reported sums to 0.
            if scores and metric and metric.kind == "info" and metric.reduction == "sum":
                scores = dict.fromkeys(returns, 0.0) | scores
        sides = focal, [agent for agent in self.agents if agent not in focal]
        means = [mean_over(values, side) for values in (scores, returns) for side in sides]
        return [measured.get("value", means[0]), *means]

    def _tournament(
        self, results: dict[Pair, Array], played: Played, *, by_pairs: bool
    ) -> Tournament:
        outcomes = np.array([np.hstack([results[i, j], -results[j, i]]) for i, j in self._pairs])
        # With two agents, both cells of a pair hold the same episodes.
        both = [*self._seatings((0, 1)), *self._seatings((1, 0))]
        weight = len(set(both)) / len(both) / (2 if by_pairs else 1)
        points, games = np.nansum((outcomes + 1) / 2, axis=2), (~np.isnan(outcomes)).sum(axis=2)
        seatings = ([*self._seatings(pair), *self._seatings(pair[::-1])] for pair in self._pairs)
        is_one = np.array([played.is_one([each] * len(self.episodes)) for each in seatings])
        pairs = np.array(self._pairs)
        return Tournament(len(self.field.labels), pairs, weight * points, weight * games, is_one)


def _read(metric: Metric, totals: EpisodeTotals) -> dict[str, Any]:
    if metric.is_by_agent:
        return {"infos": {agent: metric.measure(totals, [agent]) for agent in totals.returns}}
    return {"value": metric.measure(totals)}


def _settle(metric: Metric | None, episodes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Turn the metric's readings into values, and return what run.json says of those."""
    if metric is None:
        return {}
    holders = [each["infos"] if metric.is_by_agent else each for each in episodes]
    keys = [[*each] if metric.is_by_agent else ["value"] for each in holders]
    places = [(each, key) for each, own in zip(holders, keys, strict=True) for key in own]
    metric.check_defined(values := values_of([each[key] for each, key in places]))
    for (each, key), value in zip(places, values, strict=True):
        each[key] = value
    by_episode = ([each[key] for key in own] for each, own in zip(holders, keys, strict=True))
    return undefined_in({metric.name: [np.fmax.reduce([math.nan, *e]) for e in by_episode]})


def _estimate(cell: _Cell, outcomes: Array, bounds: Bounds) -> tuple[float, float, float]:
    by_seed = mean_by_seed(cell.values)
    return mean_interval(by_seed, is_one=cell.is_one, outcomes=outcomes, bounds=bounds)


def _row(cell: _Cell, results: Array, outcomes: Array, bounds: Bounds) -> tuple[Any, ...]:
    games = results[~np.isnan(results)]
    rates = [float(np.mean(games == each)) if len(games) else math.nan for each in (1, 0, -1)]
    return (*_estimate(cell, outcomes, bounds), cell.episodes, *rates)
