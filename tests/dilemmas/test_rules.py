from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, chisquare

from dilemmas import GAMES, Game, Settings
from dilemmas.board import APPLE, EMPTY, RIVER, WALL, WASTE

STAY, FORWARD, FIRE, CLEAN = 4, 2, 7, 8
NORTH, EAST, SOUTH, WEST = range(4)


def on_map(tmp_path, lines, lanes, game="harvest", agents=1, grows=True):
    path = tmp_path / "map.txt"
    wall = "@" * (len(lines[0]) + 2)
    path.write_text("\n".join([wall, *(f"@{line}@" for line in lines), wall]))
    return Game(Settings(game, agents, map_file=str(path)), range(lanes), grows=grows)


def everyone(game, *actions):
    return game.step(np.tile(np.array(actions)[:, None], len(game.state.cells)))


def assert_rate(successes, expected):
    assert binomtest(int(successes.sum()), successes.size, expected).pvalue > 1e-3


@pytest.mark.parametrize("name", GAMES)
def test_recorded_steps_of_the_original_games(shared, name):
    recorded = np.load(shared / f"games/{name}_steps.npz")
    game = Game(Settings(name), range(600), grows=False)
    for field in ("cells", "position", "facing"):
        getattr(game.state, field)[:] = recorded[field]
    outcome = game.step(recorded["action"].T)
    for field in ("cells", "position", "facing"):
        np.testing.assert_array_equal(getattr(game.state, field), recorded[f"next_{field}"])
    np.testing.assert_array_equal(outcome.rewards.T, recorded["reward"])
    np.testing.assert_array_equal(outcome.views.swapaxes(0, 1), recorded["view"])
    np.testing.assert_array_equal([game.frame(lane) for lane in range(600)], recorded["frame"])
    np.testing.assert_array_equal(outcome.infos["fired"].T, recorded["action"] == FIRE)
    np.testing.assert_array_equal(outcome.infos["tagged"].T, recorded["reward"] < -40)


@pytest.mark.parametrize(
    ("name", "shape", "sites", "spawns"),
    [("harvest", (16, 38), 155, 20), ("cleanup", (25, 18), 103, 10)],
)
def test_boards(name, shape, sites, spawns):
    board = Settings(name).board
    assert (board.cells.shape, len(board.apple_sites), len(board.spawn_points)) == (
        shape,
        sites,
        spawns,
    )


@pytest.mark.parametrize(
    ("neighbours", "rate"), [(0, 0), (1, 0.005), (2, 0.02), (3, 0.05), (6, 0.05)]
)
def test_harvest_growth(tmp_path, neighbours, rate):
    ring = ("A" * neighbours).ljust(8)
    game = on_map(
        tmp_path, [ring[:3] + " P", ring[3] + "B" + ring[4] + "  ", ring[5:] + "  "], 30_000
    )
    assert_rate(game.state.cells[:, 2, 2] == APPLE, rate)  # once at reset
    game.state.cells[:, 2, 2] = EMPTY
    everyone(game, STAY)
    assert_rate(game.state.cells[:, 2, 2] == APPLE, rate)


@pytest.mark.parametrize(("waste", "rate"), [(0, 0.05), (2, 0.025), (4, 0), (7, 0)])
def test_cleanup_growth_and_waste(tmp_path, waste, rate):
    game = on_map(tmp_path, [("H" * waste).ljust(10, "R"), "BBBBBSSSSP"], 10_000, "cleanup")
    assert_rate(game.state.cells[:, 2, 1:6] == APPLE, rate)
    fouled = game.state.cells[:, 1, 1 + waste : 11] == WASTE
    assert fouled.sum(axis=1).max() <= 1
    assert_rate(fouled.any(axis=1), 1 - 0.5 ** (10 - waste) if rate else 0)
    assert not rate or chisquare(fouled.sum(axis=0)).pvalue > 1e-3


@pytest.mark.parametrize("name", GAMES)
def test_no_apple_grows_under_an_agent(tmp_path, name):
    game = on_map(tmp_path, ["AAAP", "ABAR"], 2000, name)
    game.state.position[:], game.state.cells[:, 2, 2] = (2, 2), EMPTY
    everyone(game, STAY)
    assert (game.state.cells[:, 2, 2] == EMPTY).all()


def test_a_contested_cell_goes_to_each_agent_equally_often(tmp_path):
    game = on_map(tmp_path, [" P ", "P P"], 9000, agents=3)
    start = [(1, 2), (2, 1), (2, 3)]
    game.state.position[:], game.state.facing[:] = start, (SOUTH, EAST, WEST)
    everyone(game, FORWARD, FORWARD, FORWARD)
    moved = (game.state.position != start).any(axis=2)
    assert (moved.sum(axis=1) == 1).all()
    assert chisquare(moved.sum(axis=0)).pvalue > 1e-3


def test_a_ring_rotates_but_a_pair_cannot_swap(tmp_path):
    game = on_map(tmp_path, ["PP", "PP"], 2, agents=4)
    ring = [(1, 1), (1, 2), (2, 2), (2, 1)]
    game.state.position[:] = ring
    game.state.facing[:] = [(EAST, SOUTH, WEST, NORTH), (EAST, WEST, NORTH, EAST)]
    everyone(game, *[FORWARD] * 4)
    np.testing.assert_array_equal(game.state.position, [np.roll(ring, -1, axis=0), ring])


def test_spawn_points_and_facings_are_uniform():
    game = Game(Settings(), range(4000))
    _, counts = np.unique(game.state.position[:, 4], axis=0, return_counts=True)
    assert len(counts) == 20
    assert chisquare(counts).pvalue > 1e-3
    assert chisquare(np.bincount(game.state.facing.ravel())).pvalue > 1e-3


def test_cleaning_is_counted(tmp_path):
    game = on_map(tmp_path, [" HH", "P H", "  R"], 1, "cleanup", grows=False)
    game.state.facing[:] = EAST
    assert everyone(game, CLEAN).infos["cleaned"].item() == 2
    assert game.state.cells[0, 1, 2:4].tolist() == [RIVER, WASTE]


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.sampled_from(GAMES), st.integers(1, 10), st.integers(0, 2**40))
def test_invariants_hold_in_any_play(name, agents, seed):
    options = Settings(name, agents)
    game, alone = Game(options, [seed, seed + 1, seed + 2]), Game(options, [seed + 1])
    sites = set(map(tuple, options.board.apple_sites))
    for actions in np.random.default_rng(seed).integers(
        len(options.action_names), size=(60, agents, 3)
    ):
        before = game.state.position.copy()
        outcome = game.step(actions)
        np.testing.assert_array_equal(alone.step(actions[:, 1:2]).views[:, 0], outcome.views[:, 1])
        assert np.abs(game.state.position - before).sum(axis=2).max() <= 1
        assert np.isin((outcome.rewards + outcome.infos["fired"]) % 50, (0, 1)).all()
        for cells, position in zip(game.state.cells, game.state.position, strict=True):
            assert len(set(map(tuple, position))) == agents
            assert not np.isin(cells[tuple(position.T)], (WALL, APPLE)).any()
            assert set(map(tuple, np.argwhere(cells == APPLE))) <= sites
            np.testing.assert_array_equal(cells == WALL, options.board.cells == WALL)


def test_a_smaller_view_radius_blacks_out_the_rest():
    full, narrow = (
        Game(Settings(view_radius=radii), [0]).views()[:, 0] for radii in (7, [2, 7, 7, 7, 7])
    )
    np.testing.assert_array_equal(narrow[0], np.pad(full[0, 5:10, 5:10], [(5, 5), (5, 5), (0, 0)]))
    np.testing.assert_array_equal(narrow[1:], full[1:])


def test_an_unknown_action_is_refused():
    with pytest.raises(ValueError, match="actions 0 to 7, not 8"):
        everyone(Game(Settings(num_agents=1), [0]), CLEAN)


def test_the_overharvest_penalty_falls_on_an_apple_with_few_beside_it():
    Path("map.txt").write_text("@@@@@@\n@PAAA@\n@  A @\n@@@@@@\n")
    settings = Settings(num_agents=1, map_file="map.txt", overharvest_penalty=2.5)
    game = Game(settings, [0], grows=False)
    game.state.facing[:] = 1  # east
    outcomes = [game.step(np.array([[2]])) for _ in range(4)]
    assert [each.rewards.item() for each in outcomes] == [1, 1, -1.5, 0]
    assert [each.infos["earned"].item() for each in outcomes] == [1, 1, 1, 0]
