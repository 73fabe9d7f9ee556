"""The charts of a Shapley run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from visualizer.analyses.command import ESTIMATE
from visualizer.render.charts.chart import (
    ACCENT,
    MOST_LINES,
    Chart,
    agent_color,
    estimate_grid,
    heat_map,
    heat_map_size,
    legend,
    line_with_band,
    literal,
    reach,
    styled,
)
from visualizer.render.numbers import measure_name, short


def shapley_chart(values: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw a bar with its interval for each agent. `info` is the content of run.json."""
    metric, colors = info["settings"]["metric"], info["colors"]
    title = f"{_index(info)} values, {info['settings']['stand_in']} stand-ins"
    chart = Chart((7, min(1.3 + 0.36 * len(values), 40)), layout="constrained")
    axes, rows = styled(chart.add_subplot(), title, grid="x"), np.arange(len(values))
    errors = reach(values)
    fills = [agent_color(colors, agent) or ACCENT for agent in values["agent"]]
    whiskers = {"capsize": 3, "elinewidth": 1.2}
    axes.barh(rows, values["value"], 0.62, xerr=errors, color=fills, error_kw=whiskers)
    for row, value, end in zip(rows, values["value"], values["value"] + errors[1], strict=True):
        axes.annotate(
            short(value), (max(end, 0), row), (6, 0), textcoords="offset points", va="center"
        )
    axes.set_yticks(rows, [literal(agent) for agent in values["agent"]])
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.set_xlabel(f"contribution to {literal(measure_name(metric))}, with 95% interval")
    return chart


def shapley_effects_chart(effects: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw each agent's value for each agent's return. Its value for its own return is grey."""
    agents, affected = (effects[name].unique().tolist() for name in ("agent", "on_agent"))
    values, texts = estimate_grid(effects, agents, affected)
    values = np.where(np.equal.outer(np.array(agents), np.array(affected)), np.nan, values)
    chart = Chart(heat_map_size(agents, affected), layout="constrained")
    axes = styled(chart.add_subplot(), "Who helps (blue) and harms (red) whom")
    heat_map(axes, values, texts, agents, affected)
    axes.set(ylabel=f"{_index(info)} value of", xlabel="for the return of")
    return chart


def shapley_time_chart(spans: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw each agent's value for the collective reward per step, as the episode goes on."""
    chart = Chart((7, 3.8), layout="constrained")
    axes = styled(chart.add_subplot(), f"{_index(info)} values over the episode")
    widths = spans["last_step"] - spans["first_step"] + 1  # The last span may be shorter.
    rates = spans.assign(**{name: spans[name] / widths for name in ESTIMATE})
    by_agent = list(rates.groupby("agent", sort=False))[:MOST_LINES]
    for agent, rows in by_agent:
        middles = (rows["first_step"] + rows["last_step"]) / 2
        line_with_band(axes, middles, rows, agent_color(info["colors"], str(agent)))
    legend(axes, [str(agent) for agent, _ in by_agent])
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.set(xlabel="step", ylabel="collective reward per step, with 95% interval")
    return chart


def shapley_interactions_chart(pairs: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw each pair's interaction, below the diagonal."""
    firsts, seconds = (pairs[name].unique().tolist() for name in ("agent", "other"))
    values, texts = estimate_grid(pairs[["other", "agent", *ESTIMATE]], seconds, firsts)
    chart = Chart(heat_map_size(seconds, firsts), layout="constrained")
    axes = styled(chart.add_subplot(), f"{_index(info)} interactions")
    heat_map(axes, values, [["" if t == "-" else t for t in row] for row in texts], seconds, firsts)
    metric = literal(measure_name(info["settings"]["metric"]), 30)
    axes.set_xlabel(f"what a pair adds to {metric},\nbeyond what each adds alone")
    return chart


def _index(info: Mapping[str, Any]) -> str:
    return str(info["settings"]["index"]).title()
