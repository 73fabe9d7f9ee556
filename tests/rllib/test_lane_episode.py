"""The episode that connectors read must answer as RLlib's own does."""

from types import SimpleNamespace

import numpy as np
from gymnasium.spaces import Dict, Discrete
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from visualizer.adapters.env_apis import EnvStep
from visualizer.adapters.gathering import gathered
from visualizer.core import Step
from visualizer.infos import InfoKeeper
from visualizer.rllib.new_stack.episodes import LaneEpisode


def test_the_agents_to_act_are_rllibs_as_agents_join_wait_and_leave():
    spaces = Dict(dict.fromkeys("abcd", Discrete(2)))
    pipeline = SimpleNamespace(input_observation_space=spaces, input_action_space=spaces)
    lane = LaneEpisode(SimpleNamespace(env_to_module=pipeline, is_multi_agent=True), str)
    # For each step, who is observed, who leaves, and who must then act.
    script = [("ab", "", "ab"), ("bc", "", "bc"), ("ac", "bc", "a"), ("ad", "d", "a")]
    for time, (observed, leaving, acting) in enumerate(script):
        given = EnvStep(dict.fromkeys(observed, 0), {}, dict.fromkeys(leaving, True), {}, False)
        done = np.zeros(1, bool)
        lane.add(Step(time, gathered([given], done, InfoKeeper(1)), done), 0)
        assert MultiAgentEpisode.get_agents_to_act(lane.episode) == set(acting)
        assert lane.episode.get_agents_to_act() == set(acting)
        lane.outputs = {"actions": dict.fromkeys(acting, 0)}
