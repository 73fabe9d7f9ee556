"""A user's project, with customisations that only RLlib's own sampler can play."""

from pathlib import Path

import gymnasium
import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.registry import register_env


class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-99, 99, (2,))
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, config):
        self.price, self.is_unseeded = 1, config.get("unseeded")
        self.length = config.get("length", 6)

    def reset(self, *, seed=None, options=None):
        self.day, self.luck = 0, np.random.default_rng(None if self.is_unseeded else seed)
        return self.observe(), {}

    def observe(self):
        return np.float32(self.luck.uniform(-9, 9, 2))

    def step(self, action):
        self.day += 1
        return (
            self.observe(),
            float(self.price if self.day > self.length - 6 else 0),
            self.day == self.length,
            False,
            {"ordered": int(action)},
        )


class Logs(RLlibCallback):
    def on_episode_start(self, **_):
        Path("episodes.log").write_text("An episode has begun.")


class SetsPrice(RLlibCallback):
    def on_episode_start(self, *, env, **_):
        env.unwrapped.envs[0].unwrapped.price = 5


class SetsPriceOnce(RLlibCallback):
    def on_algorithm_init(self, *, algorithm, **_):
        algorithm.env_runner.env.unwrapped.envs[0].unwrapped.price = 7


class WrapsVector(RLlibCallback):
    def on_environment_created(self, *, env_runner, **_):
        env_runner.env = gymnasium.wrappers.vector.TransformObservation(env_runner.env, np.negative)


def save(folder, callbacks=RLlibCallback):
    config = PPOConfig().environment("shop").env_runners(num_env_runners=0).callbacks(callbacks)
    algorithm = config.rl_module(model_config={"fcnet_hiddens": [4]}).debugging(seed=0).build_algo()
    algorithm.save_to_path(str(Path(folder).absolute()))
    algorithm.stop()


register_env("shop", Shop)
