"""An env for any spaces, whose every observation depends on all the actions before it.

It runs under every Ray version, and notes the actions that it is given.
"""

from collections import OrderedDict

import numpy as np
import ray
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env

OLD_API = tuple(int(part) for part in ray.__version__.split(".")[:2]) < (2, 3)
if OLD_API:
    from gym import Env, spaces
    from gym.envs.registration import EnvSpec
    from gym.wrappers import TimeLimit
else:
    from gymnasium import Env, spaces
    from gymnasium.envs.registration import EnvSpec
    from gymnasium.wrappers import TimeLimit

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
    "bytes": lambda: spaces.Box(0, 255, (128,), np.uint8),
    "pixels": lambda: spaces.Box(0, 3, (6, 6, 2), np.uint8),
    "picture": lambda: box(0, 1, 64, 64, 1),
    "doubles": lambda: spaces.Box(-1, 1, (3,), np.float64),
    "integers": lambda: spaces.Box(-1, 2, (2,), np.int64),
    "shifted": lambda: spaces.Discrete(4, start=2),
    "binary": lambda: spaces.MultiBinary(4),
    "half": lambda: box(0, np.inf, 2),
    "free": lambda: box(-np.inf, np.inf, 2),
    "scalar": lambda: box(-2, 2, 1),
    "ordered": lambda: spaces.Dict(OrderedDict([("z", box(-1, 1, 2, 2)), ("a", box(0, 1, 3))])),
    "nested": lambda: spaces.Dict({"b": SPACES["tuple"](), "a": SPACES["multi"]()}),
    "masked": lambda: spaces.Dict(
        {
            "obs": SPACES["dict"](),
            "action_mask": spaces.Box(np.int64([0, 0, 0, 1]), np.full(4, 2), dtype=np.int64),
            "state": box(-1, 1, 3),
        }
    ),
    "screen": lambda: spaces.Box(0, 255, (210, 160, 3), np.uint8),
    "pair": lambda: spaces.Tuple([box(-1, 1, 2), box(0, 3, 1)]),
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
        parts = {key: fill(space[key], phase + i) for i, key in enumerate(sorted(space.spaces))}
        in_order = list(parts) == list(space.spaces)
        return parts if in_order else OrderedDict((key, parts[key]) for key in space.spaces)
    if isinstance(space, spaces.Tuple):
        return tuple(fill(part, phase + i) for i, part in enumerate(space.spaces))
    if hasattr(space, "child_space"):
        return [fill(space.child_space, phase + i) for i in range(int(phase) % (space.max_len + 1))]
    if isinstance(space, spaces.Discrete):
        return int(phase) % space.n + getattr(space, "start", 0)
    if isinstance(space, spaces.MultiBinary):
        return (int(phase) >> np.arange(space.n) & 1).astype(np.int8)
    if isinstance(space, spaces.MultiDiscrete):
        return int(phase) // np.arange(1, len(space.nvec) + 1) % space.nvec
    wave = np.sin(phase * np.arange(1, space.low.size + 1)).reshape(space.shape)
    return (space.low + (0.5 + 0.49 * wave) * (space.high - space.low)).astype(space.dtype)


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


class SoloMixer(Env):
    """The first agent of a Mixer, with the API of a single-agent env."""

    def __init__(self, config):
        self.mixer = Mixer(config)
        self.agent = self.mixer.possible_agents[0]
        self.observation_space = self.mixer.observation_spaces[self.agent]
        self.action_space = self.mixer.action_spaces[self.agent]

    def reset(self, *, seed=None, options=None):
        if 0 < getattr(self.mixer, "time", 0) < self.mixer.length:  # It was cut short from outside.
            PLAYED.append(self.mixer.log)
        self.mixer.reset()
        seen = self.mixer.observe()[self.agent]
        return seen if OLD_API else (seen, {})

    def step(self, action):
        seen, rewards, *flags, _ = self.mixer.step({self.agent: action})
        return (seen[self.agent], rewards[self.agent], *(flag["__all__"] for flag in flags), {})


def with_spec(config):
    """Its spec has a limit of 6 steps, which nothing enforces."""
    env = SoloMixer(config)
    env.spec = EnvSpec("Mixer-v0", "mixer_env:SoloMixer", max_episode_steps=6)
    return env


def grouped(config):
    """All agents in one group."""
    env = Mixer(config)
    members = env.possible_agents
    observations = spaces.Tuple([env.observation_spaces[agent] for agent in members])
    actions = spaces.Tuple([env.action_spaces[agent] for agent in members])
    return env.with_agent_groups({"team": members}, observations, actions)


def described(config):
    """With its spaces as Ray 2.38 wants them."""
    env = Mixer(config)
    env.observation_space = spaces.Dict(env.observation_spaces)
    env.action_space = spaces.Dict(env.action_spaces)
    return env


def register():
    register_env("described", described)
    register_env("grouped", grouped)
    register_env("with_spec", with_spec)
    register_env("limited", lambda config: TimeLimit(with_spec(config), 6))
    register_env("solo_mixer", lambda config: SoloMixer(config))
    register_env("mixer", lambda config: Mixer(config))  # Ray 0.8 takes no class


register()
