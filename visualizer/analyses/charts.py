"""The chart that goes with each table of estimates."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from visualizer.analyses.crossplay.chart import crossplay_chart
from visualizer.analyses.schelling.chart import schelling_chart
from visualizer.analyses.shapley.chart import (
    effects_chart,
    interactions_chart,
    shapley_chart,
    time_chart,
)
from visualizer.render.charts.chart import Chart

# Each function, with the tables that it takes before the content of run.json.
_CHARTS: dict[str, tuple[Callable[..., Chart], list[str]]] = {
    "shapley": (shapley_chart, ["shapley"]),
    "shapley_effects": (effects_chart, ["shapley_effects"]),
    "shapley_time": (time_chart, ["shapley_time"]),
    "shapley_interactions": (interactions_chart, ["shapley_interactions"]),
    "crossplay": (crossplay_chart, ["crossplay", "ratings"]),
    "schelling": (schelling_chart, ["schelling"]),
}


def draw(name: str, table: Callable[[str], pd.DataFrame], info: Mapping[str, Any]) -> Chart:
    """Draw the chart of this name. `table` reads a table, given its name without ".csv"."""
    function, tables = _CHARTS[name]
    return function(*map(table, tables), info)
