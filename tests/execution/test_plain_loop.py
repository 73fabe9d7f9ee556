"""Envs that keep state across resets play their episodes in order, as they do in RLlib."""

import gymnasium
import numpy as np
import pytest
from support import interrupted_after, tables

import visualizer

pytestmark = pytest.mark.filterwarnings("ignore:Episodes were played")


class Market(gymnasium.Env):
    """Pays its level, and a draw on each step. `keeps` says what outlasts an episode."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, config):
        self.keeps, self.level, self.resets = config["keeps"], 0, 0
        self.own = np.random.default_rng(7)
        if self.keeps == "global generator":
            np.random.seed(7)
        if self.keeps == "nothing":
            self.level = np.random.randint(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.resets = 0, self.resets + (self.keeps == "level by resets")
        self.level += self.keeps == "level by resets" and self.resets % 3 == 0
        return 0, {}

    def step(self, action):
        self.time += 1
        generators = {"own generator": self.own}
        generators |= dict.fromkeys(("global generator", "nothing"), np.random)
        pay = self.level + (generators[self.keeps].random() if self.keeps in generators else 0)
        self.level += self.keeps == "level by play" and self.time == 4 and action
        return 0, float(pay), self.time == 4, False, {}


def always_one(observation):
    return 1


def load(keeps):
    return visualizer.load(always_one, env=Market, env_config={"keeps": keeps})


def returns(run, *arguments, **keywords):
    return run.rollout(*arguments, **keywords).returns["return"].tolist()


def in_a_plain_loop(keeps, episodes):
    env = Market({"keeps": keeps})
    for _ in range(episodes):
        env.reset()
        yield sum(env.step(1)[1] for _ in range(4))


@pytest.mark.parametrize("keeps", ["own generator", "level by resets", "level by play"])
def test_episodes_are_those_of_one_env(keeps):
    expected, run = list(in_a_plain_loop(keeps, 7)), load(keeps)
    assert len(set(expected)) > 2
    assert returns(run, 7) == pytest.approx(expected)
    assert returns(run, 2, seed=5) == pytest.approx(expected[5:])
    assert returns(run, steps=20) == pytest.approx(expected[:5])
    assert run.rollout(7).episodes[4].returns["agent-0"] == pytest.approx(expected[4])


def test_a_large_seed_waits_for_fewer_than_a_hundred_episodes():
    run = load("level by play")
    assert returns(run, 2, seed=2**31 - 49) == list(in_a_plain_loop("level by play", 101))[99:]


def test_a_constructor_that_seeds_the_global_generator_gives_distinct_episodes():
    run = load("global generator")
    assert len(set(returns(run, 6))) == 6
    assert returns(run, 6) == returns(run, 6, batch_size=2)


def test_what_the_constructor_draws_is_the_same_in_all_episodes():
    result = load("nothing").rollout(6)
    assert result.info["settings"]["batch_size"] == 6
    assert result.returns.equals(load("nothing").rollout(6, batch_size=1).returns)


def test_resuming_plays_the_earlier_episodes_again():
    run = load("own generator")
    run.rollout(6, save_dir="whole")
    with interrupted_after(3), pytest.raises(KeyboardInterrupt):
        run.rollout(6, save_dir="resumed")
    run.rollout(6, save_dir="resumed", resume=True)
    assert tables("resumed") == tables("whole")


def test_each_coalition_has_its_own_series():
    values = load("level by play").shapley(4, missing_agents_behaviour=lambda _: 0).values
    assert values["value"].tolist() == [np.mean(list(in_a_plain_loop("level by play", 4)))]
