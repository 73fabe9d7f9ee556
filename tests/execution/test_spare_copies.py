"""A copy of the env that has passed the watch plays the next batch too, if it hides nothing."""

import gc
import sys
from pathlib import Path

import pytest

import visualizer

GAME = """
import sqlite3, weakref, gymnasium, numpy as np

MADE = []

class Game(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    metadata = {{"render_modes": ["rgb_array"]}}

    def __init__(self, config=None):
        MADE.append(weakref.ref(self))
        self.rng = np.random.default_rng(99)
        {made}

    def reset(self, *, seed=None, options=None):
        if {is_seeded}:
            self.rng = np.random.default_rng(seed)
        return 0, {{}}

    def step(self, action):
        {stepped}
        return 0, self.rng.random() + np.random.random(), True, False, {{}}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    {more}
"""


def game(made="pass", stepped="pass", more="", is_seeded="seed is not None"):
    Path("game.py").write_text(GAME.format(**locals()))
    run = visualizer.load(env="game:Game")
    sys.modules["game"].MADE.clear()
    return run, sys.modules["game"].MADE


def test_later_batches_play_in_the_same_copies_and_give_the_episodes_of_a_plain_loop():
    run, made = game()
    result = run.rollout(96, cores=1, frames=False)
    assert result.info["plan"]["batch_size"] == 32
    assert len(made) == 32 + 2  # Each later batch makes one, to compare with.
    gc.collect()
    assert not any(each() for each in made)
    assert result.returns.equals(run.rollout(96, batch_size=1, frames=False).returns)


def test_the_seed_that_begins_a_plain_loop_is_played_in_a_new_copy():
    run, _ = game(is_seeded="seed")  # Seed 0 then goes on with the constructor's generator.
    result = run.rollout(seeds=[*range(1, 41), 0, *range(41, 64)], cores=1, frames=False)
    assert result.info["plan"]["batch_size"] == 32
    assert result.returns["return"][40] == run.rollout(frames=False).returns["return"][0]


NOT_AS_NEW = {
    "a log that grows": {"made": "self.log = []", "stepped": "self.log.append(action)"},
    "a closed object": {"made": "self.db = sqlite3.connect(':memory:')"},
    "one that play makes": {"made": "self.db = None", "stepped": "self.db = sqlite3.connect('')"},
    "a close of its own": {"more": "def close(self): pass"},
}


@pytest.mark.parametrize("parts", NOT_AS_NEW.values(), ids=NOT_AS_NEW)
def test_a_copy_that_may_hide_something_plays_only_one_episode(parts):
    run, made = game(**parts)
    assert run.rollout(96, cores=1, frames=False).info["plan"]["batch_size"] == 32
    assert len(made) == 96


def test_a_copy_that_has_drawn_is_not_used_again():
    run, made = game()
    run.rollout(64, cores=1, record=True)
    assert len(made) == 64
