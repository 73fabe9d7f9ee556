"""The two small runs that scripts/benchmark.py trains, and the code that they need."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from mpe2 import simple_tag_v4
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    MultiAgentObservationPreprocessor,
)
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

from visualizer.rllib.local_ray import start_local_ray

CASE = Path(__file__).parents[2] / "shared/checkpoints/ppo_lstm_prev_action_reward"


class WithTeamMean(MultiAgentObservationPreprocessor):  # type: ignore[misc]
    """Appends the mean of all agents' observations to each one's own."""

    def recompute_output_observation_space(self, observations: Any, actions: Any) -> Any:
        """Return spaces of twice the size."""
        doubled = {agent: (2 * space.shape[0],) for agent, space in observations.items()}
        return Dict({agent: Box(-1, 1, shape) for agent, shape in doubled.items()})

    def preprocess(self, observations: Any, episode: Any) -> Any:
        """Return the longer observations."""
        mean = np.mean(list(observations.values()), axis=0)
        return {agent: np.concatenate([own, mean]) for agent, own in observations.items()}


def tag(_: Any = None) -> Any:
    """Return mpe2's simple_tag, as RLlib wants it."""
    return ParallelPettingZooEnv(simple_tag_v4.parallel_env())


def train(folder: Path) -> None:
    """Write the checkpoints `tag` and `connector`."""
    sys.path.insert(0, str(CASE))
    __import__("case_env")
    start_local_ray(num_cpus=1)
    by_team = PPOConfig().environment("tag")
    by_team.multi_agent(
        policies={"adversary", "agent"}, policy_mapping_fn=lambda agent, _: agent.split("_")[0]
    )
    joined = PPOConfig().environment("orchard", env_config={"num_agents": 5, "horizon": 30})
    joined.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_: "shared")
    joined.env_runners(env_to_module_connector=lambda *_: WithTeamMean())
    for name, config in (("tag", by_team), ("connector", joined)):
        config.env_runners(num_env_runners=0).training(train_batch_size=1000, num_epochs=2)
        algorithm = config.build_algo()
        algorithm.train()
        algorithm.save(str(folder.absolute() / name))


register_env("tag", tag)
