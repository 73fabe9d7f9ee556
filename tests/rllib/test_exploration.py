"""Whether, and how, a replay samples."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from support import FIXTURES, MIXER, assert_same_actions, run_file, tables

import visualizer

DQN, PPO = (FIXTURES / f"runs/ray_{name}" for name in ("2.2.0_torch_dqn", "2.10.0_torch_post"))
LOGGED = ["--log-actions", "--save-dir"]


@pytest.fixture(autouse=True)
def mixer():
    import mixer_env  # noqa: F401


def test_a_given_evaluation_config_turns_sampling_off(command):
    off = ["demo", "--horizon", 20, "--config", '{"evaluation_config": {"explore": false}}']
    assert "deterministic actions" in command(*off, *LOGGED, "off")
    assert "sampled actions" in command(*off, "--sample", *LOGGED, "on")
    command("demo", "--horizon", 20, "--deterministic", *LOGGED, "greedy")
    command("demo", "--horizon", 20, *LOGGED, "plain")
    assert tables("off") == tables("greedy") != tables("on") == tables("plain")
    command.refuses("demo", "--sample", "--deterministic", saying="contradict")


def test_a_stored_evaluation_config_does_so_too(command):
    run = shutil.copytree(FIXTURES / "runs/ray_0.8.7_torch_clipped", "copy")
    params = json.loads(Path(run, "params.json").read_text())
    params |= {"explore": True, "evaluation_config": {"explore": False}}
    Path(run, "params.json").write_text(json.dumps(params))
    command(run, *MIXER, *LOGGED, "out")
    assert_same_actions("out", json.loads(Path(run, "actions.json").read_text()))
    assert run_file("out")["mode"] == "deterministic"


def first_steps(path, exploration, episodes=2000):
    config = {"exploration_config": exploration}
    result = visualizer.load(path, config=config).rollout(
        episodes, horizon=1, sample=True, log_actions=True, batch_size=500
    )
    actions = pd.read_csv(result.folder / "actions.csv").query("agent == 'agent_0'")["action"]
    row = result.episodes[0].table.iloc[0]
    return np.bincount(actions, minlength=4) / episodes, row.filter(like="probability").astype(
        float
    )


@pytest.mark.slow
def test_soft_q_samples_by_q_values_and_temperature():
    (shares, hot), (_, hotter) = (
        first_steps(DQN, {"type": "SoftQ", "temperature": each}) for each in (8.0, 16.0)
    )
    np.testing.assert_allclose(shares, hot, atol=0.04)
    np.testing.assert_allclose(softmax(np.log(hot) / 2), hotter, atol=1e-4)
    assert hot.argmax() == json.loads((DQN / "actions.json").read_text())[0][2]
    assert hot.max() < 0.9


@pytest.mark.slow
def test_random_exploration_ignores_the_network():
    np.testing.assert_allclose(first_steps(PPO, {"type": "Random"})[0], 0.25, atol=0.04)


def test_epsilon_greedy_is_played_greedily_and_says_so(command):
    printed = command(DQN, *MIXER, "--sample", *LOGGED, "out")
    assert "--sample has no effect on agent_0, agent_1" in printed
    assert "deterministic actions" in printed
    assert_same_actions("out", json.loads((DQN / "actions.json").read_text()))


def test_ddpgs_action_noise_is_left_out(command):
    run = FIXTURES / "runs/ray_2.2.0_torch_ddpg"
    assert "--sample has no effect" in command(run, *MIXER, "--sample", *LOGGED, "out")
    assert_same_actions("out", json.loads((run / "actions.json").read_text()))


def test_another_exploration_is_refused_while_sampling(command):
    noisy = [PPO, *MIXER, "--config", '{"exploration_config": {"type": "GaussianNoise"}}']
    command.refuses(*noisy, "--sample", saying=["GaussianNoise", "--deterministic"])
    command(*noisy, "--deterministic")
