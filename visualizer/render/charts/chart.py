"""The figure class, and the parts that all charts share."""

import io
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from visualizer.core import Array
from visualizer.options.references import without_folders
from visualizer.render.numbers import measure_name, short, shortened, with_interval
from visualizer.system.files import atomic_file
from visualizer.system.fonts import font_for

Colors = Mapping[str, Sequence[int]]
ACCENT, MOST_LINES = "#3b6fd4", 12
_DASHES = ("--", ":", "-.")
MOST_WRITTEN, MOST_NAMED = 12, 60  # rows or columns
_LONGEST_NAME = 44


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
        """Save the figure in the format that the ending of `path` names."""
        kind = path.suffix[1:].lower()
        with atomic_file(path) as partial:
            self.savefig(partial, format=kind, dpi=150 if kind == "png" else 300)

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        """Save the figure so that text stays text in PDF and SVG, and no font is of Type 3."""
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}):
            super().savefig(*arguments, **keywords)

    def draw(self, renderer: RendererBase) -> None:
        """Draw the figure, using installed fonts for any letters that the usual font lacks."""
        for text in self.findobj(Text):
            if paths := dict.fromkeys(filter(None, map(font_for, text.get_text()))):
                text.set_fontfamily(["DejaVu Sans", *map(_family, paths)])
        super().draw(renderer)


@cache
def _family(path: str) -> str:
    fontManager.addfont(path)  # The font may have been installed after matplotlib made its list.
    return str(get_font(path).family_name)


def panel_grid(titles: Sequence[str]) -> tuple[Chart, list[Axes]]:
    """Return a chart with a panel for each title."""
    columns = 2 if len(titles) == 4 else min(len(titles), 3 if len(titles) < 7 else 4)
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
    axes.ticklabel_format(useOffset=False)
    return axes


def line_with_band(axes: Axes, x: Any, rows: pd.DataFrame, color: str | None) -> Line2D:
    """Draw the rows' values over `x`, with a band for their intervals."""
    (line,) = axes.plot(x, rows["value"], "o-", markersize=4 if len(rows) < 30 else 0, color=color)
    band = x, rows["ci_low"], rows["ci_high"]
    axes.fill_between(*band, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def reach(rows: pd.DataFrame, column: str = "value") -> Array:
    """Return how far the intervals reach below and above the values.

    The result has the shape [2, rows], as error bars need it.
    """
    ends = [rows[column] - rows["ci_low"], rows["ci_high"] - rows[column]]
    return np.asarray(np.nan_to_num(ends).clip(0))


def legend(axes: Axes, agents: Sequence[str]) -> None:
    """Add a legend that names the lines in the order of drawing, and make the lines distinct."""
    entries: dict[tuple[str, bytes], tuple[Line2D, list[str]]] = {}
    for line, agent in zip(axes.get_lines(), agents, strict=False):
        # Agents with the same colour and curve, such as a team with a shared reward, share one
        # entry.
        key = str(line.get_color()), np.asarray(line.get_xydata()).tobytes()
        first, names = entries.setdefault(key, (line, []))
        line.set_visible(line is first)
        names.append(agent)
    if entries:
        lines, groups = zip(*entries.values(), strict=True)
        tell_apart(lines)
        axes.legend(
            lines, [literal(", ".join(each), 50) for each in groups], frameon=False, fontsize=8
        )


def tell_apart(lines: Sequence[Line2D]) -> None:
    """Dash lines that share a colour.

    Lines that coincide get alternating dashes, so that all show.
    """
    curves = [np.asarray(line.get_xydata(), float) for line in lines]
    heights = [height for each in curves for height in each[:, 1] if math.isfinite(height)]
    near = 0.005 * (max(heights, default=0) - min(heights, default=0))

    def coincide(first: Array, second: Array) -> bool:
        if first.shape != second.shape:
            return False
        return bool(np.mean(np.abs(first - second)[:, 1] <= near) > 0.8)

    for index, line in enumerate(lines):
        alike = [each for each in lines if each.get_color() == line.get_color()]
        group = [
            i for i, other in enumerate(curves) if i == index or coincide(curves[index], other)
        ]
        if len(group) > 1:
            place = group.index(index)
            line.set(linestyle=(-3 * place, (3, 3 * len(group) - 3)) if place else "-")
            line.set_markersize(line.get_markersize() * (1 + 0.55 * (len(group) - 1 - place)))
        elif place := alike.index(line):
            line.set(linestyle=_DASHES[(place - 1) % len(_DASHES)])


def worth_drawing(series: Mapping[str, ArrayLike]) -> tuple[list[str], str]:
    """Return the series that vary and do not repeat an earlier series, and a note on the others."""
    kept: dict[str, Array] = {}
    flat, repeated = [], []
    for name, given in series.items():
        values = np.asarray(given, float)
        known = values[np.isfinite(values)]
        if not len(known):
            continue
        unit = values / (np.abs(known).max() or 1)
        if np.ptp(known) <= 1e-3 * np.abs(known).max():
            flat.append(f"{measure_name(name)} {short(float(known.mean()))}")
        elif twin := next((k for k, v in kept.items() if _are_equal(v, unit)), None):
            repeated.append(f"{measure_name(name)} follows {measure_name(twin)}")
        else:
            kept[name] = unit
    return list(kept), f"Not drawn: {'; '.join([*repeated, *flat])}." if flat or repeated else ""


def _are_equal(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, equal_nan=True)


def add_note(chart: Chart, text: str) -> None:
    """Write small print above a chart's panels."""
    if text:
        lines = textwrap.fill(text.replace("$", r"\$"), int(chart.get_figwidth() * 14))
        chart.suptitle(lines, x=0.01, ha="left", size=9, color="0.35")


def agent_color(colors: Colors, agent: str) -> str | None:
    """Return the colour that the env gives an agent, if it gives any."""
    return "#" + bytes(colors[agent]).hex() if agent in colors else None


def literal(text: str, most: int = 80) -> str:
    """Shorten the user's text, and keep matplotlib from reading mathematics in it."""
    # An agent's id may look like a path too, so only the paths of this machine are cut.
    is_local = any(Path(each).is_dir() for each in re.findall(r"(?<![\w.])/\w{1,99}/", text))
    return shortened(without_folders(text) if is_local else text, most).replace("$", r"\$")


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
