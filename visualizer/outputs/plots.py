"""Charts. They use no pyplot, so they need no display and leave a notebook's figures alone."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from visualizer.core import Array
from visualizer.files import atomic_file
from visualizer.outputs.numbers import short
from visualizer.outputs.tables import from_text

Colors = Mapping[str, Sequence[int]]
ACCENT, MOST_LINES = "#3b6fd4", 12
_SHOWN_METRICS = ("collective_return", "efficiency", "equality", "sustainability", "peace")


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


def shapley_chart(values: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw a bar with its interval for each agent. `info` is the content of run.json."""
    metric, colors = info["settings"]["metric"], info["colors"]
    title = f"{info['settings']['index'].title()} values, {info['settings']['stand_in']} stand-ins"
    chart = Chart((7, min(1.3 + 0.36 * len(values), 40)), layout="constrained")
    axes, rows = _styled(chart.add_subplot(), title, grid="x"), np.arange(len(values))
    reach = np.nan_to_num([values["value"] - values["ci_low"], values["ci_high"] - values["value"]])
    fills = [_color(colors, agent) or ACCENT for agent in values["agent"]]
    whiskers = {"capsize": 3, "elinewidth": 1.2}
    axes.barh(rows, values["value"], 0.62, xerr=reach, color=fills, error_kw=whiskers)
    for row, value, end in zip(rows, values["value"], values["value"] + reach[1], strict=True):
        axes.annotate(
            short(value), (max(end, 0), row), (6, 0), textcoords="offset points", va="center"
        )
    axes.set_yticks(rows, [_literal(agent) for agent in values["agent"]])
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.set_xlabel(f"contribution to {metric.replace('_', ' ')}, with 95% interval")
    return chart


def sweep_chart(table: pd.DataFrame, colors: Colors) -> Chart:
    """Draw each measure over the checkpoints, with a band for its interval."""
    defined = table.dropna(subset="value")
    measures = [name for name in defined["measure"].unique() if name != "mean_return"]
    chart, panels = _panels(measures)
    for measure, axes in zip(measures, panels, strict=True):
        by_agent = defined[defined["measure"] == measure].groupby("agent", sort=False)
        groups = list(by_agent)[:MOST_LINES]
        for agent, rows in groups:
            color = _color(colors, str(agent)) if agent else ACCENT
            (line,) = axes.plot(rows["checkpoint"], rows["value"], "o-", markersize=4, color=color)
            band = rows["checkpoint"], rows["ci_low"], rows["ci_high"]
            axes.fill_between(*band, color=line.get_color(), alpha=0.15, linewidth=0)
        _legend(axes, [str(agent) for agent, _ in groups if agent])
        axes.set_xlabel("checkpoint")
    return chart


def metrics_chart(metrics: pd.DataFrame, curves: Mapping[str, Array], colors: Colors) -> Chart:
    """Draw each agent's mean return so far by step, and each defined metric by episode."""
    shown = [name for name in _SHOWN_METRICS if metrics[name].notna().any()]
    chart, (first, *panels) = _panels(["mean return so far", *shown])
    for agent, curve in curves.items():
        first.plot(curve, color=_color(colors, agent), linewidth=1.4)
    _legend(first, list(curves))
    first.set_xlabel("step")
    for name, axes in zip(shown, panels, strict=True):
        axes.axhline(metrics[name].mean(), color="0.45", linestyle="--", linewidth=1)
        size = 5 if len(metrics) < 60 else 2
        axes.plot(metrics["episode"], metrics[name], "o", color=ACCENT, markersize=size)
        axes.set_title(f"mean {short(metrics[name].mean())}", loc="right", fontsize=9, color="0.35")
        axes.set_xlabel("episode")
    return chart


def return_curves(rewards: Path, episodes: int) -> dict[str, Array]:
    """Each agent's cumulative reward by step, averaged over episodes. Reads the table in pieces."""
    sums: dict[str, Array] = {}
    with pd.read_csv(
        rewards,
        dtype={"agent": str},
        keep_default_na=False,
        na_values={"reward": [""]},
        chunksize=50_000,
    ) as pieces:
        for piece in pieces:
            for agent, rows in piece.groupby("agent", sort=False):
                name = from_text(str(agent))
                if name in sums or len(sums) < MOST_LINES:
                    before = sums.get(name, np.zeros(0))
                    sums[name] = np.bincount(rows["step"] + 1, rows["reward"], len(before))
                    sums[name][: len(before)] += before
    return {agent: values.cumsum() / episodes for agent, values in sums.items()}


def _panels(titles: Sequence[str]) -> tuple[Chart, list[Axes]]:
    columns = min(len(titles), 3 if len(titles) < 7 else 4)
    rows = math.ceil(len(titles) / columns)
    chart = Chart((4.1 * columns, 3.1 * rows), layout="constrained")
    panels = [
        _styled(chart.add_subplot(rows, columns, index), title.replace("_", " "))
        for index, title in enumerate(titles, 1)
    ]
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return chart, panels


def _styled(axes: Axes, title: str, grid: Any = "y") -> Axes:
    axes.set_title(_literal(title), loc="left", fontsize=11, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color="0.9")
    axes.set_axisbelow(True)
    return axes


def _legend(axes: Axes, agents: Sequence[str]) -> None:
    if agents:
        axes.legend(
            axes.get_lines(), [_literal(agent) for agent in agents], frameon=False, fontsize=8
        )


def _color(colors: Colors, agent: str) -> str | None:
    return "#" + bytes(colors[agent]).hex() if agent in colors else None


def _literal(text: str) -> str:
    """Between dollar signs matplotlib would read mathematics."""
    return text[:80].replace("$", r"\$")
