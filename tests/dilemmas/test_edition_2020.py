"""The 2020 edition, against the original's recorded steps, and its runs against their traces."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test
from scipy.special import softmax
from scipy.stats import chisquare
from support import decode, rows, run_file

import visualizer
from dilemmas import GAMES, Game, Settings, SettingsError
from dilemmas.pettingzoo import DilemmaParallelEnv
from dilemmas.rllib import DilemmaEnv

STATE = ("cells", "position", "facing")
OTHERS = ("other_agent_actions", "visible_agents", "prev_visible_agents")
REWARDS = {
    "reward": {},
    "reward_collective": {"use_collective_reward": True},
    "reward_inequity": {"inequity_averse_reward": True, "alpha": 5, "beta": 0.05},
}
RUNS = {
    "baseline_harvest_ppo": (2, "own"),
    "moa_cleanup_ppo": (3, "own"),
    "moa_harvest_a3c": (2, "collective"),
    "scm_harvest_ppo": (2, "own"),
}


def game_in(recorded, prefix, settings):
    game = Game(settings, range(len(recorded[prefix + "cells"])), grows=False)
    for field in STATE:
        getattr(game.state, field)[:] = recorded[prefix + field]
    return game


def assert_shows(game, views, recorded, prefix="", keys=OTHERS):
    observations = game.observations(views).swapaxes(0, 1)
    np.testing.assert_array_equal(observations["curr_obs"], recorded[prefix + "view"])
    for key in keys:
        np.testing.assert_array_equal(observations[key], recorded[prefix + key])
    frames = [game.frame(lane) for lane in range(len(observations))]
    np.testing.assert_array_equal(frames, recorded[prefix + "frame"])


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("name", GAMES)
def test_recorded_steps(shared, name, reward):
    recorded = np.load(shared / f"games_2020/steps/{name}.npz")
    game = game_in(recorded, "", Settings(name, edition=2020, **REWARDS[reward]))
    game.world = game.world._replace(edition=game.world.edition._replace(shuffles_beams=False))
    game.state.beam_order[:] = recorded["beam_order"]
    outcome = game.step(recorded["action"].T)
    for field in STATE:
        np.testing.assert_array_equal(getattr(game.state, field), recorded[f"next_{field}"])
    np.testing.assert_allclose(outcome.rewards.T, recorded[reward], atol=1e-5)
    np.testing.assert_array_equal(
        outcome.infos.get("earned", outcome.rewards).T, recorded["reward"]
    )
    assert_shows(game, outcome.views, recorded)


@pytest.mark.parametrize("name", GAMES)
def test_recorded_resets(shared, name):
    recorded = np.load(shared / f"games_2020/steps/{name}.npz")
    game = game_in(recorded, "reset_", Settings(name, edition=2020))
    assert_shows(game, game.views(), recorded, "reset_")


def test_beams_are_fired_in_any_order_equally_often():
    game = Game(Settings(num_agents=3, edition=2020), range(3000))
    game.step(np.full((3, 3000), 7))
    orders, counts = np.unique(game.state.beam_order, axis=0, return_counts=True)
    assert len(orders) == 6
    assert chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("agents", [1, 3])
def test_the_views_for_training(agents):
    config = {"edition": 2020, "num_agents": agents, "horizon": 9, "use_collective_reward": True}
    parallel_api_test(DilemmaParallelEnv(config), num_cycles=20)
    env = DilemmaEnv(config)
    for seen in (env.reset(seed=0)[0], env.step(dict.fromkeys(env.agents, 7))[0]):
        assert env.observation_spaces["agent-0"].contains(seen["agent-0"])
    assert env.action_names[:2] + env.action_names[5:7] == (
        *("left", "right", "turn right", "turn left"),
    )


@pytest.mark.parametrize("config", [{"edition": 2021}, {"alpha": 5}, {"use_collective_reward": 6}])
def test_unclear_settings_are_refused(config):
    with pytest.raises(SettingsError, match=next(iter(config))):
        Settings.from_config(config)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_the_logits_and_values_of_its_trace(shared, name):
    folder = shared / "games_2020/runs" / name
    run, trace = visualizer.load(folder), np.load(folder / "trace.npz")
    for index, agent in enumerate(run.agents):
        actor = run.actor(agent)
        for step in range(40):
            decision = actor.act({key: trace[key][step, index] for key in ("curr_obs", *OTHERS)})
            logits, wanted = np.log(decision.probabilities), trace["logits"][step, index]
            np.testing.assert_allclose(logits, np.log(softmax(wanted)), atol=1e-4)
            assert decision.value == pytest.approx(trace["value"][step, index], abs=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_plays_with_no_flags(shared, command, name):
    agents, reward = RUNS[name]
    arguments = [shared / "games_2020/runs" / name, "--horizon", 30, "--save-dir", "out"]
    printed = command(*arguments, "--save-video", "--record")
    assert f"2020 edition, {reward} reward" in printed
    assert "Warning" not in printed
    assert len(decode("out/episode_000.mp4")) == 31
    returns = rows("out/returns.csv")
    assert len(returns) == agents
    if reward == "collective":
        earned = sum(float(row["info_earned"]) for row in returns)
        assert {float(row["return"]) for row in returns} == {earned}
    views = next(visualizer.open("out").episodes[0]._data.blocks()).tracks["agent-0"]["view"]
    assert views[1, 7, 7].tolist() == [0, 0, 255]


def test_shapley_values(shared, command):
    run = shared / "games_2020/runs/moa_harvest_a3c"
    assert "collective reward" in command("shapley", run, "--horizon", 20, "--episodes", 2)


def test_a_run_without_params_pkl(shared, command):
    run = shared / "games_2020/runs/moa_cleanup_ppo"
    shutil.copytree(run / "checkpoint_1", "run/checkpoint_1")
    params = (run / "params.json").read_text()
    Path("run/params.json").write_text(params)
    command.refuses("run", saying="only in its params.pkl")
    command("run", "--horizon", 2, "--save-dir", "out", "--play-anyway")
    assert run_file("out")["env_config"]["edition"] == 2020
    own = json.dumps({"use_collective_reward": True})
    assert "Warning" not in command("run", "--horizon", 2, "--env-config", own)
    Path("run/params.json").write_text(params.replace("prev_visible_agents", "other"))
    command.refuses("run", saying=["before September 2020", "--python"])
