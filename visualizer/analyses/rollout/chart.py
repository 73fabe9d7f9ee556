"""The charts of a rollout: its returns and social metrics, and one episode's series."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from visualizer.core import Array
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.metrics import METRICS
from visualizer.episodes.overview import MOST_AGENTS, Event, Overview
from visualizer.render.charts.chart import (
    ACCENT,
    MOST_LINES,
    Chart,
    Colors,
    add_note,
    agent_color,
    legend,
    literal,
    panel_grid,
    tell_apart,
    worth_drawing,
)
from visualizer.render.numbers import short
from visualizer.render.palette import line_colors
from visualizer.storage.tables import from_text
from visualizer.system.text_table import TextTable

_MOST_PANELS, _MOST_KINDS_OF_EVENT = 12, 8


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


def return_curves(rewards: Path, episodes: Collection[int]) -> dict[str, Array]:
    """Return each agent's cumulative reward by step, averaged over these episodes.

    The table of rewards is read in pieces, since it may not fit in memory.
    """
    sums: dict[str, Array] = {}
    table = TextTable(rewards, is_unedited=True)
    types = {"dtype": {"agent": str}, "keep_default_na": False, "na_values": {"reward": [""]}}
    for piece in table.frames(50_000, **types):
        for agent, rows in piece[piece["episode"].isin(episodes)].groupby("agent", sort=False):
            name = from_text(str(agent))
            if name in sums or len(sums) < MOST_LINES:
                before = sums.get(name, np.zeros(0))
                sums[name] = np.bincount(rows["step"] + 1, rows["reward"], len(before))
                sums[name][: len(before)] += before
    return {agent: values.cumsum() / len(episodes) for agent, values in sums.items()}


def series_chart(episode: EpisodeData) -> Chart:
    """Draw a panel for each series, with a line for each agent, and one panel for the events."""
    overview, totals = Overview(episode), episode.totals
    names, more = overview.chosen(_MOST_PANELS - bool(overview.events))
    titles = names + ["events"] * bool(overview.events) or ["no series"]
    chart, panels = panel_grid(titles)
    colors = {agent: "#" + bytes(color).hex() for agent, color in line_colors(episode).items()}
    for name, axes in zip(names, panels, strict=False):
        axes.set_title(literal(name, 36), loc="left", fontsize=11, fontweight="bold")
        for agent, curve in overview.curves[name].items():
            times, values = curve.points()
            axes.plot(times, values, "." if len(times) < 2 else "-", color=colors[agent], lw=1.3)
        if name == "action.0" and (ticks := _action_ticks(episode)):
            axes.set_yticks(list(ticks), [literal(each, 16) for each in ticks.values()])
        tell_apart(axes.get_lines())
    if overview.events:
        _draw_events(panels[-1], overview.events, colors)
    for axes in panels:
        axes.set(xlabel="step", xlim=(-0.02 * totals.steps, 1.02 * max(totals.steps, 1)))
    if len(agents := overview.agents[:-1]) > 1:
        lines = [Line2D([], [], color=colors[agent]) for agent in agents]
        labels = [literal(agent, 30) for agent in agents]
        chart.legend(lines, labels, loc="outside lower center", ncols=4, frameon=False)
    notes = [f"Episode {totals.episode}, seed {totals.seed}."]
    notes += [f"series.csv has {more:,} more series."] * bool(more)
    notes += [f"These are the first {MOST_AGENTS} agents."] * (len(totals.agents) > MOST_AGENTS)
    add_note(chart, " ".join(notes))
    return chart


def _action_ticks(episode: EpisodeData) -> dict[int, str]:
    """Return the name of each action by its number, if all agents have the same few names."""
    kinds = {(tuple(e.action_names or ()), e.first_action) for e in episode.appearance.values()}
    if len(kinds) != 1:
        return {}
    ((names, first),) = kinds
    return dict(enumerate(names, first)) if len(names) <= _MOST_PANELS else {}


def _draw_events(axes: Axes, events: Sequence[Event], colors: Mapping[str, str]) -> None:
    kinds = list(dict.fromkeys((each.key, each.text) for each in events))[:_MOST_KINDS_OF_EVENT]
    agents = list(dict.fromkeys(each.agent for each in events))
    for row, (key, text) in enumerate(kinds):
        own = [each for each in events if (each.key, each.text) == (key, text)]
        heights = [row + 0.3 * agents.index(each.agent) / len(agents) for each in own]
        axes.scatter([each.time for each in own], heights, 14, [colors[each.agent] for each in own])
        axes.text(0, row - 0.15, literal(f"{key}: {text}", 48), size=8, color="0.3")
    axes.set(yticks=[], ylim=(len(kinds) - 0.4, -0.7))
