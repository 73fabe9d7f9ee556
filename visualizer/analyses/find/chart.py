"""The chart of a search for moments: when they begin, and where."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from visualizer.episodes.data import EpisodeData
from visualizer.render.charts.chart import ACCENT, MOST_LINES, Chart, agent_color, literal, styled

_MOST_BARS, _MOST_NUMBERS, _BOARD_FRAMES = 30, 40, 60


def found_chart(found: pd.DataFrame, info: Mapping[str, Any], shown: EpisodeData | None) -> Chart:
    """Draw when moments begin, and a map on the board of an episode that is `shown`."""
    places = np.array(info["places"])
    chart = Chart((10 if len(places) else 6, 3.8), layout="constrained")
    axes = styled(chart.add_subplot(1, 2 if len(places) else 1, 1), "When it begins")
    groups = {str(agent): own for agent, own in found.groupby("agent")["step"]}
    groups = groups if len(groups) <= MOST_LINES else {"all agents": found["step"]}
    width = int(found["step"].max()) // _MOST_BARS + 1
    colors = [agent_color(info["colors"], a) or f"C{k}" for k, a in enumerate(groups)]
    bins = (np.arange(0, found["step"].max() + width + 1, width) - 0.5).tolist()
    axes.hist(list(groups.values()), bins, stacked=True, color=colors, rwidth=0.9)
    axes.set(xlabel="step", ylabel="moments")
    if len(groups) > 1:
        axes.legend([literal(agent, 24) for agent in groups], frameon=False, fontsize=8)
    if len(places):
        _draw_map(styled(chart.add_subplot(1, 2, 2), "Where it begins"), places, shown)
    return chart


def _draw_map(axes: Axes, places: Any, shown: EpisodeData | None) -> None:
    axes.grid(False)
    extents = next(shown.blocks()).extents if shown else None
    frames = list(islice(shown.frames(), _BOARD_FRAMES)) if shown else []
    is_still = extents is not None and np.allclose(extents[:, 1:], extents[0, 1:])
    if extents is not None and is_still and len({each.shape for each in frames}) == 1:
        # The median removes the agents that move.
        board, extent = np.median(frames, axis=0).astype(np.uint8), tuple(extents[0, 1:])
        axes.imshow(board, extent=extent, alpha=0.45, interpolation="nearest")
    x, y, counts = places.T
    largest = min(700, 9000 / len(places) ** 0.8)
    axes.scatter(x, y, 12 + largest * counts / counts.max(), ACCENT, alpha=0.75, linewidths=0)
    for *place, count in places.tolist() if len(places) <= _MOST_NUMBERS else ():
        if count >= counts.max() / 4:
            axes.annotate(
                f"{count:.0f}", tuple(place), ha="center", va="center", color="white", size=8
            )
    axes.set(aspect="equal", xlabel="x", ylabel="y")
