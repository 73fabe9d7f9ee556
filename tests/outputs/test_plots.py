"""What the charts plot."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from support import FIXTURES

import visualizer
from visualizer.outputs.plots.rollout import metrics_chart, return_curves

RELEASE = FIXTURES / "release_v1"


def panels(chart):
    return {axes.get_title("left"): axes for axes in chart.axes}


def test_shapley_bars_have_each_agents_value_interval_and_colour():
    result = visualizer.open(RELEASE / "shapley")
    values, (axes,) = result.values, result.plot().axes
    whiskers, bars = axes.containers
    assert [label.get_text() for label in axes.get_yticklabels()] == values["agent"].tolist()
    assert [bar.get_center()[1] for bar in bars] == pytest.approx(axes.get_yticks())
    assert [bar.get_width() for bar in bars] == pytest.approx(values["value"])
    ends = np.array(whiskers.lines[2][0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, values[["ci_low", "ci_high"]])
    colors = np.array([to_rgb(bar.get_facecolor()) for bar in bars]) * 255
    np.testing.assert_allclose(colors, [result.info["colors"][a] for a in values["agent"]])
    assert "collective return" in axes.get_xlabel()


def test_a_sweep_has_a_line_and_a_band_for_each_measure_and_agent():
    result = visualizer.open(RELEASE / "sweep")
    found = panels(result.plot())
    assert len(found) == result.table["measure"].nunique() - 1  # all but the mean return
    for title, axes in found.items():
        rows = result.table[result.table["measure"] == title.replace(" ", "_")]
        by_agent = list(rows.groupby("agent", sort=False))
        for (_, own), line, band in zip(by_agent, axes.lines, axes.collections, strict=True):
            np.testing.assert_allclose(line.get_xydata(), own[["checkpoint", "value"]])
            heights = band.get_paths()[0].vertices[:, 1]
            assert (heights.min(), heights.max()) == (own["ci_low"].min(), own["ci_high"].max())
    names = [text.get_text() for text in found["shapley"].get_legend().get_texts()]
    assert names == ["agent-0", "agent-1"]


def test_social_metrics_show_mean_returns_so_far_and_each_episode():
    rewards = pd.DataFrame(
        [(0, 0, "a", 1), (0, 1, "a", 3), (0, 1, "b", -2), (1, 0, "a", 5), (1, 2, "b", 4)],
        columns=["episode", "step", "agent", "reward"],
    )
    rewards.to_csv("rewards.csv", index=False)
    metrics = pd.DataFrame({"episode": [0, 1], "collective_return": [2, 9], "equality": [0.5, 0.9]})
    metrics[["efficiency", "sustainability", "peace"]] = np.nan
    found = panels(metrics_chart(metrics, return_curves("rewards.csv", 2), {}))
    assert list(found) == ["mean return so far", "collective return", "equality"]
    curves = [line.get_ydata().tolist() for line in found["mean return so far"].lines]
    assert curves == [[0, 3, 4.5], [0, 0, -1, 1]]
    mean, points = found["collective return"].lines
    assert (mean.get_ydata()[0], points.get_xydata().tolist()) == (5.5, [[0, 2], [1, 9]])
