"""The chart of one episode's series."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from visualizer.episodes.data import EpisodeData
from visualizer.episodes.overview import MOST_AGENTS, Event, Overview
from visualizer.render.charts.chart import Chart, add_note, literal, panel_grid, tell_apart
from visualizer.render.palette import line_colors

_MOST_PANELS, _MOST_KINDS_OF_EVENT = 12, 8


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


def _draw_events(axes: Axes, events: Sequence[Event], colors: Mapping[str, str]) -> None:
    kinds = list(dict.fromkeys((each.key, each.text) for each in events))[:_MOST_KINDS_OF_EVENT]
    agents = list(dict.fromkeys(each.agent for each in events))
    for row, (key, text) in enumerate(kinds):
        own = [each for each in events if (each.key, each.text) == (key, text)]
        heights = [row + 0.3 * agents.index(each.agent) / len(agents) for each in own]
        axes.scatter([each.time for each in own], heights, 14, [colors[each.agent] for each in own])
        axes.text(0, row - 0.15, literal(f"{key}: {text}", 48), size=8, color="0.3")
    axes.set(yticks=[], ylim=(len(kinds) - 0.4, -0.7))
