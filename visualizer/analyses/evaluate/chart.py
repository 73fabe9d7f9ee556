"""The chart of an evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from visualizer.analyses.evaluate.result import what_intervals_cover
from visualizer.render.charts.chart import Chart, add_note, literal, reach, styled
from visualizer.render.numbers import measure_name
from visualizer.render.palette import LINE_COLORS

_MOST_PANELS, _COLUMNS, _MARKERS = 12, 3, "osD^vP"


def scores_chart(scores: pd.DataFrame, episodes: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw each entrant's score with its interval, or its curve over the levels of noise."""
    conditions = pd.DataFrame(info["conditions"]).T
    scores = scores.join(conditions, on="condition")
    has_curves = conditions["noise"].nunique() > 1
    entrants, envs = list(info["groups"]), conditions["env"].unique().tolist()
    panels = list(scores.groupby(["metric", "env"] if has_curves else ["metric"], sort=False))
    shown = panels[:_MOST_PANELS]
    columns = 2 if len(shown) == 4 else min(len(shown), _COLUMNS)
    rows, series = -(-len(shown) // columns), entrants if has_curves else envs
    height = 2.9 if has_curves else 0.9 + len(entrants) * (0.2 + 0.17 * len(envs))
    margin = 0 if has_curves else 0.08 * min(max(map(len, entrants)), 36)
    size = max(3.4 * columns + margin, 6), rows * height + 0.5 + 0.3 * (len(series) > 1)
    chart = Chart(size, layout="constrained")
    for index, (key, own) in enumerate(shown):
        title = ", ".join(filter(None, [measure_name(str(key[0])), *map(str, key[1:])]))
        axes = styled(
            chart.add_subplot(rows, columns, index + 1), title, "y" if has_curves else "x"
        )
        if has_curves:
            _draw_curves(axes, own, entrants)
        else:
            _draw_points(axes, own, episodes[episodes["metric"] == key[0]], entrants, envs)
            axes.tick_params(left=False, labelleft=index % columns == 0)
    if len(series) > 1:
        handles = [Line2D([], [], **_style(index)) for index in range(len(series))]
        labels = [literal(name, 40) for name in series]
        per_row = max(int(size[0] // (0.085 * max(map(len, labels)) + 0.7)), 1)
        chart.legend(handles, labels, loc="outside lower center", ncols=per_row, frameon=False)
    notes = [f"Means. {what_intervals_cover(scores)}"]
    notes += ["Grey ticks are trials."] * bool(not has_curves and scores["trials"].max() > 1)
    notes += [f"These are {len(shown)} of {len(panels)} panels."] * (len(shown) < len(panels))
    add_note(chart, " ".join(notes))
    return chart


def _draw_curves(axes: Axes, scores: pd.DataFrame, entrants: Sequence[str]) -> None:
    for index, entrant in enumerate(entrants):
        own = scores[scores["entrant"] == entrant].sort_values("noise")
        noise, style = own["noise"].astype(float), _style(index)
        axes.plot(noise, own["value"], **style)
        axes.fill_between(
            noise, own["ci_low"], own["ci_high"], color=style["color"], alpha=0.15, lw=0
        )
    axes.set_xlabel("observation noise (standard deviation)")


def _draw_points(
    axes: Axes, scores: pd.DataFrame, episodes: pd.DataFrame, entrants: list[str], envs: list[str]
) -> None:
    trials = episodes.groupby(["entrant", "condition", "trial"])["value"].mean().reset_index()
    for index, env in enumerate(envs):
        own, shift = scores[scores["env"] == env], 0.7 * ((index + 0.5) / len(envs) - 0.5)
        places = np.array(list(map(entrants.index, own["entrant"]))) + shift
        axes.errorbar(
            own["value"], places, xerr=reach(own), ls="", capsize=3, zorder=3, **_style(index)
        )
        ticks = trials.merge(own.loc[own["trials"] > 1, ["entrant", "condition"]])
        heights = np.array(list(map(entrants.index, ticks["entrant"]))) + shift
        axes.plot(ticks["value"], heights, "|", color="0.5", markersize=13)
    axes.set_yticks(range(len(entrants)), [literal(name, 36) for name in entrants])
    axes.set_ylim(len(entrants) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=5)


def _style(index: int) -> dict[str, Any]:
    """Give each series its own marker too, so that the chart can be printed in grey."""
    color = "#" + bytes(LINE_COLORS[index % len(LINE_COLORS)]).hex()
    return {"color": color, "marker": _MARKERS[index % len(_MARKERS)], "markersize": 5}
