"""The Schelling diagram."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from visualizer.analyses.schelling.result import verdict_text
from visualizer.render.charts.chart import ACCENT, Chart, line_with_band, literal, styled
from visualizer.render.summary import short_labels

_ROLES = {"cooperator": ACCENT, "defector": "#d9622b"}


def schelling_chart(table: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw what each role earns against the number of others who cooperate."""
    chart = Chart((6.4, 4.2), layout="constrained")
    axes = styled(chart.add_subplot(), verdict_text(info["verdict"]))
    for (role, color), name in zip(_ROLES.items(), short_labels(info).values(), strict=True):
        rows = table[table["role"] == role]
        line = line_with_band(axes, rows["others_cooperating"], rows, color)
        line.set(
            label=f"{role}: {literal(name, 40)}", linestyle="--" if role == "defector" else "-"
        )
    axes.legend(frameon=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="others who cooperate", ylabel="an agent's return, with 95% interval")
    return chart
