"""The chart of a sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from visualizer.analyses.sweep.files import (
    grid_columns,
    groups,
    series_labels,
    shown_measures,
    team_measures,
)
from visualizer.render.charts.chart import (
    ACCENT,
    MOST_LINES,
    Chart,
    Colors,
    add_note,
    agent_color,
    legend,
    line_with_band,
    literal,
    panel_grid,
    reach,
    tell_apart,
    worth_drawing,
)

_MOST_PANELS = 12


def sweep_chart(table: pd.DataFrame, seeds: pd.DataFrame | None, info: Mapping[str, Any]) -> Chart:
    """Draw each measure over training. `seeds` is sweep_seeds.csv, if there are several trials."""
    has_steps = "env_steps" in table and table["env_steps"].notna().all()
    x = "env_steps" if has_steps else "checkpoint"
    if seeds is None and not grid_columns(info):
        return _one_run(table, x, info)
    rows, cells = table if seeds is None else seeds, grid_columns(info)
    rows = rows.assign(series=series_labels(rows, cells if seeds is None else ["group", *cells]))
    # A point that only one trial reached has no estimate over seeds. That trial's thin line shows
    # it.
    if seeds is not None:
        rows = rows[
            rows["trials"] >= rows.groupby("series")["trials"].transform("max").clip(upper=2)
        ]
    measures = shown_measures(table, info)
    team, note = _varying(table, [measure for measure, agent in measures if not agent])
    shown = [each for each in measures if each[1] or each[0] in team][:_MOST_PANELS] or measures[:1]
    chart, panels = panel_grid([f"{m}: {a}" if a else m for m, a in shown])
    names = rows["series"].unique().tolist()
    is_curve = rows.groupby("series")[x].nunique().max() > 1
    for (measure, agent), axes in zip(shown, panels, strict=True):
        own = rows[(rows["measure"] == measure) & (rows["agent"] == agent)]
        if is_curve:
            trials = table[(table["measure"] == measure) & (table["agent"] == agent)]
            _curves(axes, own, names, x, None if seeds is None else trials, info)
        else:
            _points(axes, own, names)
    if is_curve:
        lines = [Line2D([], [], **_style(index)) for index in range(len(names))]
        labels = [literal(name, 60) for name in names]
        columns = max(int(chart.get_figwidth() // (0.085 * max(map(len, labels)) + 0.7)), 1)
        chart.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)
        chart.set_figheight(chart.get_figheight() + 0.25 * (1 + len(names) // columns))
    caption = "Means, with 95% intervals over episodes"
    if seeds is not None:
        caption = "Interquartile means, with 95% intervals over training seeds"
        caption += ". Thin lines are trials" * bool(is_curve)
    add_note(chart, f"{caption}. {note}")
    return chart


def _one_run(table: pd.DataFrame, x: str, info: Mapping[str, Any]) -> Chart:
    """Draw a panel for each measure with a line for each agent, and a panel of the policies."""
    is_policy = table["measure"].str.startswith("policy:")
    team, note = _varying(
        table, [m for m in team_measures(table, info) if not m.startswith("policy:")]
    )
    table = table.assign(
        measure=table["measure"].mask(is_policy, "return by policy"),
        agent=table["agent"].mask(is_policy, table["measure"].str.removeprefix("policy:")),
    ).dropna(subset="value")
    measures = [*table.loc[table["agent"] != "", "measure"].unique(), *team]
    chart, panels = panel_grid(measures)
    for measure, axes in zip(measures, panels, strict=True):
        colors: Colors = {} if measure == "return by policy" else info["colors"]
        by_agent = list(table[table["measure"] == measure].groupby("agent", sort=False))[
            :MOST_LINES
        ]
        for agent, rows in by_agent:
            line_with_band(
                axes, rows[x], rows, agent_color(colors, str(agent)) if agent else ACCENT
            )
        legend(axes, [str(agent) for agent, _ in by_agent if agent])
        _label_training(axes, x)
    add_note(chart, f"Means, with 95% intervals over episodes. {note}")
    return chart


def _varying(table: pd.DataFrame, measures: list[str]) -> tuple[list[str], str]:
    """Return the measures that vary, and a note on the others. With one point, all are kept."""
    values = {name: table.loc[table["measure"] == name, "value"] for name in measures}
    return (
        worth_drawing(values) if any(len(each) > 1 for each in values.values()) else (measures, "")
    )


def _curves(
    axes: Axes,
    rows: pd.DataFrame,
    names: list[str],
    x: str,
    trials: pd.DataFrame | None,
    info: Mapping[str, Any],
) -> None:
    lines = []
    for name, own in rows.groupby("series", sort=False):
        style = _style(names.index(str(name)))
        lines.append(line_with_band(axes, own[x], own, style["color"]))
        lines[-1].set(**style)
        if trials is None or len(strata := groups(info)[own["group"].iloc[0]]) > 1:
            continue
        cells = grid_columns(info)
        is_alike = np.equal(series_labels(trials, cells), series_labels(own[:1], cells))
        for _, trial in trials[is_alike & trials["trial"].isin(strata[0])].groupby("trial"):
            axes.plot(trial[x], trial["value"], color=style["color"], linewidth=0.6, alpha=0.45)
    tell_apart(lines)
    _label_training(axes, x)


def _points(axes: Axes, rows: pd.DataFrame, names: list[str]) -> None:
    """Draw series that have one checkpoint each as points, one below the other."""
    places = [names.index(name) for name in rows["series"]]
    axes.errorbar(rows["value"], places, xerr=reach(rows), fmt="o", color=ACCENT)
    spec = axes.get_subplotspec()
    labels = [literal(name, 36) if spec and spec.is_first_col() else "" for name in names]
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params(axis="x", integer=False, nbins=4)


def _style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def _label_training(axes: Axes, x: str) -> None:
    axes.set_xlabel(x.replace("_", " "))
    if x == "env_steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(axis="x", steps=[1, 2, 2.5, 5, 10])
