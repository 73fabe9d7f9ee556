"""A training script as a user of Ray 2.10 would write it, for a model that we cannot rebuild.

It saves its run to `result`, and what RLlib plays with it to actions.json. A second run, in
`result_with_evaluation`, has another mapping in its evaluation config.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import ray
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env

shutil.rmtree("result", ignore_errors=True)


class Pair(MultiAgentEnv):
    observation_space, action_space, idle_action = Box(-9, 9, (3,)), Discrete(4), 0

    def __init__(self, config):
        super().__init__()
        self._agent_ids, self.config, self.played = {"left", "right"}, config, []

    def reset(self, *, seed=None, options=None):
        self.time, self.luck = 0, np.random.RandomState(seed if self.config.get("lucky") else 0)
        self.played.append([])
        return self.observe({}), {}

    def observe(self, actions):
        return {
            agent: np.float32([*self.luck.uniform(-9, 9, 2), actions.get(agent, 0)])
            for agent in ("left", "right")
        }

    def step(self, actions):
        print("The env is talkative.")
        if self.time == self.config.get("dies_at"):
            print("The simulator has gone.")
            os._exit(3)
        if self.time == self.config.get("fails_at"):
            raise KeyError("no such move")
        self.played[-1] += [[self.time, agent, int(action)] for agent, action in actions.items()]
        self.time += 1
        rewards = {agent: float(action) for agent, action in actions.items()}
        return self.observe(actions), rewards, {"__all__": self.time == 12}, {"__all__": False}, {}

    def render(self):
        return np.full((4, 6, 3), 20 * self.time, np.uint8)


if __name__ == "__main__":
    ray.init("local", num_cpus=1, include_dashboard=False)
    register_env("pair", Pair)
    model = {"use_attention": True, "attention_dim": 8, "attention_head_dim": 4, "max_seq_len": 4}
    model |= {"attention_memory_inference": 4, "attention_memory_training": 4, "fcnet_hiddens": [8]}
    config = (
        PPOConfig()
        .environment("pair", disable_env_checking=True)
        .rollouts(num_rollout_workers=0, rollout_fragment_length=12)
        .training(model=model, train_batch_size=24, sgd_minibatch_size=12)
        .multi_agent(policies={"l", "r"}, policy_mapping_fn=lambda agent, *_, **__: agent[0])
        .exploration(explore=False)
        .debugging(seed=1)
    )
    algorithm = config.build()
    algorithm.save("result")
    worker = algorithm.workers.local_worker()
    worker.sample()
    config.evaluation(evaluation_config={"policy_mapping_fn": lambda agent, *_, **__: "r"})
    config.build().save("result_with_evaluation")
    Path("actions.json").write_text(json.dumps(next(filter(None, worker.env.played))))
