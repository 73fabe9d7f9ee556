"""Envs with scenarios, envs that allow one copy or no seed, and several agents behind one API."""

import pytest
import toy_envs
from support import rows, toy

import visualizer


def test_reset_options_choose_the_scenario_in_every_command(command):
    scenario = [*toy("Factory"), "--episodes", 2, "--reset-options"]
    command.refuses(*scenario, '{"price": 3, "prize": 1}', saying="does not read 'prize'")
    scenario.append('{"price": 3}')
    command(*scenario, "--save-dir", "out")
    assert {row["info_cost.holding"] for row in rows("out/returns.csv")} == {"15.0"}
    command("shapley", *scenario, "--metric", "info:cost.holding:max", "--save-dir", "values")
    assert {row["value"] for row in rows("values/coalitions.csv")} == {"3.0"}


@pytest.mark.parametrize("env", [toy("Older"), ["--random", "--env", "harvest"]])
def test_options_that_the_env_cannot_take_are_refused(command, env):
    command.refuses(*env, "--reset-options", '{"level": 2}', saying="takes no options")


def refusing_a_second_copy():
    class Engine(toy_envs.Counter):
        is_running = False

        def __init__(self, config):
            assert not Engine.is_running
            Engine.is_running = True
            super().__init__(config)

        def close(self):
            Engine.is_running = False

    return Engine


def sharing_one_clock():
    class Engine(toy_envs.Counter):
        clock = [0]  # noqa: RUF012
        time = property(lambda self: self.clock[0], lambda self, t: self.clock.__setitem__(0, t))

    return Engine


@pytest.mark.parametrize("simulator", [refusing_a_second_copy, sharing_one_clock])
def test_a_simulator_that_allows_one_copy_plays_without_a_flag(simulator):
    with pytest.warns(UserWarning, match="one after another"):
        alone = visualizer.load(env=simulator()).rollout(4, horizon=20)
    assert alone.returns.equals(visualizer.load(env=toy_envs.Counter).rollout(4).returns)


def test_a_simulator_that_starts_only_once_is_used_for_all_episodes():
    engine = refusing_a_second_copy()
    del engine.close
    assert len(visualizer.load(env=engine).rollout(3).metrics) == 3


@pytest.mark.filterwarnings("ignore:Episodes were played")
@pytest.mark.parametrize(("env", "size"), [(toy_envs.Unseeded, 1), (toy_envs.Gambler, 4)])
def test_an_env_with_chance_is_played_in_batches_if_its_seed_sets_that(env, size):
    assert visualizer.load(env=env).rollout(4).info["settings"]["batch_size"] == size


@pytest.mark.parametrize("rejection", [ValueError("seed must be positive"), NotImplementedError()])
def test_an_env_that_rejects_seeds_plays_unseeded(rejection):
    class Stubborn(toy_envs.Counter):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                raise rejection
            return super().reset(seed=0)

    with pytest.warns(UserWarning, match="plays unseeded"):
        assert len(visualizer.load(env=Stubborn).rollout(2).metrics) == 2


def test_a_fault_with_one_seed_is_not_taken_for_a_rejection():
    class Unlucky(toy_envs.Counter):
        def reset(self, *, seed=None, options=None):
            if seed == 1:
                raise IndexError("no free cell")
            return super().reset(seed=seed or 0)

    with pytest.raises(visualizer.EnvError, match="seed 1, reset"):
        visualizer.load(env=Unlucky).rollout(3)


def test_tuples_and_a_list_of_rewards_are_several_agents():
    run = visualizer.load(lambda observation: int(observation[1]) + 1, env=toy_envs.Foragers)
    returns = run.rollout().returns
    assert returns[["agent", "return"]].values.tolist() == [["agent-0", 4], ["agent-1", 16]]
    assert returns["info_common.food"].tolist() == [4, 4]
    assert run.shapley(2, idle_action=0).values["value"].tolist() == [4, 16]


def test_tuples_and_a_single_reward_are_one_agent():
    assert visualizer.load(env=toy_envs.Foragers, env_config={"pays_each": False}).agents == [
        "agent-0"
    ]


def test_a_suites_idle_action_and_positions_come_from_the_table():
    from mpe2 import simple_spread_v4

    run = visualizer.load(env=simple_spread_v4.parallel_env)
    episode = run.rollout(horizon=10, without="agent_1", frames=False).episodes[0]
    moved = episode.positions.groupby("agent")["x"].nunique() > 1
    assert moved.to_dict() == {"agent_0": True, "agent_1": False, "agent_2": True}
