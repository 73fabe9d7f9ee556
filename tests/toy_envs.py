"""Small envs in each of the APIs that users bring."""

import multiprocessing
import os
import random
import sys
import time
import warnings
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv

VECTOR = Box(-100, 100, (2,))


class Counter:
    """Each agent is paid its action times its number from 1, so the game is additive."""

    idle_action = 0
    observation_space, action_space = VECTOR, Discrete(4)

    def __init__(self, config):
        self.config = config
        self.possible_agents = config.get("agents", ["a", "b", "c"])

    def reset(self, *, seed=None, options=None):
        self.time, self.episode_seed = 0, seed
        self.length = self.config.get("length", 5) + seed % self.config.get("spread", 1)
        return self.observe(), {}

    def step(self, actions):
        if [self.episode_seed, self.time] == self.config.get("fail_at"):
            raise ZeroDivisionError("the env's own fault")
        self.time += 1
        rewards = {a: float(actions[a]) * (i + 1) for i, a in enumerate(self.possible_agents)}
        infos = {a: {**self.config.get("info", {}), "big": actions[a] == 3} for a in actions}
        return self.observe(), rewards, {"__all__": self.time == self.length}, {}, infos

    def observe(self):
        return {a: np.float32([self.time % 100, i]) for i, a in enumerate(self.possible_agents)}


class Attentive(Counter):
    """Reads every key of its config."""

    def __init__(self, config):
        super().__init__({key: config[key] for key in config})


class Painted(Counter):
    """Red, green and blue stripes, over a pixel whose brightness is the time."""

    def map_to_colors(self):
        picture = np.zeros(self.config.get("shape", (3, 5, 3)), int)
        picture[0], picture[1], picture[2] = (255, 0, 0), (0, 255, 0), (0, 0, 255)
        picture[0, 0] = 20 * self.time % 256
        return picture


class Walkers(Counter):
    """On a board 6 wide and 4 high, `a` walks right along row 1, and `b` down column 4."""

    metadata = {"render_fps": 4}  # noqa: RUF012

    def __init__(self, config):
        super().__init__({"agents": ["a", "b"], "length": 3} | config)

    def places(self):
        return {"a": (self.time, 1), "b": (4, self.time)}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.infos()

    def step(self, actions):
        return *super().step(actions)[:4], self.infos()

    def infos(self):
        return {a: {"body": {"at": np.array(at), "awake": True}} for a, at in self.places().items()}

    def map_to_colors(self):
        picture = np.zeros((4, 6, 3), np.uint8)
        for x, y in self.places().values():
            picture[y, x] = (0, 0, 255)
        return picture


class KnownWalkers(Walkers):
    def agent_positions(self):
        return self.places()


class Growing(Counter):
    """Its picture starts square, and is then twice as wide."""

    def map_to_colors(self):
        return np.full((4, 8 if self.time else 4, 3), 255, np.uint8)


class NoIdle(Counter):
    idle_action = None


class FromOne(Painted):
    idle_action, action_space = None, Discrete(3, start=1)
    action_names = ("left", "NOOP", "right")


class Spoiled(Counter):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, rewards | {"b": np.nan if self.episode_seed == 4 else 0}, *rest


class Gambler(Painted):
    """Draws from all three global generators."""

    def step(self, actions):
        import torch

        observations, rewards, *rest = super().step(actions)
        luck = random.random() + np.random.normal() + torch.rand(1).item()
        return observations, {a: reward + luck for a, reward in rewards.items()}, *rest

    def map_to_colors(self):
        np.random.random()
        return super().map_to_colors()


class Unseeded(Counter):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {a: np.random.default_rng().random() for a in rewards}, *rest


class Gated(Painted):
    """From the seed `gate` on, waits at reset until the file `open` exists. Logs every reset."""

    def reset(self, *, seed=None, options=None):
        folder = Path(self.config["folder"])
        with (folder / "resets").open("a") as log:
            print(seed, file=log)
        if seed >= self.config["gate"] and not (folder / "open").exists():
            (folder / f"waiting_{os.getpid()}").touch()
            deadline = time.monotonic() + 200
            while not (folder / "open").exists() and time.monotonic() < deadline:
                time.sleep(0.02)
        return super().reset(seed=seed)


class MultiAgentEnv:
    """The adapters go by this name, so the toys need not import RLlib."""


class Older(MultiAgentEnv):
    """reset() gives observations only, and step() four values."""

    observation_space, action_space = VECTOR, Discrete(4)

    def __init__(self, config):
        pass

    def seed(self, seed):
        self.generator = np.random.default_rng(seed)

    def reset(self):
        self.time = 0
        return {7: np.zeros(2, np.float32)}

    def step(self, actions):
        self.time += 1
        return (
            {7: np.zeros(2, np.float32)},
            {7: self.generator.random()},
            {"__all__": self.time == 3},
            {},
        )


class Traffic(MultiAgentEnv):
    """A car with a new id arrives at every step, and leaves two steps later."""

    observation_space, action_space, idle_action = VECTOR, Discrete(4), 0

    def __init__(self, config):
        pass

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {"car_0": np.zeros(2, np.float32)}, {}

    def step(self, actions):
        self.time += 1
        cars = [*actions, f"car_{self.time}"]
        left = {f"car_{self.time - 2}": True} if self.time >= 2 else {}
        observations = {car: np.zeros(2, np.float32) for car in cars}
        return (
            observations,
            dict.fromkeys(actions, 1.0),
            {**left, "__all__": self.time == 4},
            {},
            {},
        )


class Visitors(MultiAgentEnv):
    """Declares no agents. A guest comes only with an odd seed. Each is paid its action."""

    observation_space, action_space, idle_action = VECTOR, Discrete(4), 0

    def __init__(self, config):
        pass

    def reset(self, *, seed=None, options=None):
        return dict.fromkeys(["host", "guest"][: 1 + seed % 2], np.zeros(2, np.float32)), {}

    def step(self, actions):
        warnings.warn("The door creaks.", stacklevel=1)
        return (
            {},
            {agent: float(action) for agent, action in actions.items()},
            {"__all__": True},
            {},
            {},
        )


class Solo(gymnasium.Env):
    observation_space, action_space = VECTOR, Box(-1, 1, (2,))

    def __init__(self, config):
        pass

    def reset(self, *, seed=None, options=None):
        self.time, self.seen = 0, np.zeros(2, np.float32)
        return self.seen, {}

    def step(self, action):
        self.time += 1
        self.seen += 1  # in place
        return self.seen, float(action[0]), False, self.time == 3, {"note": "text"}


class OlderSolo:
    observation_space, action_space = VECTOR, Discrete(2)

    def __init__(self, config):
        pass

    def reset(self):
        self.time = 0
        return np.zeros(2, np.float32)

    def step(self, action):
        self.time += 1
        return np.zeros(2, np.float32), np.array([1.0]), self.time == 3, {}

    def render(self, mode="human"):
        return np.full((4, 4), 0.5) if mode == "rgb_array" else None


class _Zoo:
    def __init__(self, config):
        self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, None
        self.possible_agents = ["left", "right"]

    def observation_space(self, agent):
        return VECTOR

    def action_space(self, agent):
        return Discrete(3)

    def render(self):
        return np.full((4, 4, 4), 200, np.uint8) if self.render_mode == "rgb_array" else None

    def close(self):
        pass


class Together(_Zoo, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return {a: np.zeros(2, np.float32) for a in self.agents}, {}

    def step(self, actions):
        self.time += 1
        ended = {a: self.time == (2 if a == "left" else 3) for a in actions}
        self.agents = [a for a in actions if not ended[a]]
        observations = {a: np.zeros(2, np.float32) for a in actions}
        return observations, dict.fromkeys(actions, 1.0), ended, dict.fromkeys(actions, False), {}


class InTurns(_Zoo, AECEnv):
    """Each move pays the other player its action."""

    def reset(self, seed=None, options=None):
        self.time, self.agents, self.agent_selection = 0, list(self.possible_agents), "left"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return np.zeros(2, np.float32)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.time += 1
        self.agent_selection = "right" if mover == "left" else "left"
        self._cumulative_rewards[mover] = 0.0
        self.rewards = {mover: 0.0, self.agent_selection: float(action)}
        self._accumulate_rewards()
        self.terminations = dict.fromkeys(self.agents, self.time == 4)


class Awkward(Painted):
    """Does what its config says, to the process or to what `step` returns."""

    def __init__(self, config):
        super().__init__(config)
        if "chdir" in config:
            os.chdir(config["chdir"])
        if config.get("exit") == "at once":
            sys.exit()

    def step(self, actions):
        observations, rewards, ended, cut, infos = super().step(actions)
        if self.config.get("exit"):
            sys.exit(0)
        if self.config.get("prints"):
            print("step " * 2000, flush=True)
            print("step " * 2000, file=sys.stderr, flush=True)
        if self.config.get("forks"):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
            child.start()
            time.sleep(0.2)
            child.terminate()
            child.join()
            infos["a"]["status"] = child.exitcode
        if "reward" in self.config:
            rewards["a"] = self.config["reward"]
        if self.config.get("new_keys"):
            infos["a"][f"key_{self.episode_seed}"] = 1
        return observations, rewards, ended, cut, self.config.get("infos", infos)


class Glowing(Counter):
    """Its float picture has the brightest pixel that the config lists for each step."""

    def map_to_colors(self):
        brightest = self.config["brightest"][self.time]
        return np.full((2, 2, 3), brightest) * [[[1]], [[0.5]]]


class Scenic(Counter):
    """A large picture of fine grain, which drifts."""

    def map_to_colors(self):
        height, width = self.config.get("size", (301, 403))
        grain = np.random.default_rng(0).integers(-12, 12, (height, width + self.length + 1, 1))
        colour = np.array([200, 20 + 4 * self.time % 200, 60])
        return np.uint8(colour + grain[:, self.time : self.time + width])


class Crowds(Traffic):
    """Every episode's agents have ids of their own."""

    def reset(self, *, seed=None, options=None):
        self.names = [f"{seed}/{number}" for number in range(4)]
        return dict.fromkeys(self.names, np.zeros(2, np.float32)), {}

    def step(self, actions):
        rewards = {agent: float(action) for agent, action in actions.items()}
        return {}, rewards, {"__all__": True}, {}, {}


class Wide(Gated):
    action_space = Box(-1, 1, (8000,))

    def step(self, actions):
        return super().step({agent: action[0] for agent, action in actions.items()})


class Factory(Counter):
    """Has no picture. Its scenario comes through the reset, and it reports in every way."""

    observation_names = ("clock", "rank")

    def __init__(self, config):
        super().__init__({"agents": ["a", "b"]} | config)

    def reset(self, *, seed=None, options=None):
        self.price = (options or {}).get("price", 1.0)
        return super().reset(seed=seed)

    def step(self, actions):
        result = super().step(actions)[:4]
        infos = {
            agent: {
                "cost": {"holding": self.price, "backlog": rank * self.time},
                "lives": 6 - self.time,
                "event": "=stock-out" if self.time == 2 else "",
            }
            for rank, agent in enumerate(self.possible_agents, 1)
        }
        return *result, infos | {"__common__": {"demand": 10 * self.time}}


class Foragers(gymnasium.Env):
    """Two agents behind gymnasium's API. Each is paid its action times its number from 1."""

    observation_space = gymnasium.spaces.Tuple([VECTOR, VECTOR])
    action_space = gymnasium.spaces.Tuple([Discrete(2), Discrete(3)])

    def __init__(self, config):
        self.pays_each = config.get("pays_each", True)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return (np.float32([0, 0]), np.float32([0, 1])), {}

    def step(self, actions):
        self.time += 1
        rewards = [float(actions[0]), 2.0 * actions[1]]
        seen = (np.float32([self.time, 0]), np.float32([self.time, 1]))
        return seen, rewards if self.pays_each else sum(rewards), self.time == 4, False, {"food": 1}
