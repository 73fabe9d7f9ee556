"""From what was measured of each player's episodes to tables."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from visualizer.analyses.analysis import check_finite_returns
from visualizer.analyses.check.evidence import Played
from visualizer.analyses.evaluate.games import Side
from visualizer.analyses.find.search import first_infos
from visualizer.analyses.kpis import Kpis
from visualizer.analyses.metric import Metric, values_of
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.kpis import TOTALS_HEADER
from visualizer.episodes.metrics import bounds_of, social_metrics
from visualizer.stats.intervals import mean_interval

Entry = Mapping[str, Any]  # what is kept of one episode, as one side has played it
Entries = Sequence[Sequence[Entry]]  # for each side of each game, those of its episodes


def entries_of(
    sides: Sequence[Side | None], metrics: Sequence[Metric], kpis: Kpis, totals: EpisodeTotals
) -> list[Entry]:
    """Measure an episode for each side. The mean return is that of the side's agents."""
    check_finite_returns(totals)

    def entry(side: Side | None) -> Entry:
        own = social_metrics(totals.among(side))["mean_return"]
        social = social_metrics(totals) | {"mean_return": own}
        return {
            "row": [totals.episode, totals.seed, totals.steps, *social.values()],
            "kpis": kpis.read(totals, side),
            "metrics": [e.measure(totals, None if e.is_of_game else side) for e in metrics],
            "mean_return": own,
            "returns": totals.returns,
            "resets": first_infos(totals),
        }

    return list(map(entry, sides))


def totals_of(
    players: Sequence[Entries], metrics: Sequence[Metric], kpis: Kpis
) -> tuple[list[pd.DataFrame], dict[str, str]]:
    """Return each player's table of totals, and how each KPI is reduced in all of them."""
    entries = [each for player in players for side in player for each in side]
    table = pd.DataFrame([each["row"] for each in entries], columns=list(TOTALS_HEADER))
    found = kpis.columns([each["kpis"] for each in entries])
    columns, hows = {e.name: e.values for e in found}, {e.name: e.how for e in found}
    for place, metric in enumerate(metrics):
        readings = [each["metrics"][place] for each in entries]
        metric.check_defined(values := values_of(readings))
        if metric.name not in TOTALS_HEADER:
            columns[metric.name], hows[metric.name] = values, metric.how(readings)
    table, rows = table.assign(**columns), iter(range(len(table)))
    own = (table.iloc[list(islice(rows, sum(map(len, each))))] for each in players)
    means = (each.groupby(["episode", "seed"], as_index=False).mean() for each in own)
    return list(means), hows


def played_from(
    name: str, entries: Entries, totals: pd.DataFrame, steps: pd.DataFrame | None
) -> Played:
    """Put together all that is known of a player."""
    returns = pd.DataFrame([each["returns"] for each in entries[0]])
    return Played(name, totals, returns, steps, [each["resets"] for each in entries[0]])


def estimates_of(
    totals: pd.DataFrame, measures: Sequence[str], everyone: Sequence[pd.DataFrame]
) -> Iterator[tuple[Any, ...]]:
    """Yield each measure with its mean, its interval and the number of episodes behind it."""
    for name in (each for each in measures if each in totals):
        seen = np.array(list(chain(*(each[name] for each in everyone if name in each))), float)
        estimate = mean_interval(totals[name], outcomes=seen, bounds=bounds_of(name, seen))
        yield name, *estimate, len(totals)
