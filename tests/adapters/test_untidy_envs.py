"""Envs that would otherwise be played wrongly without a word."""

import itertools

import pytest
import toy_envs
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from support import toy

import visualizer


def test_one_object_in_new_wrappers_is_played_alone_and_never_closed():
    class Once(toy_envs.Together):
        def close(self):
            raise AssertionError("It is still needed.")

    env = Once({})
    result = visualizer.load(env=lambda config: ParallelPettingZooEnv(env)).rollout(4, batch_size=4)
    assert result.returns["return"].tolist() == [2, 3] * 4


def test_a_pool_of_objects_plays_in_one_of_them():
    pool = itertools.cycle([toy_envs.Counter({}), toy_envs.Counter({})])
    run = visualizer.load(env=lambda config: next(pool))
    with pytest.raises(visualizer.UserError, match="batch_size=1"):
        run.rollout(3, batch_size=3)
    with pytest.warns(UserWarning, match="one after another, because .*pool changes"):
        assert run.rollout(3).returns.equals(
            visualizer.load(env=toy_envs.Counter).rollout(3).returns
        )


def test_ids_that_read_the_same_are_refused(command):
    command.refuses(*toy("Counter", agents=[1, "1"]), saying="the agents 1 and '1'")


def test_a_reward_for_all_is_no_agent():
    class Generous(toy_envs.Counter):
        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, rewards | {"__all__": 100}, *rest

    with pytest.warns(UserWarning, match='reward to "__all__"'):
        returns = visualizer.load(env=Generous).rollout().returns
    assert returns.equals(visualizer.load(env=toy_envs.Counter).rollout().returns)


def test_a_nan_reward_is_not_left_out_of_a_mean(command):
    printed = command(*toy("Spoiled"), "--episodes", 3, "--seed", 3)
    lines = [line.split() for line in printed.splitlines()]
    assert ["b", "random", "nan", "-"] in lines
    assert ["collective", "return", "nan", "-"] in lines
    assert "NaN or infinite in episode 1." in printed


def test_the_idle_action_by_name_counts_from_the_spaces_start():
    table = visualizer.load(env=toy_envs.FromOne).rollout(without="a").episodes[0].table
    assert set(table.query("agent == 'a'")["action"]) == {2}
