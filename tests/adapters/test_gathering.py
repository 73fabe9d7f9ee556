"""Copies of an env that name different agents, in different orders, on the same step."""

import numpy as np
import pytest
from toy_envs import VECTOR, Counter

import visualizer


class Unruly(Counter):
    """Its seed decides who is observed, who is paid in which type, and who leaves."""

    def reset(self, *, seed=None, options=None):
        self.generator, self.left = np.random.default_rng(seed), set()
        self.buffer = np.zeros(2, np.float32)
        return super().reset(seed=seed)

    def some(self):
        present = [agent for agent in self.possible_agents if agent not in self.left]
        return self.generator.permutation(present)[: self.generator.integers(1, 3)].tolist()

    def step(self, actions):
        self.time += 1
        self.buffer[:] = self.time, sum(actions.values())
        kinds = [int, float, np.float32, lambda value: np.array([value]), lambda _: None]
        rewards = {a: self.generator.choice(kinds)(self.buffer[1]) for a in self.some()}
        observations = dict.fromkeys(self.some(), self.buffer)
        infos = {agent: {"time": self.time} for agent in self.some()}
        if self.time == 3 and self.generator.random() < 0.5:
            self.left = set(self.some()[:1])
        flags = dict.fromkeys(self.left if self.time == 3 else (), True)
        return observations, rewards, flags | {"__all__": self.time == self.length}, {}, infos


def test_a_batch_gives_what_its_episodes_give_one_by_one():
    run = visualizer.load(env=Unruly, env_config={"spread": 3})
    together, alone = (run.rollout(24, batch_size=size, frames=False) for size in (24, 1))
    assert together.returns.equals(alone.returns[together.returns.columns])
    assert together.returns["return"].nunique() > 5
    for first, second in zip(together.episodes, alone.episodes, strict=True):
        assert first.table.equals(second.table[first.table.columns])


def test_an_env_may_change_the_action_that_it_is_given():
    class Meddling(Counter):
        action_space = VECTOR

        def step(self, actions):
            paid = {agent: float(action[0]) for agent, action in actions.items()}
            for action in actions.values():
                action[:] = 0
            return self.observe(), paid, {"__all__": True}, {}, {}

    result = visualizer.load(env=Meddling).rollout(2, log_actions=True, frames=False)
    table = result.episodes[1].table
    taken = [np.ravel(action)[0] for action in table["action"]]
    assert taken == pytest.approx(table["reward"].tolist())
    assert all(taken)
