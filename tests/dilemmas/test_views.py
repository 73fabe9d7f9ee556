import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

from dilemmas import GAMES, Game, Settings, SettingsError
from dilemmas.pettingzoo import DilemmaParallelEnv
from dilemmas.rllib import DilemmaEnv

MAP = "@@@@@\n@PA @\n@ BP@\n@@@@@\n"


@pytest.mark.parametrize("game", GAMES)
def test_pettingzoo_api(game):
    parallel_api_test(DilemmaParallelEnv({"game": game, "horizon": 50}), num_cycles=100)
    parallel_seed_test(lambda: DilemmaParallelEnv({"game": game}))


@pytest.mark.parametrize("game", GAMES)
def test_the_rllib_view_plays_the_batched_game(game):
    env, batch = DilemmaEnv({"game": game, "horizon": 1}), Game(Settings(game), [5, 3])
    check_multiagent_environments(env)
    env.reset(seed=3)
    views, rewards, _, truncated, infos = env.step(dict.fromkeys(env.agents, 7))
    outcome = batch.step(np.full((5, 2), 7))
    np.testing.assert_array_equal(list(views.values()), outcome.views[:, 1])
    np.testing.assert_array_equal(env.map_to_colors(), batch.frame(1))
    assert list(rewards.values()) == outcome.rewards[:, 1].tolist()
    assert truncated["__all__"]
    assert set(infos["agent-0"]) == {"tagged", "fired"} | (
        {"cleaned"} if game == "cleanup" else set()
    )


@pytest.mark.parametrize(
    "content",
    [MAP.encode(), (MAP.replace("\n", " \r\n") + "\r\n").encode("utf-8-sig"), MAP.encode("utf-16")],
)
def test_a_users_map_as_editors_save_it(tmp_path, content):
    (tmp_path / "map").write_bytes(content)
    board = Settings(num_agents=2, map_file="map").board
    assert board.spawn_points.tolist() == [[1, 1], [2, 3]]
    assert board.apple_sites.tolist() == [[1, 2], [2, 2]]
    assert bytes(board.cells[1:3].ravel()) == b"@ A @@   @"


@pytest.mark.parametrize(
    ("text", "config", "message"),
    [
        (MAP.replace("B", "x"), {}, "line 3, has the letter 'x'"),
        (MAP.replace("A ", "A"), {}, "line 2, has 4 cells"),
        (MAP.replace("@ B", "  B"), {}, "line 3, has a gap"),
        (MAP, {"num_agents": 3}, "has 2 spawn points"),
        (MAP, {"num_agents": 2, "view_radius": 8}, "view_radius is 8"),
        (MAP, {"agents": 2}, "no setting 'agents'"),
    ],
)
def test_bad_settings(tmp_path, text, config, message):
    (tmp_path / "map").write_text(text)
    with pytest.raises(SettingsError, match=message):
        Settings.from_config({"map_file": "map", **config})
