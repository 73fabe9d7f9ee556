"""Positions, and the maps that are made from them."""

import base64
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy_envs
from matplotlib.image import imread
from support import decode, toy

import visualizer
from visualizer.analyses.rollout import maps_chart as maps
from visualizer.analyses.rollout import positions

PATHS = [[t, agent, *at] for t in range(4) for agent, at in (("a", (t, 1)), ("b", (4, t)))]


@pytest.fixture
def drawn(monkeypatch):
    """The charts that are written."""
    charts, usual = [], maps.maps_chart
    monkeypatch.setattr(maps, "maps_chart", lambda *a: charts.append(usual(*a)) or charts[-1])
    return charts


@pytest.mark.parametrize(
    "source", [toy("KnownWalkers"), [*toy("Walkers"), "--position", "body.at"]]
)
def test_a_known_path(command, drawn, source):
    command(*source, "--maps", "--episodes", 3, "--policy-map", "b=idle", "--save-dir", "out")
    table = pd.read_csv("out/positions.csv")
    assert list(table) == ["episode", "step", "agent", "x", "y"]
    assert table.to_numpy().tolist() == [[k, *row] for k in range(3) for row in PATHS]
    heat, path, flow = drawn[0].axes[:3]
    expected = np.zeros((4, 6))
    expected[1, :4] = 0.25
    np.testing.assert_array_equal(heat.collections[0].get_array().filled(0), expected)
    assert heat.get_ylim() == (3.5, -0.5)
    assert not heat.images[0].get_array().any()  # The board is drawn without its agents.
    assert [each[1].tolist() for each in path.collections[0].get_segments()] == [
        [1, 1],
        [2, 1],
        [3, 1],
    ]
    for arrows, move, places in [
        (flow.collections[0], [1, 0], [[0, 1], [1, 1], [2, 1]]),
        (drawn[0].axes[5].collections[0], [0, 1], [[4, 0], [4, 1], [4, 2]]),
    ]:
        assert np.c_[arrows.U, arrows.V].tolist() == [move] * 3
        assert arrows.get_offsets().tolist() == places
    assert imread("out/maps.png").std() > 0
    command(*source, "--maps")  # Agents that share a policy share a map.
    assert [each.get_ylabel() for each in drawn[1].axes if each.get_ylabel()] == ["random"]


def test_many_episodes_are_gathered_by_policy_and_a_jump_is_no_move():
    steps = np.arange(210_000) % 70
    table = pd.DataFrame({"episode": np.arange(210_000) // 70, "step": steps, "agent": "a"})
    table.assign(x=steps % 10, y=0).to_csv("positions.csv", index=False)
    returns = pd.DataFrame({"episode": range(3000), "agent": "a", "policy": ["p", "q", "q"] * 1000})
    found = positions.gather(Path("positions.csv"), returns, None).by_name
    assert {name: set(each.visits.ravel()) for name, each in found.items()} == {
        "p": {7000},
        "q": {14000},
    }
    assert found["q"].moves.sum(axis=(1, 2)).tolist() == [2000 * 63, 2000 * 63, 0]


def test_the_built_in_games_give_the_cell_that_the_picture_shows():
    result = visualizer.load(env="cleanup").rollout(2, horizon=9, maps=True)
    frames = result.episodes[1].frames
    for _, step, agent, x, y in result.positions.query("episode == 1").to_numpy():
        assert frames[step, y, x].tolist() in (
            result.info["colors"][agent],
            [255, 255, 0],
            [100, 255, 255],
        )
    assert len(result.positions) == 2 * 10 * 5
    maps = base64.b64encode((result.folder / "maps.png").read_bytes()).decode()
    assert maps in result._repr_html_()


def test_mpe2_gives_its_own_coordinates():
    from mpe2 import simple_tag_v4

    episode = (
        visualizer.load(env=simple_tag_v4.parallel_env).rollout(horizon=4, maps=True).episodes[0]
    )
    observed = next(episode._data.blocks()).tracks["agent_0"]["observation"][:, 2:4]
    np.testing.assert_allclose(
        episode.positions.query("agent == 'agent_0'")[["x", "y"]][:4], observed, 1e-6
    )


def test_no_positions_are_refused_with_the_fix(command):
    command.refuses(*toy("Walkers"), "--maps", "--save-dir", "out", saying="--position KEY")
    assert not Path("out").exists()
    wrong = ["--maps", "--position", "place", "--save-dir", "out"]
    command.refuses(*toy("Walkers"), *wrong, saying="'place' never held")
    assert len(pd.read_csv("out/returns.csv")) == 2


def test_a_method_of_that_name_with_another_meaning_costs_no_video():
    class Unrelated(toy_envs.Walkers):
        def agent_positions(self, team):
            return []

    with pytest.warns(UserWarning, match="agent_positions"):
        result = visualizer.load(env=Unrelated).rollout(save_video=True)
    assert len(decode(result.folder / "episode_000.mp4")) == 4


def test_a_rendered_picture_is_tied_to_positions_only_by_its_extent():
    class Rendered(toy_envs.KnownWalkers):
        map_to_colors = None

        def render(self):
            return np.zeros((40, 60, 3), np.uint8)

    def marks():
        return next(visualizer.load(env=Rendered).rollout().episodes[0]._data.blocks()).marks()

    assert marks() == {}
    Rendered.picture_extent = (0, 6, 0, 4)
    np.testing.assert_allclose(marks()["a"], [[t, t / 6, 0.75] for t in range(4)])


def test_small_nested_infos_are_kept_and_others_are_named():
    table = visualizer.load(env=toy_envs.Walkers).rollout().episodes[0].table
    columns = ["step", "agent", "info_body.at.0", "info_body.at.1"]
    assert table[columns].to_numpy().tolist() == [[t - 1, *rest] for t, *rest in PATHS[2:]]
    assert set(table["info_body.awake"]) == {1}
    with pytest.warns(UserWarning, match="'scan' is left out"):
        visualizer.load(env=toy_envs.Counter, env_config={"info": {"scan": [0] * 99}}).rollout()


def test_a_video_names_agents_where_they_are(command):
    command(*toy("KnownWalkers"), "--save-video", "--scale", 40, "--save-dir", "out")
    cells = decode("out/episode_000.mp4")[:, :160, :240, 0].reshape(4, 4, 40, 6, 40)
    lettered = np.argwhere(cells.max(axis=(2, 4)) > 150).tolist()
    assert lettered == sorted([t, y, x] for t, _, x, y in PATHS)
