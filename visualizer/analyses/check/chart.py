"""The chart of the return and the KPIs over training."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from visualizer.analyses.check.evidence import RANDOM, TRAINED
from visualizer.analyses.kpis import kpi_label
from visualizer.render.charts.chart import Chart, add_note, line_with_band, literal, panel_grid

_MOST_PANELS = 12


def overview_chart(
    table: pd.DataFrame, info: Mapping[str, Any], along: str = "checkpoint"
) -> Chart | None:
    """Draw a panel for each measure that changes, with a line for each trial."""
    trained = table[(table["player"] == TRAINED) & table["checkpoint"].notna()]
    if trained.empty or trained.groupby("trial")["checkpoint"].nunique().max() < 2:
        return None
    trials, counts = (
        trained["trial"].unique().tolist(),
        trained.groupby("measure")["value"].nunique(),
    )
    measures = [e for k, e in enumerate(trained["measure"].unique()) if counts[e] > 1 or not k]
    chart, panels = panel_grid([kpi_label(each, info) for each in measures[:_MOST_PANELS]])
    lines = {
        literal(e, 40): Line2D([], [], color=f"C{k}") for k, e in enumerate(trials) if trials[1:]
    }
    for measure, axes in zip(measures, panels, strict=False):
        for place, trial in enumerate(trials):
            rows = trained[(trained["measure"] == measure) & (trained["trial"] == trial)]
            rows = rows.sort_values("checkpoint")
            line_with_band(axes, rows["checkpoint"], rows, f"C{place}")
        random = table[(table["measure"] == measure) & (table["player"] == RANDOM)]
        for value in random["value"].dropna()[:1]:
            lines["random play"] = axes.axhline(value, color="0.5", linestyle="--", linewidth=1)
        axes.set_xlabel(along)
    if lines:
        columns = min(len(lines), 3)
        chart.legend(
            lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False
        )
    add_note(chart, "Means over training, with 95% intervals over episodes")
    return chart
