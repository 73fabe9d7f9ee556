"""Envs that give their picture in untidy ways."""

import numpy as np
import pytest
import toy_envs
from support import decode, finish, start_fresh

import visualizer


def frames_of(env, **keywords):
    visualizer.load(env=env).rollout(save_video=True, style="fast", save_dir="out", **keywords)
    return np.array(decode("out/episode_000.mp4")).astype(int)


class Unseen(toy_envs.Counter):
    map_to_colors = None
    steps = 0

    def step(self, actions):
        self.steps += 1
        return super().step(actions)


class Late(Unseen):
    def render(self):
        return np.full((4, 4, 3), 250 // self.steps, np.uint8)


class Drawn(Unseen):
    def render(self):
        import pygame

        self.screen = pygame.Surface((6, 2))
        self.screen.fill((40 * self.steps, 0, 0))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_render_that_works_only_after_a_step():
    grey = frames_of(Late, episodes=2).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(grey, [250, 250, 125, 83, 62, 50], atol=4)


def test_a_render_that_draws_on_a_surface_and_returns_nothing():
    frames = frames_of(Drawn, scale=8)
    assert frames.shape == (6, 16, 48, 3)
    np.testing.assert_allclose(frames[:, 8, 8, 0], np.arange(6) * 40, atol=4)


@pytest.mark.parametrize("game", ["classic.rps_v2", "butterfly.cooperative_pong_v6"])
@pytest.mark.parametrize("maker", ["env", "parallel_env"])
def test_pettingzoo_games_made_without_a_render_mode(game, maker):
    frames = frames_of(f"pettingzoo.{game}:{maker}", horizon=6)
    assert len(frames) == 7
    assert np.abs(frames[-1] - frames[0]).max() > 100


def test_a_close_that_fails_is_a_warning():
    class Stuck(toy_envs.Counter):
        def close(self):
            raise OSError("no window")

    with pytest.warns(UserWarning, match=r"close\(\) raised OSError\('no window'\)"):
        assert len(visualizer.load(env=Stuck).rollout(episodes=2).metrics) == 2


@pytest.mark.slow
def test_pygame_says_nothing_of_sound(monkeypatch):
    monkeypatch.delenv("SDL_AUDIODRIVER", raising=False)
    env = "pettingzoo.butterfly.cooperative_pong_v6:env"
    assert "ALSA" not in finish(start_fresh("--random", "--env", env, "--horizon", 2))
