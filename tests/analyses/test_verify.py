"""`verify` passes what is right, and fails when a fault is planted."""

from pathlib import Path

import mixer_env  # noqa: F401
import numpy as np
import pytest
from scipy.stats import kstest
from support import FIXTURES, MIXER, case_arguments

import visualizer
from visualizer.adapters.factory import UserEnvFactory
from visualizer.policies import fitted
from visualizer.policies.history import AgentHistory
from visualizer.policies.mapping import PolicyMapping
from visualizer.rllib.comparison.policies import _chance_if_uniform
from visualizer.rllib.filters import FrozenFilter
from visualizer.rllib.new_stack.model import RLModuleModel

SHORT = ["--episodes", 2, "--horizon", 20]


def test_the_demo_passes_and_starts_no_ray(command):
    import ray

    printed = command("verify", "demo", *SHORT)
    assert "200 of 200 actions agree with RLlib" in printed
    assert "The envs agree" in printed
    assert not ray.is_initialized()


@pytest.mark.parametrize(
    "name",
    [
        "dqn_single_agent",
        "old_stack_lstm_prev",
        "ppo_box_actions",
        "ppo_cnn_frame_stack",
        "ppo_custom_module_mask",
        "ppo_dict_obs_filter",
        "ppo_pettingzoo_parallel",
        "ppo_turn_based",
    ],
)
def test_reference_runs_pass(shared, command, name):
    assert "The envs agree" in command("verify", *case_arguments(name), "--episodes", 2)


def test_a_lost_filter_fails_at_the_first_step(command, monkeypatch):
    monkeypatch.setattr(FrozenFilter, "__call__", lambda self, batch: batch)
    printed = command("verify", "demo", *SHORT, status=1)
    assert "The first that does not: episode 0, step 0, agent agent-0" in printed
    assert "probabilities" in printed


def test_lost_lstm_state_fails_at_the_second_step(monkeypatch):
    state = AgentHistory.state.fget
    monkeypatch.setattr(AgentHistory, "state", property(lambda h: [0 * part for part in state(h)]))
    found = visualizer.load("demo").verify(episodes=1, horizon=10)
    assert (found.passed, found.actions, found.first_disagreement.step) == (False, 50, 1)
    assert 5 <= found.agreeing < 50


def test_wrong_probabilities_fail_although_the_best_actions_agree(monkeypatch):
    interpret = RLModuleModel.interpret

    def sharper(*arguments):
        output = interpret(*arguments)
        return output._replace(logits=2 * output.logits)

    monkeypatch.setattr(RLModuleModel, "interpret", sharper)
    first = visualizer.load("demo").verify(episodes=1, horizon=3).first_disagreement
    assert first.ours.action == first.rllibs.action
    assert np.max(first.ours.probabilities) > np.max(first.rllibs.probabilities)


def test_a_wrong_mapping_fails_on_the_old_stack(shared, command, monkeypatch):
    monkeypatch.setattr(PolicyMapping, "resolve", lambda *_: "odd")
    printed = command("verify", *case_arguments("old_stack_lstm_prev"), *SHORT, status=1)
    assert ["policy", "odd", "even"] in [line.split() for line in printed.splitlines()]


@pytest.mark.parametrize(
    "name", ["ray_1.13.0_tf_sac", "ray_2.10.0_torch_post", "ray_2.40.0_torch_sac"]
)
def test_a_run_that_rllib_cannot_restore_never_passes(command, name):
    command.refuses("verify", FIXTURES / "runs" / name, *MIXER, saying="cannot restore")


def test_the_bytecode_of_another_python_is_never_given_to_rllib(shared, command, monkeypatch):
    monkeypatch.setattr("visualizer.rllib.checkpoints.unpickle.is_native", lambda *_: False)
    command.refuses("verify", *case_arguments("dqn_single_agent"), saying="this version of Python")


def with_fresh_copies(factory, *_, usual=UserEnvFactory.open, **__):
    return usual(factory)


FAULTS = {
    "action_dict_order": ("rllib.envs.action_order.by_policy", lambda agents, *_, **__: agents),
    "config_builds_connector": ("rllib.new_stack.connectors.Connectors.is_rearranged", False),
    "constructor_seed": ("adapters.factory.UserEnvFactory.open", with_fresh_copies),
    "mapping_reads_time": ("policies.episode_view.EpisodeView.env_t", 0),
    "reset_needs_options": ("portable.envs.layers.reset_keywords", lambda _, seed: {"seed": seed}),
    "stale_horizon": ("loading.fast_path.has_horizons", lambda _: True),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_customised_run_passes_until_its_fault_is_put_back(shared, command, monkeypatch, name):
    case = shared / "customised" / name
    arguments = ["verify", case / "result", "--import", case / "case_env.py"]
    assert "The envs agree" in command(*arguments)
    monkeypatch.setattr(f"visualizer.{FAULTS[name][0]}", FAULTS[name][1])
    command(*arguments, status=1)


def test_the_members_of_a_group_are_compared(ray_instance, command, monkeypatch):
    from ray.rllib.algorithms.ppo import PPOConfig

    agents = [[agent, "vector", "discrete"] for agent in "ab"]
    config = PPOConfig().environment("grouped", env_config={"agents": agents}).debugging(seed=0)
    config.environment(disable_env_checking=True)
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    algorithm = config.env_runners(num_env_runners=0).build_algo()
    algorithm.save(str(Path("run").absolute()))
    algorithm.stop()
    assert "The envs agree" in command("verify", "run", "--members")
    part = fitted._part
    monkeypatch.setattr(fitted, "_part", lambda joint, index, *rest: part(joint, 1 - index, *rest))
    assert "agent a" in command("verify", "run", "--members", status=1)


def test_an_env_that_draws_one_normal_number_a_step_passes(shared, command):
    result, _, script, *_ = case_arguments("ppo_mlp_per_agent")
    noisy = script.read_text().replace("- effort\n", "- effort + np.random.normal()\n")
    assert noisy != script.read_text()
    Path("noisy.py").write_text(noisy)
    assert "The envs agree" in command("verify", result, "--import", "noisy.py", *SHORT)


@pytest.mark.parametrize(("count", "power"), [(12, 6), (60, 0.4), (400, 1.5)])
def test_the_chance_of_uneven_ranks_is_scipys(count, power):
    ranks = np.random.default_rng(0).random(count) ** power
    expected = kstest(ranks, "uniform").pvalue
    assert expected < 0.01
    assert _chance_if_uniform(ranks.tolist()) == pytest.approx(expected, rel=0.01)
