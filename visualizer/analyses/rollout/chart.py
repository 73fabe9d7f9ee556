"""The chart of a rollout's returns and social metrics."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from visualizer.core import Array
from visualizer.episodes.metrics import METRICS
from visualizer.render.charts.chart import (
    ACCENT,
    MOST_LINES,
    Chart,
    Colors,
    add_note,
    agent_color,
    legend,
    panel_grid,
    worth_drawing,
)
from visualizer.render.numbers import short
from visualizer.storage.tables import from_text


def metrics_chart(metrics: pd.DataFrame, curves: Mapping[str, Array], colors: Colors) -> Chart:
    """Draw each agent's mean return so far by step, and each defined metric by episode."""
    names = [name for name in METRICS if name in metrics and name != "mean_return"]
    shown, note = worth_drawing({name: metrics[name] for name in names})
    chart, (first, *panels) = panel_grid(["mean return so far", *shown])
    for agent, curve in curves.items():
        first.plot(curve, color=agent_color(colors, agent), linewidth=1.4)
    legend(first, list(curves))
    first.set_xlabel("step")
    for name, axes in zip(shown, panels, strict=True):
        axes.axhline(metrics[name].mean(), color="0.45", linestyle="--", linewidth=1)
        size = 5 if len(metrics) < 60 else 2
        axes.plot(metrics["episode"], metrics[name], "o", color=ACCENT, markersize=size)
        axes.set_title(f"mean {short(metrics[name].mean())}", loc="right", fontsize=9, color="0.35")
        axes.set_xlabel("episode")
    add_note(chart, note)
    return chart


def return_curves(rewards: Path, episodes: int) -> dict[str, Array]:
    """Return each agent's cumulative reward by step, averaged over episodes.

    The table of rewards is read in pieces, since it may not fit in memory.
    """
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
