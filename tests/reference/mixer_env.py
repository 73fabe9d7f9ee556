"""An env for any spaces, whose every observation depends on all the actions before it.

It runs under every Ray version, and notes the actions that it is given.
"""

import numpy as np
import ray
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env

OLD_API = tuple(int(part) for part in ray.__version__.split(".")[:2]) < (2, 3)
if OLD_API:
    from gym import spaces
else:
    from gymnasium import spaces

LENGTH = 12
PLAYED = []  # one list of [step, agent, action] for each finished episode


def box(low, high, *shape):
    return spaces.Box(low, high, shape, np.float32)


SPACES = {
    "vector": lambda: box(-2, 2, 5),
    "matrix": lambda: box(-2, 2, 2, 3),
    "image": lambda: box(0, 1, 6, 6, 2),
    "discrete": lambda: spaces.Discrete(4),
    "multi": lambda: spaces.MultiDiscrete([3, 2, 4]),
    "box": lambda: spaces.Box(np.float32([-3, 0]), np.float32([1, 0.5])),
    "tuple": lambda: spaces.Tuple([spaces.Discrete(3), box(-1, 2, 2)]),
    "dict": lambda: spaces.Dict({"z": box(-1, 2, 2), "a": spaces.Discrete(3)}),
    "boxes": lambda: spaces.Tuple([box(-1, 1, 3), box(0, 1, 6, 6, 2), box(-1, 1, 2)]),
    "ram": lambda: box(0, 255, 128),
}


def plain(value):
    if isinstance(value, dict):
        return {key: plain(value[key]) for key in sorted(value)}
    if isinstance(value, (list, tuple)):
        return [plain(part) for part in value]
    return np.asarray(value).tolist()


def total(value):
    parts = list(value.values()) if isinstance(value, dict) else value
    return sum(map(total, parts)) if isinstance(parts, list) else value


def fill(space, phase):
    if isinstance(space, spaces.Dict):
        return {key: fill(space[key], phase + i) for i, key in enumerate(sorted(space.spaces))}
    if isinstance(space, spaces.Tuple):
        return tuple(fill(part, phase + i) for i, part in enumerate(space.spaces))
    if isinstance(space, spaces.Discrete):
        return int(phase) % space.n
    if isinstance(space, spaces.MultiDiscrete):
        return int(phase) // np.arange(1, len(space.nvec) + 1) % space.nvec
    wave = np.sin(phase * np.arange(1, space.low.size + 1)).reshape(space.shape)
    return (space.low + (0.5 + 0.49 * wave) * (space.high - space.low)).astype(np.float32)


class Mixer(MultiAgentEnv):
    """`agents` lists [id, observation space, action space]. With `turns`, one acts at a time."""

    def __init__(self, config):
        self.possible_agents = [agent for agent, _, _ in config["agents"]]
        self.agents, self._agent_ids = list(self.possible_agents), set(self.possible_agents)
        self.observation_spaces = {agent: SPACES[name]() for agent, name, _ in config["agents"]}
        self.action_spaces = {agent: SPACES[name]() for agent, _, name in config["agents"]}
        self.turns, self.length = config.get("turns"), config.get("length", LENGTH)
        super().__init__()

    def reset(self, seed=None, options=None):
        self.time, self.phase, self.log = 0, 1, []
        return self.observe() if OLD_API else (self.observe(), {})

    def step(self, actions):
        for agent in self.possible_agents:
            if agent in actions:
                self.log.append([self.time, agent, plain(actions[agent])])
                self.phase = (3 * self.phase + 1 + round(total(plain(actions[agent])))) % 101
        self.time += 1
        rewards = {agent: (self.phase + i) % 7 - 2.5 for i, agent in enumerate(self.agents)}
        over = {"__all__": self.time == self.length}
        if over["__all__"]:
            PLAYED.append(self.log)
        flags = [over] if OLD_API else [over, {"__all__": False}]
        return (self.observe(), rewards, *flags, {})

    def observe(self):
        everyone = not self.turns or self.time == self.length
        return {
            agent: fill(self.observation_spaces[agent], self.phase + 17 * i)
            for i, agent in enumerate(self.agents)
            if everyone or i == self.time % len(self.agents)
        }


register_env("mixer", lambda config: Mixer(config))  # Ray 0.8 takes no class
