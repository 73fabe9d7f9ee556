"""Runs on the current API stack that the installed RLlib writes during the test."""

import json
import pickle
import shutil
from pathlib import Path

import mixer_env
import numpy as np
import pytest
import ray
import user_parts
from old_stack import scramble
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import (
    FlattenObservations,
    MeanStdFilter,
    PrevActionsPrevRewards,
)
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.random_rlm import RandomRLModule
from support import GREEDY, assert_same_actions, decode, rows, run_file

import visualizer

PLAIN = [["vector", "discrete"]] * 2
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]


def configure(kinds=PLAIN, base=PPOConfig, inbound=None, model=None, turns=False, specs=None):
    """Agents have integer ids, and a policy each."""
    agents = [[number, *kind] for number, kind in enumerate(kinds)]
    config = (
        base()
        .environment("mixer", env_config={"agents": agents, "turns": turns})
        .multi_agent(
            policies={f"p{n}" for n, *_ in agents},
            policy_mapping_fn=lambda agent, *_, **__: f"p{agent}",
        )
        .env_runners(
            num_env_runners=0,
            env_to_module_connector=inbound and (lambda env, spaces, device: inbound()),
        )
        .learners(num_learners=0)
        .rl_module(
            model_config={
                "fcnet_hiddens": [7],
                "lstm_cell_size": 5,
                "max_seq_len": 4,
                **(model or {}),
            }
        )
    )
    if base in (DQNConfig, SACConfig):
        config.training(replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer"})
    if specs:
        config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs)).multi_agent(
            policies_to_train=["p0"]
        )
    return config


def write_run(config):
    """Save a run, and return the [step, agent, action] that RLlib plays with it."""
    algorithm, generator = config.build_algo(), np.random.RandomState(0)
    runner, learned = algorithm.env_runner, algorithm.learner_group._learner.module
    for name in sorted(learned.keys()):
        state = scramble(learned[name].get_state(), generator)
        learned[name].set_state(state)
        runner.module[name].set_state(state)
    runner.sample(num_episodes=3)
    for piece in runner._env_to_module.connectors:
        piece._update_stats, piece.offset = False, 0.7
    algorithm.save_to_path(Path("run").absolute())
    runner.sample(num_episodes=1, explore=False)
    algorithm.stop()
    return mixer_env.PLAYED[-1]


def test_a_policy_takes_its_filter_to_another_agents_seat():
    write_run(CASES["a filter"]())

    def means(**keywords):
        source = visualizer.load("run", **keywords)._loaded.lineup.source_for(1)
        ((_, pipelines),) = getattr(source, "inner", source)._built
        filters = pipelines.env_to_module.connectors[-1]._filters
        return [filters[agent].running_stats.mean.tolist() for agent in (0, 1)]

    first, second = means()
    assert first != second
    assert means(policy_map={"1": "::p0"}) == [first, first]


@pytest.mark.parametrize("case", ["a connector with state", "an action connector"])
def test_a_seated_copy_runs_its_own_connectors(command, case):
    expected = write_run(CASES[case]())
    command("run", "--policy-map", "0=./run", *GREEDY)
    assert_same_actions("out", expected)
    assert run_file("out")["mapping"] == {"0": "./run::p0", "1": "p1"}


def flat():
    return [FlattenObservations(multi_agent=True)]


def with_history():
    return [PrevActionsPrevRewards(multi_agent=True, n_prev_actions=3, n_prev_rewards=2), *flat()]


RULE = {"p0": RLModuleSpec(), "p1": RLModuleSpec(module_class=user_parts.Threshold)}
CASES = {
    "nested spaces": lambda: configure(
        [["dict", "tuple"], ["tuple", "dict"], ["multi", "multi"]], inbound=flat
    ),
    "nested actions with an LSTM": lambda: configure(
        [["vector", "dict"], ["vector", "multi"]], model={"use_lstm": True}
    ),
    "a longer history": lambda: configure(inbound=with_history),
    "turns with a history": lambda: configure(
        inbound=with_history, model={"use_lstm": True}, turns=True
    ),
    "a filter": lambda: configure(
        [["dict", "box"]] * 2, inbound=lambda: [*flat(), MeanStdFilter(multi_agent=True)]
    ),
    "clipped actions": lambda: configure([["vector", "box"]]).environment(
        normalize_actions=False, clip_actions=True
    ),
    "a free log std": lambda: configure([["vector", "box"]], model={"free_log_std": True}),
    "APPO": lambda: configure(base=APPOConfig),
    "IMPALA": lambda: configure(base=IMPALAConfig, model={"use_lstm": True}),
    "DQN": lambda: configure(base=DQNConfig).training(num_atoms=5),
    "SAC": lambda: configure([["vector", "box"], ["vector", "discrete"]], base=SACConfig),
    "a rule-based module": lambda: configure(specs=RULE),
    "a connector with state": lambda: configure(inbound=user_parts.Shift, specs=RULE),
    "an action connector": lambda: configure().env_runners(
        module_to_env_connector=lambda env, spaces: user_parts.Mirror()
    ),
    "a custom distribution": lambda: configure(
        specs={n: RLModuleSpec(user_parts.ContraryModule) for n in RULE}
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_replay_takes_rllibs_actions(command, name):
    expected = write_run(CASES[name]())
    command("run", *GREEDY)
    assert_same_actions("out", expected)
    run = visualizer.load("run")
    together, alone = run.rollout(3).returns.query("episode == 2"), run.rollout(seed=2).returns
    assert together["return"].tolist() == alone["return"].tolist()


def test_a_users_multi_module(command):
    spaces = {
        "observation_space": mixer_env.SPACES["vector"](),
        "action_space": mixer_env.SPACES["discrete"](),
    }
    classes = {"p0": user_parts.Head, "p1": user_parts.Head, "encoder": user_parts.Encoder}
    specs = {name: RLModuleSpec(module_class, **spaces) for name, module_class in classes.items()}
    team = MultiRLModuleSpec(multi_rl_module_class=user_parts.SharedEncoder, rl_module_specs=specs)
    expected = write_run(configure().rl_module(rl_module_spec=team))
    command("run", *GREEDY, "--record")
    assert_same_actions("out", expected)


def test_a_module_that_draws_for_itself_follows_the_seed():
    write_run(configure(specs={"p0": RLModuleSpec(), "p1": RLModuleSpec(RandomRLModule)}))
    run = visualizer.load("run")
    first, second = (
        each.table.query("agent == '1'")["action"].tolist() for each in run.rollout(2).episodes
    )
    assert (
        first
        != second
        == run.rollout(seed=1).episodes[0].table.query("agent == '1'")["action"].tolist()
    )


def test_a_rule_that_remembers_is_not_shared_among_episodes(command):
    for inbound in (None, user_parts.Shift):  # batched, and through the connectors
        rule = {"p0": RLModuleSpec(), "p1": RLModuleSpec(user_parts.Cycle)}
        write_run(configure(specs=rule, inbound=inbound))
        for episode in visualizer.load("run").rollout(3).episodes:
            assert episode.table.query("agent == '1'")["action"].tolist() == [1, 2, 3, 0] * 3


def test_a_module_explores_as_late_in_training_as_it_was_saved():
    write_run(configure(specs={"p0": RLModuleSpec(), "p1": RLModuleSpec(user_parts.Scheduled)}))
    Path("run/env_runner/state.pkl").write_bytes(
        pickle.dumps({"num_env_steps_sampled_lifetime": 25})
    )
    table = visualizer.load("run").rollout().episodes[0].table
    assert set(table.query("agent == '1'")["action"]) == {2}


def test_a_connector_that_remembers_plays_one_episode_at_a_time(command):
    for connector, batch_size in ((user_parts.Smooth, 1), (user_parts.Delay, 3)):
        expected = write_run(configure(inbound=connector))
        command("run", *GREEDY, "--episodes", 3, "--overwrite")
        assert_same_actions("out", expected, episode=2)
        assert run_file("out")["settings"]["batch_size"] == batch_size


def test_connectors_see_what_a_stand_in_did():
    config = configure([["vector", "box"], ["vector", "discrete"]], inbound=user_parts.Spy)
    write_run(config)
    run = visualizer.load("run")
    for absent, idle, seen in (("0", [-2, 0.5], [-0.5, 1]), ("1", 3, 3)):
        user_parts.SEEN_ACTIONS.clear()
        run.rollout(without=absent, idle_action=idle)
        np.testing.assert_allclose(user_parts.SEEN_ACTIONS[int(absent)], [seen] * 11)


@pytest.mark.parametrize("as_class", [True, False])
def test_a_callback_sets_up_the_env(command, as_class):
    def shorten(*_, env, **keywords):
        env.envs[0].unwrapped.length = 7

    callbacks = type("Shorten", (RLlibCallback,), {"on_environment_created": shorten})
    given = {"callbacks_class": callbacks} if as_class else {"on_environment_created": shorten}
    expected = write_run(configure().callbacks(**given))
    command("run", *GREEDY)
    assert_same_actions("out", expected)
    assert expected[-1][0] == 6


def test_verify_follows_a_random_mapping_and_leaves_out_random_policies():
    specs = {"p0": RLModuleSpec(), "p1": RLModuleSpec(RandomRLModule)}
    config = configure(specs=specs).multi_agent(
        policy_mapping_fn=lambda agent, episode, **_: f"p{(agent + hash(episode.id_)) % 2}"
    )
    write_run(config)
    found = visualizer.load("run").verify(episodes=6)
    assert (found.passed, found.actions, found.random_policies) == (True, 6 * 12, ["p1"])


def test_connector_state_at_the_top_level(command):
    expected = write_run(CASES["a filter"]())
    for folder in Path("run/env_runner").glob("*_connector"):
        shutil.move(folder, "run")
    shutil.rmtree("run/env_runner")
    command("run", *GREEDY)
    assert_same_actions("out", expected)
    shutil.rmtree("run/env_to_module_connector/MeanStdFilter")
    command.refuses("run", saying="MeanStdFilter/state.pkl")


def test_modules_on_their_own(command):
    config = configure([["vector", "box"]])
    expected = write_run(config)
    shutil.move("run/learner_group/learner/rl_module/p0", "alone")
    command.refuses("alone", saying="--env")
    play = ["alone", "--env", "mixer", "--env-config", json.dumps(config.env_config), *GREEDY]
    command.refuses(*play, saying="without their connectors")
    assert "without their connectors" in command(*play, "--play-anyway")
    assert_same_actions("out", expected)


def test_a_live_algorithm_there_and_back():
    expected = write_run(CASES["a filter"]())
    algorithm = visualizer.load("run").algorithm()
    assert algorithm.env_runner_group.num_remote_workers() == 0
    visualizer.load(algorithm).rollout(deterministic=True, log_actions=True, save_dir="out")
    algorithm.stop()
    assert_same_actions("out", expected)


def test_the_demo_as_an_algorithm():
    algorithm = visualizer.load("demo", env_config={"horizon": 60}).algorithm()
    episodes = algorithm.env_runner.sample(num_episodes=2)
    algorithm.stop()
    assert min(episode.get_return() for episode in episodes) > 60


def test_a_third_party_env_gives_rllibs_own_returns(command):
    from mpe2 import simple_spread_v4
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

    ray.tune.register_env(
        "spread", lambda config: ParallelPettingZooEnv(simple_spread_v4.parallel_env(**config))
    )
    algorithm = (
        PPOConfig()
        .environment("spread", env_config={"max_cycles": 25})
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=1000, minibatch_size=500, num_epochs=4, lr=1e-3)
        .evaluation(
            evaluation_interval=99,
            evaluation_duration=40,
            evaluation_config={"explore": False, "metrics_num_episodes_for_smoothing": 40},
        )
        .debugging(seed=1)
        .build_algo()
    )
    algorithm.train()
    algorithm.save_to_path(Path("run").absolute())
    theirs = algorithm.evaluate()["env_runners"]["episode_return_mean"]
    runner = algorithm.env_runner
    runner._seed, runner._needs_initial_reset = 5, True
    same_start = runner.sample(num_episodes=1, explore=False)[0].get_return()
    algorithm.stop()
    command("run", "--episodes", 40, "--save-video", "--video-every", 40, *GREEDY)
    ours = np.array([float(row["collective_return"]) for row in rows("out/social_metrics.csv")])
    assert abs(ours.mean() - theirs) < 3.5 * ours.std() * (2 / 40) ** 0.5
    assert ours[5] == pytest.approx(same_start, abs=1e-3)
    frames = decode("out/episode_000.mp4")
    assert frames.shape[:2] == (26, 700)
    assert (frames[0, :, :700] != frames[-1, :, :700]).any()
