"""The chart of cross-play."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from visualizer.analyses.crossplay.result import value_name
from visualizer.render.charts.chart import (
    ACCENT,
    MOST_NAMED,
    Chart,
    estimate_grid,
    heat_map,
    heat_map_size,
    reach,
    styled,
)
from visualizer.render.summary import short_labels

_LONGEST_HEADING = 16  # Longer names stand beside the rows only, and the columns get numbers.
_MOST_SIDE_BY_SIDE = 4  # Larger matrices stand one above the other, so that a page can show them.


def crossplay_chart(table: pd.DataFrame, ratings: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw the matrix of values, the matrix of wins, and the ratings, all in order of rating."""
    entrants, labels = ratings["entrant"].tolist(), short_labels(info)
    names = columns = [labels[each] for each in entrants]
    if max(map(len, names)) > _LONGEST_HEADING:
        columns = [str(place) for place in range(1, len(names) + 1)]
        names = [f"{name}  {place}" for name, place in zip(names, columns, strict=True)]
    width, height = heat_map_size(names, columns)
    bare = heat_map_size(["" for _ in names], ["" for _ in names])[0]
    is_stacked = len(names) > _MOST_SIDE_BY_SIDE
    if is_stacked:
        chart = Chart((width + 2.2, 2 * height), layout="constrained")
        (left, right), (middle, unused) = chart.subplots(2, 2, width_ratios=[bare - 1.5, 2])
        unused.remove()
    else:
        chart = Chart((width + bare + 2.6, height), layout="constrained")
        left, middle, right = chart.subplots(1, 3, width_ratios=[bare - 1.5, bare - 1.5, 2])
    values, texts = estimate_grid(table, entrants, entrants)
    has_signs = np.nanmin(values) < 0 < np.nanmax(values)
    heat_map(
        styled(left, value_name(info)), values, texts, names, columns, sequential=not has_signs
    )
    left.set(ylabel="focal", xlabel="background")

    wins, losses = (estimate_grid(table, entrants, entrants, each)[0] for each in ("win", "loss"))
    rates = [list(map(_rates, *row)) for row in zip(wins, losses, strict=True)]
    heat_map(styled(middle, "wins less losses"), wins - losses, rates, names, columns, limit=1)
    middle.set(xlabel="background", ylabel="focal" if is_stacked else "")
    middle.tick_params(left=False, labelleft=is_stacked)
    _draw_ratings(styled(right, "rating", grid="x"), ratings, is_cyclic=bool(info["cycle"]))
    return chart


def _rates(wins: float, losses: float) -> str:
    return "-" if np.isnan(wins) else f"{wins:.0%} won\n{losses:.0%} lost"


def _draw_ratings(axes: Axes, ratings: pd.DataFrame, *, is_cyclic: bool) -> None:
    size, rows = 5 if len(ratings) <= MOST_NAMED else 2, np.arange(len(ratings))
    axes.errorbar(ratings["elo"], rows, xerr=reach(ratings, "elo"), fmt="o", ms=size, color=ACCENT)
    axes.set(yticks=[], ylim=(len(ratings) - 0.5, -0.5))
    axes.set_xlabel("Elo, with 95% interval" + "\nmisleading: there is a cycle" * is_cyclic)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    low, high = axes.get_xlim()
    # A minimum width keeps rounding errors from looking like differences.
    axes.set_xlim(min(low, 1480), max(high, 1520))
    axes.spines["left"].set_visible(False)
