"""Maps of where agents spent their time, of their paths, and of their mean movement."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, PowerNorm
from matplotlib.ticker import PercentFormatter

from visualizer.analyses.rollout.positions import Gathered, Movement, is_jump
from visualizer.core import Array
from visualizer.errors import listed
from visualizer.render.charts.chart import MOST_LINES, Chart, literal
from visualizer.render.summary import count_episodes

# A place gets an arrow if it has at least this share of the average number of moves.
_MOST_ROWS, _FEWEST_MOVES = 8, 0.05


class Board(NamedTuple):
    """The env's picture, and the positions at its left, right, bottom and top."""

    picture: Array
    extent: tuple[float, ...]


def maps_chart(found: Gathered, board: Board | None, info: Mapping[str, Any]) -> Chart:
    """Draw a row of three maps for each agent or policy. `info` is the content of run.json."""
    names = list(found.by_name)
    if more := names[_MOST_ROWS:]:
        warnings.warn(
            f"The maps leave out {listed(more, 5)}. Their positions are still in positions.csv.",
            stacklevel=2,
        )
    shown = {name: found.by_name[name] for name in names[:_MOST_ROWS]}
    across, down = (each[-1] - each[0] for each in found.edges)
    width = 3.9 if across > 1.4 * down else 2.9
    height = min(max(width * down / across, 0.6), 3.6)
    chart = Chart((3 * width + 0.9, (height + 0.3) * len(shown) + 1), layout="constrained")
    panels = chart.subplots(len(shown), 3, squeeze=False)
    shares = [each.visits / each.visits.sum() for each in shown.values()]
    time_scale = PowerNorm(0.5, 0, max(each.max() for each in shares))
    step_scale = Normalize(
        0, max(len(path) for e in shown.values() for path in e.paths.values()) - 1 or 1
    )
    shades = colormaps["YlOrRd"](np.linspace(0.15, 1, 256))
    shades[:, 3] = np.linspace(0.3, 0.85, 256)  # The board shows through.
    heat = ListedColormap(shades)
    for row, (name, movement), share in zip(panels, shown.items(), shares, strict=True):
        for axes in row:
            _draw_board(axes, found, board)
        row[0].set_ylabel(literal(name, 24), fontweight="bold")
        visits = np.ma.masked_equal(share.T, 0)
        mesh = row[0].pcolormesh(*found.edges, visits, cmap=heat, norm=time_scale)
        mesh.set_rasterized(True)
        lines = _draw_paths(row[1], movement, found, step_scale)
        _draw_flow(row[2], movement, found)
    episodes = count_episodes(len(info["seeds"]))
    titles = (f"time spent, over {episodes}", "path in its first episode", "mean movement")
    for axes, title in zip(panels[0], titles, strict=True):
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
    below: dict[str, Any] = {"location": "bottom", "shrink": 0.8, "aspect": 28, "pad": 0.02}
    bar = chart.colorbar(
        mesh, ax=panels[:, 0], format=PercentFormatter(1), label="of its steps", **below
    )
    bar.set_ticks(
        [0, *(float(f"{part * float(time_scale.vmax or 1):.1g}") for part in (0.15, 0.7))]
    )
    chart.colorbar(lines, ax=panels[:, 1], label="step, from ○ to ■", **below)
    for axes in panels.flat:
        axes.set_anchor("C")  # A colour bar would otherwise pull the maps above it out of line.
    return chart


def _draw_board(axes: Axes, found: Gathered, board: Board | None) -> None:
    """Draw the board in pale grey, so that the colours on top of it stand out."""
    (left, right), (bottom, top) = (each[[0, -1]] for each in found.edges)
    if board:
        grey = board.picture @ [0.3, 0.59, 0.11]
        picture = np.abs(grey - np.median(grey))
        extent: Any = board.extent
        axes.imshow(picture, cmap="Greys", vmin=0, vmax=600, extent=extent, interpolation="nearest")
        left, right = (left, right) if extent[0] < extent[1] else (right, left)
        bottom, top = (bottom, top) if extent[2] < extent[3] else (top, bottom)
        axes.set(xticks=[], yticks=[])
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.tick_params(labelsize=8)
    axes.spines[:].set_color("0.75")


def _draw_paths(
    axes: Axes, movement: Movement, found: Gathered, scale: Normalize
) -> LineCollection:
    for path in list(movement.paths.values())[:MOST_LINES]:
        kept = ~is_jump(np.diff(path, axis=0), found.edges)
        segments = np.stack([path[:-1], path[1:]], axis=1)[kept]
        lines = LineCollection(list(segments), cmap="viridis", norm=scale, capstyle="round")
        lines.set(array=kept.nonzero()[0], linewidth=1.8 if len(path) < 300 else 1.1)
        axes.add_collection(lines, autolim=False)
        axes.plot(*path[0], "o", color="0.1", markerfacecolor="white", markersize=6, clip_on=False)
        axes.plot(*path[-1], "s", color="0.1", markersize=4.5, clip_on=False)
    return lines


def _draw_flow(axes: Axes, movement: Movement, found: Gathered) -> None:
    """Draw arrows of mean movement. The longest arrow spans one cell of the coarser grid."""
    counts, *sums = movement.moves
    if not counts.any():
        return
    is_enough = counts >= max(_FEWEST_MOVES * counts[counts > 0].mean(), 1)
    moves = [each[is_enough] / counts[is_enough] for each in sums]
    middles = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in found.coarse_edges), indexing="ij")
    longest, side = np.hypot(*moves).max() or 1, max(e[1] - e[0] for e in found.coarse_edges)
    places = [each[is_enough] for each in middles]
    style: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "pivot": "middle", "width": 0.007}
    axes.quiver(*places, *moves, scale=longest / (0.9 * side), color="#1d3f8f", **style)
    axes.set_xlabel(f"longest arrow: {longest:.2g} a step", fontsize=8, color="0.35", labelpad=2)
