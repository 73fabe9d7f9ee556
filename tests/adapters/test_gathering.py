"""The steps of an env's copies become columns, whichever agents and values each of them gives."""

from collections import OrderedDict

import numpy as np
import pytest
from gymnasium.spaces import Dict
from toy_envs import VECTOR, Counter

import visualizer
from visualizer.adapters.env_apis import adapt
from visualizer.adapters.vector_env import VectorEnv
from visualizer.core import Transition
from visualizer.episodes.fingerprints import FingerprintObserver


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


FORMS = {
    "a dict of arrays": lambda t: {"z": np.float32([t, 1]), "a": np.int8([[t], [2], [3]])},
    "a dict of one array": lambda t: {"only": np.float64([t])},
    "keys that change their order": lambda t: dict.fromkeys("ab"[:: 1 - t % 2 * 2], np.ones(2)),
    "a dict with a number": lambda t: {"cell": t, "map": np.ones(2, bool)},
    "an ordered dict": lambda t: OrderedDict(z=np.ones(1), a=np.full(1, t)),
    "keys that are numbers": lambda t: {1: np.ones(1), 0: np.full(1, t)},
    "a dtype that changes": lambda t: np.full(2, t, [np.float32, np.int64][t % 2]),
    "a shape that changes": lambda t: np.full([(2, 3), (3, 2), (6,)][t % 3], t),
    "a transposed array": lambda t: np.arange(t, t + 6).reshape(2, 3).T,
    "a masked array": lambda t: np.ma.array([t, 1], mask=[False, True]),
    "an array with no axis": lambda t: np.array(t),
    "an empty array": lambda t: {"others": np.zeros((t % 2, 2))},
}


def seeing(form):
    class Seeing(Counter):
        """Each agent and episode is at another place in the series of observations."""

        observation_space = None

        def observe(self):
            start = self.time + self.episode_seed // 3
            return {a: form(start + place // 2) for place, a in enumerate(self.possible_agents)}

    return Seeing


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_function_gets_each_observation_just_as_the_env_gave_it(form):
    def is_same(observation, agent, env):
        parts = observation.values() if isinstance(observation, dict) else [observation]
        assert all(np.asarray(each).flags.aligned for each in parts)  # Compiled code needs that.
        return int(repr(observation) == repr(env.observe()[agent]))

    run = visualizer.load(is_same, env=seeing(form))
    for size in (1, 3, 6):
        returns = run.rollout(6, batch_size=size, frames=False).returns
        assert returns["return"].tolist() == [5, 10, 15] * 6


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_fingerprint_does_not_depend_on_what_other_lanes_observe(form):
    def fingerprints(seeds):
        env, observer = adapt(seeing(form)({})), FingerprintObserver(len(seeds))
        batch = VectorEnv(lambda: adapt(seeing(form)({})), env, ends_with_last_agent=True)
        observer.add(Transition(step := batch.reset(seeds), {}, step, None))
        return observer.values.tolist()

    assert fingerprints([0, 3, 6]) == [*fingerprints([0]), *fingerprints([3]), *fingerprints([6])]


def test_a_function_that_changes_its_observation_changes_nothing_else():
    class Keyed(Counter):
        observation_space = Dict(own=VECTOR)

        def observe(self):
            return {agent: {"own": each} for agent, each in super().observe().items()}

    def meddle(observation):
        observation["own"][:] = -1
        return 0

    episode = visualizer.load(meddle, env=Keyed).rollout().episodes[0]
    (block,) = episode._data.blocks()
    assert block.tracks["a"]["observation"][:, 0].tolist() == [0, 1, 2, 3, 4]


def test_infos_count_as_they_were_on_their_step_although_the_env_changes_them_later():
    class Reusing(Counter):
        def __init__(self, config):
            super().__init__({"agents": ["a"]})
            self.info = {"list": [0], "array": np.zeros(1), "nest": {"n": 0}, "pair": ([0], 1)}

        def step(self, actions):
            *rest, _ = super().step(actions)
            info = self.info
            info["list"][0] = info["array"][0] = info["nest"]["n"] = info["pair"][0][0] = self.time
            info |= {"plain": self.time, "at": (self.time, 7)}
            return *rest, {"a": info}

    (row,) = visualizer.load(env=Reusing).rollout(frames=False).returns.to_dict("records")
    keys = ("list.0", "array.0", "nest.n", "pair.0.0", "plain", "at.0")
    assert [row[f"info_{key}"] for key in keys] == [1 + 2 + 3 + 4 + 5] * len(keys)
