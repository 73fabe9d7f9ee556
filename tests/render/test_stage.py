"""An env with no picture is drawn as its agents see it."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from support import decode
from toy_envs import Counter

import visualizer
from visualizer.analyses.rollout.episode import data_of
from visualizer.episodes.overview import Overview
from visualizer.render.video.dashboard import Dashboard
from visualizer.render.video.stage import Stage

RED, GREEN = (250, 20, 20), (20, 250, 20)
SIDES = {
    "as it is": lambda board, own: board,
    "own is 1": lambda board, own: np.where(board, 1 + (board != own), 0),
    "signs": lambda board, own: (board == own) * 1 - (board == 3 - own),
    "channels": lambda board, own: np.dstack([board == own, board == 3 - own]) * 1,
    "flat": lambda board, own: ((board == own) * 1 - (board == 3 - own)).ravel(),
}


class Noughts(Counter):
    """The players fill a board of 3 by 3 in reading order."""

    agent_colors = {"x": RED, "o": GREEN}  # noqa: RUF012
    action_names = ("pass", "mark", "think", "wait")

    def __init__(self, config):
        self.possible_agents, self.view = ["x", "o"], SIDES[config["side"]]
        shape = self.view(np.zeros((3, 3), int), 1).shape
        self.observation_space = Dict(board=Box(-2, 2, shape, int), action_mask=MultiBinary(4))

    def reset(self, *, seed=None, options=None):
        self.board, self.time = np.zeros((3, 3), int), 0
        return self.observe(), {}

    def step(self, actions):
        self.board.flat[self.time] = 1 + self.time % 2
        self.time += 1
        return self.observe(), {}, {"__all__": self.time == 5}, {}, {}

    def observe(self):
        mask = np.int8([self.time % 2, 1, 0, 0])
        return {
            "xo"[self.time % 2]: {
                "board": self.view(self.board, 1 + self.time % 2),
                "action_mask": mask,
            }
        }


def episode_of(env, policy=None, **config):
    return data_of(
        visualizer.load(policy, env=env, env_config=config).rollout(record=True).episodes[0]
    )


@pytest.mark.parametrize("side", SIDES)
def test_players_share_one_board_in_their_own_colours(side):
    run = visualizer.load("constant:1", env=Noughts, env_config={"side": side})
    with pytest.warns(UserWarning, match="what the agents see"):
        frames = decode((result := run.rollout(save_video=True)).folder / "episode_000.mp4")
    assert len(frames) == result.totals["steps"][0] + 1
    for time, frame in enumerate(frames):
        cells = frame[110:480:152, 88:480:152].reshape(9, 3).astype(int)
        expected = [(RED, GREEN)[k % 2] if k < time else (40, 45, 56) for k in range(9)]
        assert np.abs(cells - expected).max() < 12


def test_the_chosen_action_is_named_and_neither_masks_nor_constants_are_charted():
    episode = episode_of(Noughts, "constant:1", side="as it is")
    assert [dict(each.actions) for each in Dashboard(episode).moments()][1]["o"] == "mark"
    names, _ = Overview(episode).chosen(99)
    assert names == ["return", *(f"observation.board.{k // 3}.{k % 3}" for k in range(5))]


def seeing(space, see, info=lambda time: {}):
    class Env(Counter):
        observation_space, action_space = space, Discrete(4)

        def observe(self):
            return {a: see(self.time, k) for k, a in enumerate(self.possible_agents)}

        def step(self, actions):
            return *super().step(actions)[:4], dict.fromkeys(actions, info(self.time))

    return Env


def test_an_image_is_drawn_as_it_is():
    env = seeing(
        Box(0, 255, (8, 8, 3), np.uint8), lambda t, k: np.full((8, 8, 3), [40 * t, 9, 99], "u1")
    )
    stage = Stage(episode_of(env, agents=["a"]))
    assert [each[200, 200].tolist() for each in stage.pictures()] == [
        [40 * t, 9, 99] for t in range(6)
    ]


def test_each_player_has_its_own_hand_of_cards():
    env = seeing(MultiBinary(52), lambda t, k: np.eye(52, dtype="i1")[13 * k + t])
    stage = Stage(episode_of(env, agents=["a", "b"]))
    first = next(stage.pictures())
    assert stage.what == "cells"
    assert first[45, 28].tolist() == [59, 111, 212]
    assert first[45 + 22, 320 + 28].tolist() == [230, 126, 34]


@pytest.mark.parametrize("info", [lambda t: {"pos": (t, 2)}, lambda t: {"x": t, "y": 2}])
def test_positions_are_drawn_as_a_map(info):
    stage = Stage(
        episode_of(seeing(Box(0, 1, (1,)), lambda *_: np.zeros(1, "f"), info), agents=["a"])
    )
    places = [np.argwhere((each == (59, 111, 212)).all(axis=2)) for each in stage.pictures()]
    rows, columns = np.transpose([each.mean(axis=0) for each in places[1:]])
    assert stage.what == "a map"
    assert np.ptp(rows) < 1
    assert np.diff(columns) == pytest.approx([99] * 4, abs=2)


def test_a_trail_shows_the_last_thirty_steps():
    env = seeing(Box(0, 1, (1,)), lambda *_: np.zeros(1, "f"), lambda t: {"pos": (t, 0)})
    *_, last = Stage(episode_of(env, agents=["a"], length=100)).pictures()
    columns = (last[..., 2] > 120)[40:].any(axis=0).nonzero()[0]  # below the caption
    # The 99 steps span 396 pixels, and the agent's dot reaches 9 pixels past its trail.
    assert np.ptp(columns) == pytest.approx(30 * 4 + 9, abs=2)
