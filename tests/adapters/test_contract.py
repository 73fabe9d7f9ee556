"""Every kind of env, through the one loop."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
import toy_envs
from gymnasium.spaces import Tuple
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv
from support import toy

import visualizer
from dilemmas.pettingzoo import DilemmaParallelEnv
from dilemmas.rllib import DilemmaEnv


def grouped(config):
    env = DilemmaEnv({"num_agents": 2, "horizon": 4})
    seen, done = env.get_observation_space("agent-0"), env.get_action_space("agent-0")
    return env.with_agent_groups(
        {"team": env.possible_agents}, Tuple([seen] * 2), Tuple([done] * 2)
    )


ENVS = {  # env, steps, agents
    "today's multi-agent API": (toy_envs.Counter, 5, ["a", "b", "c"]),
    "the older multi-agent API": (toy_envs.Older, 3, ["7"]),
    "agents that come and go": (toy_envs.Traffic, 4, [f"car_{i}" for i in range(5)]),
    "gymnasium": (toy_envs.Solo, 3, ["agent-0"]),
    "a gymnasium id": ("Pendulum-v1", 200, ["agent-0"]),
    "gym": (toy_envs.OlderSolo, 3, ["agent-0"]),
    "PettingZoo, parallel": (toy_envs.Together, 3, ["left", "right"]),
    "PettingZoo, in turns": (toy_envs.InTurns, 4, ["left", "right"]),
    "wrapped, parallel": (
        lambda c: ParallelPettingZooEnv(toy_envs.Together(c)),
        3,
        ["left", "right"],
    ),
    "wrapped, in turns": (lambda c: PettingZooEnv(toy_envs.InTurns(c)), 4, ["left", "right"]),
    "agent groups": (grouped, 4, ["team"]),
    "global randomness": (toy_envs.Gambler, 5, ["a", "b", "c"]),
    "a game": ("cleanup", 1000, [f"agent-{i}" for i in range(5)]),
    "a game's view": (
        lambda c: DilemmaParallelEnv({"num_agents": 1, "horizon": 9}),
        9,
        ["agent-0"],
    ),
}


@pytest.mark.parametrize(("env", "steps", "agents"), ENVS.values(), ids=ENVS)
def test_an_episode_depends_on_its_seed_alone(env, steps, agents):
    run = visualizer.load(env=env)
    batch = run.rollout(3, seed=5, log_actions=True, save_dir="batch")
    alone = run.rollout(1, seed=7, log_actions=True, save_dir="alone")
    assert batch.metrics["steps"].tolist() == [steps] * 3
    assert alone.returns["agent"].tolist() == agents
    assert batch.returns.query("seed == 7")["return"].tolist() == alone.returns["return"].tolist()
    among, single = (pd.read_csv(f"{name}/actions.csv") for name in ("batch", "alone"))
    assert among.query("episode == 2")["action"].tolist() == single["action"].tolist()


def test_rewards_paid_out_of_turn_reach_their_agent():
    for env in (toy_envs.InTurns, lambda config: PettingZooEnv(toy_envs.InTurns(config))):
        episode = visualizer.load(env=env).rollout(seed=1).episodes[0]
        moves = episode.table.groupby("agent")["action"].sum()
        assert episode.returns == {"left": moves["right"], "right": moves["left"]}
        assert moves.all()


def test_an_agent_that_has_left_is_not_asked_again():
    returns = visualizer.load(env=toy_envs.Together).rollout().returns
    assert returns[["return", "steps"]].to_numpy().tolist() == [[2, 2], [3, 3]]


@pytest.mark.parametrize(
    ("env", "grey"),
    [
        (toy_envs.OlderSolo, 128),
        (toy_envs.Together, 200),
        (lambda config: PettingZooEnv(toy_envs.InTurns(config)), 200),
    ],
)
def test_pictures_are_found_through_wrappers_and_made_rgb(env, grey):
    frames = visualizer.load(env=env).rollout().episodes[0].frames
    assert frames.shape[1:] == (4, 4, 3)
    np.testing.assert_allclose(frames, grey, atol=1)


def test_rllibs_joined_envs_give_their_joined_picture():
    run = visualizer.load(env=make_multi_agent("CartPole-v1"), env_config={"num_agents": 2})
    assert run.rollout(horizon=2).episodes[0].frames.shape == (3, 800, 600, 3)


def test_a_render_that_cannot_work_costs_only_the_picture():
    class Blind(toy_envs.Counter):
        def render(self):
            raise ImportError("no pyglet")

    with pytest.warns(UserWarning, match="ImportError: no pyglet"):
        result = visualizer.load(env=Blind).rollout()
    assert result.episodes[0].steps == 5


def test_taking_pictures_changes_no_luck_and_the_callers_generators_are_kept():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    run, before = visualizer.load(env=toy_envs.Gambler), states()
    assert run.rollout(2, save_dir="a").returns.equals(run.rollout(2, save_video=True).returns)
    assert states() == before


def test_limits_on_steps_and_length(command):
    def lengths(*limits):
        command(*toy("Counter", spread=3), *limits, "--save-dir", "out", "--overwrite")
        return pd.read_csv("out/social_metrics.csv")["steps"].tolist()

    assert lengths("--episodes", 4) == [5, 6, 7, 5]
    assert lengths("--episodes", 4, "--horizon", 6) == [5, 6, 6, 5]
    assert lengths("--steps", 20) == [5, 6, 7, 2]
    assert lengths("--steps", 20, "--episodes", 2) == [5, 6]
    assert lengths("--steps", 0, "--episodes", 2) == [5, 6]


def test_an_episode_that_never_ends_is_stopped(command, monkeypatch):
    monkeypatch.setattr("visualizer.rollout.MAX_STEPS", 50)
    command.refuses(*toy("Counter", length=-1), saying=["has not ended after", "--horizon"])
    command(*toy("Counter", length=-1), "--horizon", 60, "--save-dir", "out")
    assert pd.read_csv("out/returns.csv")["steps"].tolist() == [60] * 3


def test_too_many_agents_are_refused(command):
    command.refuses(*toy("Counter", agents=list(range(10_001))), saying="10,000")
