"""What the charts plot."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from support import FIXTURES, run_file, toy

import visualizer
from visualizer.analyses.rollout.chart import metrics_chart, return_curves
from visualizer.render.video.lettering import INK, lettering
from visualizer.system.fonts import font_for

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
    assert len(found) == result.table["measure"].nunique() - 2  # less mean return and efficiency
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
    found = panels(metrics_chart(metrics, return_curves(Path("rewards.csv"), [0, 1]), {}))
    assert list(found) == ["mean return so far", "collective return", "equality"]
    curves = [line.get_ydata().tolist() for line in found["mean return so far"].lines]
    assert curves == [[0, 3, 4.5], [0, 0, -1, 1]]
    mean, points = found["collective return"].lines
    assert (mean.get_ydata()[0], points.get_xydata().tolist()) == (5.5, [[0, 2], [1, 9]])


def test_pdf_and_svg_hold_real_text(command):
    Path("pdf").mkdir()
    Path("pdf/shapley.png").write_text("mine")
    for kind in ("pdf", "svg"):
        command(
            "shapley", *toy("Counter"), "--episodes", 2, "--plot-format", kind, "--save-dir", kind
        )
    pdf = Path("pdf/shapley.pdf").read_bytes()
    assert b"/CIDFontType2" in pdf
    assert b"/Type3" not in pdf
    assert re.search("<text[^>]*>Who helps", Path("svg/shapley_effects.svg").read_text())
    assert "shapley.png" not in run_file("pdf")["files"]


def test_flat_and_repeated_panels_are_named_in_place_of_drawn():
    metrics = pd.DataFrame(
        {"episode": [0, 1], "collective_return": [2, 9], "efficiency": [0.2, 0.9]}
    )
    chart = metrics_chart(metrics.assign(peace=5), {"a": np.arange(3)}, {})
    assert list(panels(chart)) == ["mean return so far", "collective return"]
    assert chart.get_suptitle() == "Not drawn: efficiency follows collective return; peace 5."


def test_lines_that_coincide_are_each_seen():
    colors = {"a": (255, 0, 0), "b": (0, 255, 0), "c": (0, 0, 255)}
    chart = metrics_chart(
        pd.DataFrame({"episode": [0]}), dict.fromkeys(colors, np.arange(9)), colors
    )
    chart.axes[0].get_legend().remove()
    picture = imread(io.BytesIO(chart.png()))[..., :3] * 255
    assert all((abs(picture - color).max(axis=2) < 60).sum() > 100 for color in colors.values())


def test_a_team_of_one_colour_and_one_curve_is_one_entry():
    colors = {"a": (255, 0, 0), "b": (255, 0, 0), "c": (255, 0, 0)}
    curves = {"a": np.arange(9), "b": np.arange(9), "c": -np.arange(9)}
    legend = metrics_chart(pd.DataFrame({"episode": [0]}), curves, colors).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["a, b", "c"]
    assert [line.get_linestyle() for line in legend.get_lines()] == ["-", "--"]


def test_chinese_ids_use_an_installed_font():
    if not font_for("猎"):
        pytest.skip("no font with Chinese letters is installed")
    chart = metrics_chart(pd.DataFrame({"episode": [0]}), {"猎人 1": np.arange(3)}, {})
    with warnings.catch_warnings(action="error"):  # matplotlib warns of a missing letter
        chart.write(Path("chart.pdf"))
    first, second = (lettering(text, (20, 40), 14, INK) for text in ("猎人", "兔子"))
    assert (first != second).any()
