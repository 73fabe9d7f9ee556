"""Some of an episode's pictures in a row, as a figure."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import LARGEST_GRID
from visualizer.errors import NoPicture, UserError, listed
from visualizer.render.charts.chart import MOST_LINES, Chart, literal
from visualizer.render.numbers import short
from visualizer.render.video.moments import moments, short_names

_USUAL_COUNT, _MOST, _WIDTH = 6, 48, 10  # the width is in inches


def film_strip(episode: EpisodeData, steps: Sequence[int] | None, length: int | None) -> Chart:
    """Draw the pictures after these steps, or by default some from the start to step `length`."""
    last = min(length or episode.totals.steps, episode.totals.steps)
    wanted = np.linspace(0, last, _USUAL_COUNT).round().tolist() if steps is None else list(steps)
    if not (0 < len(wanted) <= _MOST and all(each in range(last + 1) for each in wanted)):
        raise UserError(
            f"steps is [{listed(wanted)}]. Give up to {_MOST} steps, each from 0 to {last}."
        )
    shown = [each for each in islice(moments(episode), int(max(wanted)) + 1) if each.step in wanted]
    if not shown:
        raise NoPicture
    height, width = shown[0].frame.shape[:2]
    columns = min(len(shown), 3 if width > 1.3 * height else 6)
    rows, across = math.ceil(len(shown) / columns), min(_WIDTH / columns, 3.4)
    size = across * columns, rows * (min(across * height / width, 4) + 0.32)
    chart, names = Chart(size, layout="constrained"), short_names(list(episode.totals.returns))
    for index, (frame, step, returns, marks, *_) in enumerate(shown, 1):
        axes = chart.add_subplot(rows, columns, index, xticks=[], yticks=[])
        # A PDF then holds the pixels themselves, and a grid stays crisp at any size.
        axes.imshow(frame, interpolation="none" if max(frame.shape) <= LARGEST_GRID else "auto")
        axes.spines[:].set(color="0.7", linewidth=0.6)
        axes.set_title(f"step {step}", loc="left", fontsize=9, fontweight="bold")
        earned = (
            " : ".join(map(short, returns))
            if len(returns) == 2
            else f"return {short(sum(returns))}"
        )
        axes.set_title(earned, loc="right", fontsize=8, color="0.3")
        for agent, (x, y, *_) in marks.items() if 1 < len(names) <= MOST_LINES else ():
            # Long names are written only in the first picture.
            if index == 1 or len(names[agent]) <= 2:
                _write_name(axes, literal(names[agent], 14), (x, 1 - y))
    return chart


def _write_name(axes: Axes, name: str, place: tuple[float, float]) -> None:
    """Write a number on top of its agent, or a longer name on a plate above the agent."""
    is_word = len(name) > 2
    text = axes.annotate(name, place, (0, 8 * is_word), "axes fraction", "offset points")
    text.set(ha="center", va="center", size=5.5, color="white", weight="bold", in_layout=False)
    if is_word:
        text.set_bbox(
            {"boxstyle": "round,pad=0.2", "facecolor": "0.1", "linewidth": 0, "alpha": 0.75}
        )
    else:
        text.set_path_effects([withStroke(linewidth=1.4, foreground="0.1")])
