"""The offline algorithms of the installed RLlib."""

import importlib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from old_stack import scramble
from ray.rllib.offline.offline_data import OfflineData
from support import GREEDY, assert_same_actions

from visualizer.core import SINGLE_AGENT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]


class Drift(gymnasium.Env):
    def __init__(self, config=None):
        self.observation_space = gymnasium.spaces.Box(-9, 9, (3,))
        self.action_space = gymnasium.spaces.Box(-2, 3, (2,))

    def reset(self, *, seed=None, options=None):
        self.played = []
        return np.ones(3, np.float32), {}

    def step(self, action):
        self.played.append([len(self.played), SINGLE_AGENT, action.tolist()])
        Drift.last = self.played
        seen = np.sin(np.float32([*action, len(self.played)]))
        return seen, 1.0, len(self.played) == 8, False, {}


class NoData(OfflineData):
    """Nothing is learned here, and Ray Data takes ten seconds to read even one row."""

    def __init__(self, config):
        pass


@pytest.mark.parametrize("name", ["BC", "MARWIL", "CQL", "IQL"])
def test_replay_takes_rllibs_actions(command, name):

    config = getattr(
        importlib.import_module(f"ray.rllib.algorithms.{name.lower()}"), f"{name}Config"
    )()
    config.environment(Drift).offline_data(
        input_=["unread"], offline_data_class=NoData, dataset_num_iters_per_learner=1
    )
    if name == "CQL":
        config.lr = None  # Its own default fails its validation.
    config.evaluation(evaluation_interval=1, evaluation_num_env_runners=0)
    algorithm = config.rl_module(model_config={"fcnet_hiddens": [7]}).build_algo()
    learned = algorithm.learner_group._learner.module["default_policy"]
    learned.set_state(state := scramble(learned.get_state(), np.random.RandomState(0)))
    algorithm.eval_env_runner.module.set_state(state)
    algorithm.save_to_path(Path("run").absolute())
    algorithm.eval_env_runner.sample(num_episodes=1, explore=False)
    algorithm.stop()
    expected = Drift.last
    command("run", *GREEDY)
    assert_same_actions("out", expected)
