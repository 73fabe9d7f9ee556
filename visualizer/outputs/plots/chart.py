"""The figure class, and the parts that all charts share."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from visualizer.core import Array
from visualizer.files import atomic_file
from visualizer.outputs.numbers import measure_name, shortened

Colors = Mapping[str, Sequence[int]]
ACCENT, MOST_LINES = "#3b6fd4", 12


class Chart(Figure):
    """A figure that shows itself in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return self.png()

    def png(self) -> bytes:
        """Return the figure as PNG data, at screen size."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()

    def write(self, path: Path) -> None:
        """Save the figure as a PNG file."""
        with atomic_file(path) as partial:
            self.savefig(partial, format="png", dpi=130)


def panel_grid(titles: Sequence[str]) -> tuple[Chart, list[Axes]]:
    """Return a chart with a panel for each title."""
    columns = min(len(titles), 3 if len(titles) < 7 else 4)
    rows = math.ceil(len(titles) / columns)
    chart = Chart((max(4.1 * columns, 6.4), max(3.1 * rows, 3.8)), layout="constrained")
    panels = [
        styled(chart.add_subplot(rows, columns, index), measure_name(title))
        for index, title in enumerate(titles, 1)
    ]
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return chart, panels


def styled(axes: Axes, title: str, grid: Any = "y") -> Axes:
    """Give the axes a title, light grid lines and no box."""
    axes.set_title(literal(title), loc="left", fontsize=11, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color="0.9")
    axes.set_axisbelow(True)
    return axes


def line_with_band(axes: Axes, x: Any, rows: pd.DataFrame, color: str | None) -> Line2D:
    """Draw the rows' values over `x`, with a band for their intervals."""
    (line,) = axes.plot(x, rows["value"], "o-", markersize=4 if len(rows) < 30 else 0, color=color)
    band = x, rows["ci_low"], rows["ci_high"]
    axes.fill_between(*band, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def reach(rows: pd.DataFrame, column: str = "value") -> Array:
    """Return [2, rows] how far the intervals reach below and above, for error bars."""
    ends = [rows[column] - rows["ci_low"], rows["ci_high"] - rows[column]]
    return np.asarray(np.nan_to_num(ends).clip(0))


def legend(axes: Axes, agents: Sequence[str]) -> None:
    """Name the axes' lines, in the order in which they were drawn."""
    if agents:
        axes.legend(
            axes.get_lines(), [literal(agent) for agent in agents], frameon=False, fontsize=8
        )


def agent_color(colors: Colors, agent: str) -> str | None:
    """Return the colour that the env gives an agent, if it gives any."""
    return "#" + bytes(colors[agent]).hex() if agent in colors else None


def literal(text: str, most: int = 80) -> str:
    """Shorten the user's text, and keep matplotlib from reading mathematics in it."""
    return shortened(text, most).replace("$", r"\$")
