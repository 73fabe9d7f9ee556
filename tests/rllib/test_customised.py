"""Runs whose owners customised their env or RLlib, as our own loader plays them."""

import json
import re
from pathlib import Path

import customised
import differential
import gymnasium
import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from support import GREEDY, assert_same_actions, case_names

import visualizer

ON_BOTH_STACKS = (*customised.HABITS, "horizon", "wraps", "late", "signed")
CASES = [
    *((kind, is_new) for kind in ON_BOTH_STACKS for is_new in (False, True)),
    *((kind, True) for kind in (*customised.CONFIGS, *customised.MODULES)),
    ("listed", False),
]


def load_case(shared, name):
    case = shared / "customised" / name
    return visualizer.load(case / "result", imports=case / "case_env.py")


@pytest.mark.parametrize("name", case_names("customised"))
def test_reference_run(shared, command, name):
    case = shared / "customised" / name
    expected = json.loads((case / "expected.json").read_text())
    arguments = [case / "result", "--import", case / "case_env.py", *GREEDY]
    if "may_warn_naming" in expected:
        lost = "League, changed the policy mapping|EnvTaskCallback, changed the env"
        assert re.search(f"on_train_result callback, in ({lost})", command(*arguments, status=2))
        is_league = "league" in name
        seats = ["--policy-map", "*0=p1", "--policy-map", "*1=p0"]
        arguments += seats if is_league else ["--env-config", '{"horizon": 24}']
    printed = command(*arguments)
    assert "Warning" not in printed
    assert_same_actions("out", [[s["step"], s["agent"], s["action"]] for s in expected["steps"]])


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "is_new"), CASES)
def test_each_kind_plays_as_in_rllib(ray_instance, monkeypatch, kind, is_new):
    # With two policies for three agents, RLlib's order differs from the env's.
    wanted = {"is_new": is_new, "kinds": [kind], "mapping": "two", "agent_count": 3}
    turns = {"turns": kind == "late", "algorithm": "PPO"}
    _, place, expected = differential.write_run(0, ".", [kind], **wanted, **turns)
    differential.compare(place, expected)
    found = visualizer.load(place).verify(episodes=2)
    assert (found.passed, found.env_left_out) == (True, ""), found
    if kind == "wraps":
        monkeypatch.setattr("visualizer.rllib.envs.find.env_hooks", lambda *_: ())
        assert visualizer.load(place).verify(episodes=1).env_difference


def test_episodes_follow_each_other_as_in_rllib(shared):
    expected = json.loads((shared / "customised/constructor_seed/expected.json").read_text())
    run = load_case(shared, "constructor_seed")
    with pytest.warns(UserWarning, match=r"because Game\.rng is not the same"):
        returns = run.rollout(8, deterministic=True).returns.groupby("episode")["return"].sum()
    assert returns.tolist() == expected["rllib_episode_returns"]


def test_a_module_that_mixes_rows_plays_as_with_one_episode_at_a_time(shared):
    run = load_case(shared, "batch_is_team")
    together, apart = (run.rollout(7, batch_size=size).returns for size in (7, 1))
    assert together.equals(apart)
    assert together["return"].nunique() > 2


def test_the_watch_finds_such_a_module_too(shared, monkeypatch):
    apart = load_case(shared, "batch_is_team").rollout(7).returns
    monkeypatch.setattr("visualizer.loading.probes.mixes_episodes", lambda *_: False)
    with pytest.warns(UserWarning, match="another way when it is played alone"):
        assert load_case(shared, "batch_is_team").rollout(7).returns.equals(apart)


def test_a_module_that_keeps_rows_apart_still_plays_in_batches(shared):
    run = load_case(shared, "causal_mask_buffer")
    assert run.rollout(4).info["settings"]["batch_size"] == 4


def test_a_filter_that_has_counted_nothing_is_named(ray_instance):
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    algorithm = config.env_runners(observation_filter="MeanStdFilter").build_algo()
    visualizer.load(algorithm)  # It is right to be empty before training.
    algorithm._iteration = 3
    with pytest.raises(visualizer.UserError, match="filter has counted nothing"):
        visualizer.load(algorithm)
    algorithm.stop()


def pong(config):
    """Without sticky actions or a random start, every game is the same."""
    return gymnasium.make("ale_py:ALE/Pong-v5", repeat_action_probability=0)


@pytest.mark.slow
@pytest.mark.parametrize("preference", ["deepmind", "rllib"])
def test_atari_plays_as_in_rllib(ray_instance, monkeypatch, preference):
    from ray.rllib.env.wrappers import atari_wrappers
    from ray.tune.registry import register_env

    monkeypatch.setattr(atari_wrappers.NoopResetEnv, "reset", gymnasium.Wrapper.reset)
    register_env("pong", pong)
    config = PPOConfig().environment("pong", disable_env_checking=True)
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    config.env_runners(num_env_runners=0, explore=False, preprocessor_pref=preference)
    filters = [[4, [8, 8], 7], [6, [6, 6], 1]]
    config.training(model={"dim": 42, "conv_filters": filters}, train_batch_size=128)
    algorithm = config.env_runners(rollout_fragment_length=128).build_algo()
    algorithm.save(str(Path("run").absolute()))
    expected = algorithm.env_runner.sample()["default_policy"]
    algorithm.stop()
    table = visualizer.load("run").rollout(horizon=128, record=True).episodes[0].table[:128]
    assert table["action"].tolist() == expected["actions"].tolist()
    np.testing.assert_allclose(table["value"], expected["vf_preds"], rtol=1e-4, atol=1e-7)
    assert len(set(expected["vf_preds"])) > 20
