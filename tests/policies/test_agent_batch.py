"""Agents that share a policy are handled together, and each still has a memory of its own."""

import numpy as np
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st

from visualizer.adapters.env_apis import EnvStep
from visualizer.adapters.gathering import gathered
from visualizer.core import DeclaredEnv, Step
from visualizer.infos import InfoKeeper
from visualizer.policies.batched import BatchedPolicy
from visualizer.policies.distributions import ActionDistribution
from visualizer.policies.mapping import PolicyMapping
from visualizer.policies.model import ModelOutput

LANES, FIRST = 2, 100.0


class Recalling:
    """Acts with all that it has seen, its last reward, and what it saw on its turn before."""

    distribution, unsquashes = ActionDistribution(Box(-1e6, 1e6, (3,))), False

    def __init__(self):
        self.encoders = [lambda column, history: self.encode(column, history) for _ in range(2)]

    def encoder(self, agent, agent_spec):
        return self.encoders[agent == "c"]

    def encode(self, column, history):
        seen = np.array(list(column))
        return np.c_[seen, history.reward, history.window("seen", seen, 2)[:, 0]]

    def initial_state(self):
        return [np.array([FIRST])]

    def forward(self, model_input):
        total = model_input.state[0] + model_input.inputs[:, :1]
        return ModelOutput(actions=np.c_[total, model_input.inputs[:, 1:]], state=[total])

    def for_env(self, leaf, action):
        return action


by_agent = st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 9))
lanes = st.lists(st.tuples(by_agent, by_agent), min_size=LANES, max_size=LANES)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(lanes, max_size=8))
def test_agents_that_join_wait_and_change_places_keep_their_own_past(steps):
    model, done, pasts = Recalling(), np.zeros(LANES, bool), {}
    policy = BatchedPolicy(lambda *_: model, PolicyMapping(["p"], {}), DeclaredEnv(), ())
    state = policy.initial_state(range(LANES))
    for time, by_lane in enumerate(steps):
        given = [
            EnvStep({a: np.array([v], float) for a, v in seen.items()}, paid, {}, {}, False)
            for seen, paid in by_lane
        ]
        decisions = policy.act(Step(time, gathered(given, done, InfoKeeper(LANES)), done), state)
        assert decisions.keys() == {agent for seen, _ in by_lane for agent in seen}
        for lane, (seen, paid) in enumerate(by_lane):
            for agent in paid.keys() & {a for a, own in pasts if own == lane}:
                pasts[agent, lane][1] += paid[agent]
            for agent, value in seen.items():
                total, reward, last = pasts.get((agent, lane), (FIRST, 0, 0))
                assert decisions[agent].action[lane].tolist() == [total + value, reward, last]
                pasts[agent, lane] = [total + value, 0, value]
