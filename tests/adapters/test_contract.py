"""Every kind of env, through the one loop and through the host."""

import random
from functools import partial
from itertools import islice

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
from visualizer.options.playing import PlayOptions
from visualizer.policies.random_play import RandomPlay
from visualizer.portable.envs.making import make_for_rllib
from visualizer.portable.randomness import IsolatedRandomState, restoring_random_state
from visualizer.portable.sampler import wire
from visualizer.portable.sampler.served_env import ServedEnv, describe
from visualizer.rllib.hosted.env import HostedEnvFactory
from visualizer.rollout import run_episodes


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


class Noisy(toy_envs.Gambler):
    """One normal number a step leaves NumPy with a spare one between two requests."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {**rewards, "a": np.random.normal()}, *rest


BOTH = {name: env for name, (env, *_) in ENVS.items() if name != "a game"} | {
    "normal numbers": Noisy,
    "a factory that takes keywords": lambda **config: toy_envs.Together(config),
    "a picture": toy_envs.Painted,
}


class ServedAlone:
    """Answers for an env as a host does, with no policies, and through the same encoding."""

    def __init__(self, make, is_multi_agent):
        self._make = make
        with IsolatedRandomState(0):
            self.description = {"env": wire.carried(describe(make()))}
        # RLlib asks for its own base class, which the toys do without.
        self.description["env"]["is_multi_agent"] = is_multi_agent

    @restoring_random_state
    def ask(self, kind, seed=None, actions=None, **_):
        if kind == "picture":
            return wire.carried({"picture": self._env.picture()})
        if kind == "reset":
            self._env = ServedEnv(self._make, seed)
            answer = self._env.reset(seed)
        else:
            self._env.step(wire.carried(actions))
            answer = self._env.result
        return wire.carried({"result": answer, "actions": {}, "policies": {}})


def seen_and_paid(step):
    present = {agent: each for agent, each in step.agents.items() if each.present[0]}
    return {a: (each.observation[0], each.reward[0], each.acts[0]) for a, each in present.items()}


@pytest.mark.parametrize("env", BOTH.values(), ids=BOTH)
def test_the_host_plays_each_env_as_our_loop_does(env):
    ours = visualizer.load(env=env)._loaded.env
    make = partial(make_for_rllib, ours.creator, dict(ours.config))
    served = ServedAlone(make, not ours.open().is_single_agent)
    theirs = HostedEnvFactory("", {}, served, is_new_stack=True, members=False).open()
    batch = ours.open()
    for seed in (3, 4):
        played = run_episodes(batch, RandomPlay().policy(batch, PlayOptions()), [seed], None)
        for each in islice(played, 12):
            actions = {agent: decision.action for agent, decision in each.decisions.items()}
            step = theirs.reset([seed]) if each.is_reset else theirs.step(actions)
            assert step.done == each.after.done
            np.testing.assert_equal(seen_and_paid(step), seen_and_paid(each.after))
            np.testing.assert_array_equal(theirs.frame(0), each.frame(0))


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
