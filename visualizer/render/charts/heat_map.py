"""Heat maps of estimates, with their numbers written in where there is room."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from visualizer.core import Array
from visualizer.render.charts.chart import literal
from visualizer.render.numbers import with_interval

MOST_WRITTEN, MOST_NAMED = 12, 60  # rows or columns
_LONGEST_NAME = 44


def estimate_grid(
    table: pd.DataFrame, rows: Sequence[str], columns: Sequence[str], value: str = "value"
) -> tuple[Array, list[list[str]]]:
    """Return a matrix of one column's values, and a text for each cell.

    The table's first two columns give the row and the column. A missing cell is NaN.
    """
    indexed = table.set_index(list(table.columns[:2]))
    cells = indexed.reindex(pd.MultiIndex.from_product([rows, columns]))
    values = cells[value].to_numpy(float).reshape(len(rows), -1)
    texts = [
        with_interval(*row).replace(" (", "\n").rstrip(")")
        for row in cells[["value", "ci_low", "ci_high"]].to_numpy()
    ]
    return values, np.reshape(texts, values.shape).tolist()


def heat_map_size(rows: Sequence[str], columns: Sequence[str]) -> tuple[float, float]:
    """Return the width and height that a heat map needs, in inches."""
    left, below = (0.075 * min(max(map(len, each)), _LONGEST_NAME) for each in (rows, columns))
    width, height = min(1.1 * len(columns), 13), min(0.62 * len(rows), 8)
    return max(width, 2.6) + left + 1.5, max(height, 2) + 0.6 * below + 1.1


def heat_map(
    axes: Axes,
    values: Array,
    texts: Sequence[Sequence[str]],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    limit: float | None = None,
    sequential: bool = False,
) -> None:
    """Draw gains in blue, losses in red and NaN in grey.

    The colours are strongest at `limit`, or by default at the largest value. A `sequential` map
    runs from the lowest value to the highest instead.
    """
    limit = limit or np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    colors, scale = colormaps["RdBu"].with_extremes(bad="0.92"), Normalize(-limit, limit)
    if sequential:
        colors, scale = colormaps["Blues"].with_extremes(bad="0.92"), Normalize()
    image = axes.imshow(values, colors, scale, aspect="auto", interpolation="nearest")
    assert axes.figure
    axes.figure.colorbar(image, ax=axes, shrink=0.85, pad=0.03).outline.set_visible(False)
    for row, column in np.ndindex(values.shape) if max(values.shape) <= MOST_WRITTEN else ():
        is_dark = np.dot(colors(scale(values[row, column]))[:3], [0.3, 0.59, 0.11]) < 0.5
        ink = "white" if is_dark else "0.1"
        axes.text(column, row, texts[row][column], ha="center", va="center", size=8.5, color=ink)
    for axis, names in ((axes.yaxis, rows), (axes.xaxis, columns)):
        shown = names if len(names) <= MOST_NAMED else []
        axis.set_ticks(range(len(shown)), [literal(each, _LONGEST_NAME) for each in shown])
        axis.set_tick_params(length=0, labelsize=9 if len(names) <= 30 else 6)
    if max(map(len, columns)) > (8 if len(columns) <= MOST_WRITTEN else 2):
        for label in axes.get_xticklabels():
            label.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
