"""Small competitive games, and rule-based RLModules that play them."""

from functools import cache

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune import register_env

ROCK_PAPER_SCISSORS = [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class MatrixGame(MultiAgentEnv):
    """For ten rounds, each agent is paid `payoffs[own][other's]` against every other."""

    def __init__(self, config):
        super().__init__()
        self.payoffs = config.get("payoffs", ROCK_PAPER_SCISSORS)
        self.agents = self.possible_agents = [f"seat{i}" for i in range(config.get("seats", 2))]
        self.observation_spaces = dict.fromkeys(self.agents, Box(0, 1, (1,)))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(3))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return dict.fromkeys(self.agents, np.zeros(1, np.float32)), {}

    def step(self, actions):
        self.time += 1
        rewards = {
            a: float(sum(self.payoffs[actions[a]][actions[b]] for b in actions if b != a))
            for a in actions
        }
        observations = dict.fromkeys(self.agents, np.float32([self.time / 10]))
        infos = {agent: {"rocks": int(action == 0)} for agent, action in actions.items()}
        return observations, rewards, {"__all__": self.time == 10}, {"__all__": False}, infos


class Always(RLModule):
    def _forward(self, batch, **kwargs):
        return {Columns.ACTIONS: np.full(len(batch[Columns.OBS]), self.model_config["action"])}

    def compile(self, *args, **kwargs):
        pass


class TicTacToe(MultiAgentEnv):
    """An agent sees its own marks as 1. An illegal move is an error."""

    def __init__(self, config):
        super().__init__()
        self.agents = self.possible_agents = ["x", "o"]
        seen = Dict(action_mask=Box(0, 1, (9,)), board=Box(-1, 1, (9,)))
        self.observation_spaces = dict.fromkeys(self.agents, seen)
        self.action_spaces = dict.fromkeys(self.agents, Discrete(9))

    def reset(self, *, seed=None, options=None):
        self.board = np.zeros(9, np.float32)
        return {"x": self.observe()}, {}

    def step(self, actions):
        ((agent, cell),) = actions.items()
        assert self.board[cell] == 0
        self.board[cell] = 1
        other, won = "xo".replace(agent, ""), float(has_line(self.board))
        self.board = -self.board
        over = bool(won or self.board.all())
        seen = dict.fromkeys(self.agents if over else [other], self.observe())
        return seen, {agent: won, other: -won}, {"__all__": over}, {"__all__": False}, {}

    def observe(self):
        return {"action_mask": np.float32(self.board == 0), "board": self.board.copy()}


def has_line(board):
    return any(board[a] == board[b] == board[c] == 1 for a, b, c in LINES)


@cache
def best_move(board):
    """The outcome under perfect play, and a cell that leads to it."""

    def outcome(cell):
        after = (*board[:cell], 1, *board[cell + 1 :])
        return (
            1 if has_line(after) else 0 if all(after) else -best_move(tuple(-v for v in after))[0]
        )

    return max((outcome(cell), cell) for cell in range(9) if not board[cell])


class Perfect(Always):
    def _forward(self, batch, **kwargs):
        boards = batch[Columns.OBS]["board"].tolist()
        return {Columns.ACTIONS: np.array([best_move(tuple(board))[1] for board in boards])}


class Masked(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.layer = torch.nn.Linear(9, 10)

    def _forward(self, batch, **kwargs):
        seen = batch[Columns.OBS]
        logits = self.layer(seen["board"])[:, :9] - 1e9 * (1 - seen["action_mask"])
        return {Columns.ACTION_DIST_INPUTS: logits}

    def compute_values(self, batch, embeddings=None):
        return self.layer(batch[Columns.OBS]["board"])[:, 9]


def main_in_either_seat(agent, episode, **kwargs):
    return "main" if (agent == "x") == (hash(episode.id_) % 2 == 0) else "main_v1"


def by_seat(agent, *args, **kwargs):
    return "main" if agent == "seat0" else "rock"


register_env("matrix_game", MatrixGame)
register_env("tictactoe", TicTacToe)
