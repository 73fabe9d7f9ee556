"""Trained agents in the user's own loop."""

import json
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
import tree
from gymnasium.spaces import Box
from scipy.special import softmax
from support import FIXTURES, ONLY_3_11, SHARED, case_names, plain_env

import visualizer
from dilemmas.pettingzoo import DilemmaParallelEnv


def own_loop(env, actor_for, seed=0, horizon=None):
    """Yield step, agent and decision, as a user would play a multi-agent env."""
    actors, owed = {}, defaultdict(float)
    step, time = env.reset(seed), 0
    while not step.over and time != horizon:
        actions = {}
        for agent, observation in step.observations.items():
            if not step.left.get(agent):
                actors[agent] = actors.get(agent) or actor_for(agent)
                decision = actors[agent].act(observation, owed.pop(agent, 0.0))
                actions[agent] = decision.action
                yield time, agent, decision
        step, time = env.step(actions), time + 1
        for agent, reward in step.rewards.items():
            owed[agent] += reward


@pytest.mark.parametrize("name", case_names("checkpoints"))
def test_actors_without_an_env_take_rllibs_actions(shared, name):
    case = shared / "checkpoints" / name
    expected = json.loads((case / "expected.json").read_text())
    given = list(zip(expected["args"][::2], expected["args"][1::2], strict=True))
    keywords = {
        "checkpoint": dict(given).get("--checkpoint", "last"),
        "imports": str(case / "case_env.py"),
        "policy_map": dict(rule.split("=") for flag, rule in given if flag == "--policy-map"),
    }
    run = visualizer.load(case / "result", env=False, **keywords)
    env = plain_env(visualizer.load(case / "result", **keywords))
    horizon = expected["steps"][-1]["step"] + 1
    played = own_loop(env, lambda agent: run.actor(agent, deterministic=True), horizon=horizon)
    decisions = {(time, str(agent)): decision for time, agent, decision in played}
    assert len(decisions) == len(expected["steps"])
    for each in expected["steps"]:
        decision = decisions[each["step"], str(each["agent"])]
        assert decision.policy == each["policy"]
        np.testing.assert_allclose(decision.action, each["action"], atol=1e-3)
        logits = each.get("logits_frozen_filter", each["logits"])
        if "dqn" in name:
            assert decision.value == pytest.approx(max(logits), abs=1e-3)
        elif isinstance(each["action"], int):
            np.testing.assert_allclose(decision.probabilities, softmax(logits), atol=1e-3)


@pytest.mark.parametrize("name", ["ray_2.2.0_torch_nested", "ray_1.13.0_tf_turns"])
def test_nested_spaces_turns_and_filters(name):
    import mixer_env  # noqa: F401

    path = FIXTURES / "runs" / name
    run = visualizer.load(path, env=False)
    played = own_loop(plain_env(visualizer.load(path)), lambda a: run.actor(a, deterministic=True))
    expected = json.loads((path / "actions.json").read_text())
    for (*place, decision), (*wanted, action) in zip(played, expected, strict=True):
        assert place == wanted
        ours = np.hstack(tree.flatten(decision.action))
        np.testing.assert_allclose(ours, tree.flatten(action), atol=1e-3)


def play_demo(actors, seed):
    env = DilemmaParallelEnv()
    observations, rewards = env.reset(seed=seed)[0], dict.fromkeys(actors, 0.0)
    for _ in range(30):
        decisions = {a: each.act(observations[a], rewards[a]) for a, each in actors.items()}
        observations, rewards, *_ = env.step({a: each.action for a, each in decisions.items()})
        yield from decisions.values()


def test_actors_sample_as_a_rollout_does_and_reset_starts_the_next_episode():
    run = visualizer.load("demo", env=False)
    actors = {agent: run.actor(agent, seed=3) for agent in run.agents}
    for episode in visualizer.load("demo").rollout(2, seed=3, horizon=30).episodes:
        for actor in actors.values():
            actor.reset()
        decisions, table = list(play_demo(actors, episode.seed)), episode.table
        assert [each.action for each in decisions] == table["action"].tolist()
        np.testing.assert_allclose([each.value for each in decisions], table["value"], atol=1e-3)


@pytest.mark.slow
@ONLY_3_11
def test_an_actor_needs_neither_the_envs_module_nor_a_ray_instance(shared):
    script = (
        "import sys, numpy, ray, visualizer; run = visualizer.load(sys.argv[1], env=False);"
        "decision = run.actor('ann').act(numpy.zeros(5, 'f'));"
        "print(run.agents, decision.probabilities.shape, ray.is_initialized())"
    )
    result = SHARED / "checkpoints/ppo_turn_based/result"
    printed = subprocess.check_output([sys.executable, "-c", script, result], text=True)
    assert printed == "['ann', 'bob', 'cy'] (4,) False\n"


def test_spaces_that_the_run_does_not_store_are_asked_for():
    import mixer_env

    path = FIXTURES / "runs/ray_0.8.7_tf_clipped"
    run, env = visualizer.load(path, env=False), plain_env(visualizer.load(path))
    with pytest.raises(visualizer.UserError, match="pass observation_space to actor"):
        run.actor("agent_0")
    spaces = {"observation_space": Box(-2, 2, (5,)), "action_space": mixer_env.SPACES["box"]()}
    played = own_loop(env, lambda agent: run.actor(agent, deterministic=True, **spaces))
    expected = [action for *_, action in json.loads((path / "actions.json").read_text())]
    np.testing.assert_allclose([each.action for *_, each in played], expected, atol=1e-3)


@pytest.mark.parametrize("env", [None, False])
def test_mistakes_are_refused_with_the_fix(env):
    run = visualizer.load("demo", env=env)
    for agent in (None, "agent_0"):
        with pytest.raises(visualizer.UserError, match="agent-0, agent-1"):
            run.actor(agent)
    with pytest.raises(visualizer.UserError, match=r"shape \(3,\)"):
        run.actor("agent-0").act(np.zeros(3))


def test_a_run_without_an_env_cannot_roll_out():
    with pytest.raises(visualizer.UserError, match="loaded with env=False"):
        visualizer.load("demo", env=False).rollout()
