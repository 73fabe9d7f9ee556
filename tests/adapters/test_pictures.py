"""Envs that give their picture in untidy ways."""

import io

import numpy as np
import pytest
import toy_envs
from PIL import Image
from support import decode, finish, start_fresh

import visualizer
from visualizer.adapters.text_picture import TextPainter


def frames_of(env, **keywords):
    visualizer.load(env=env).rollout(save_video=True, style="fast", save_dir="out", **keywords)
    return np.array(decode("out/episode_000.mp4")).astype(int)


class Unseen(toy_envs.Counter):
    map_to_colors = None
    steps = property(lambda self: self.time)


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


def first_frames(render, **attributes):
    env = type("Shown", (Unseen,), {"render": render, **attributes})
    return visualizer.load(env=env).rollout(horizon=2).episodes[0].frames


class Board:
    def __str__(self):
        return "x.o\n.x."


@pytest.mark.parametrize(
    ("render", "attributes"),
    [
        (lambda _: print("x.o\n.x."), {}),
        (lambda _: print("old\x1b[2J\x1b[Hx.o\r\n.x."), {}),
        (lambda _: b"x.o\n.x.", {}),
        (lambda _: io.StringIO("x.o\n.x.\n"), {}),
        (lambda _: ["x.o", ".x."], {}),
        (lambda _: ["...\n...", "x.o\n.x."], {}),
        (lambda _: np.array(["x.o", ".x."]), {}),
        (lambda _: Board(), {}),
        (lambda _, mode=None: print(Board()) if mode == "human" else None, {}),
        (
            lambda self: str(Board()) if self.render_mode == "ansi" else None,
            {"metadata": {"render_modes": ["human", "ansi"]}, "render_mode": None},
        ),
    ],
)
def test_text_in_any_form_gives_the_same_picture(render, attributes, capsys):
    expected = TextPainter().draw("x.o\n.x.")
    assert (first_frames(render, **attributes) == expected).all()
    assert (expected != TextPainter().draw("x.o\n.o.")).any()
    assert "x.o" not in capsys.readouterr().out


def test_text_has_its_colours_and_a_fixed_width():
    picture = TextPainter().draw("iii\x1b[41m \x1b[0m\nWWW\x1b[42m \x1b[0m\n日.\x1b[44m \x1b[0m")
    colors = [(255, 105, 97), (96, 214, 120), (112, 160, 255)]
    columns = [
        np.flatnonzero((picture == each).all(axis=2).any(axis=0)).tolist() for each in colors
    ]
    assert columns[0] == columns[1] == columns[2] != []


def test_a_large_text_grows_the_picture_up_to_a_limit():
    painter = TextPainter()
    assert painter.draw("a").shape == painter.draw("ab\n" * 12).shape
    with pytest.warns(UserWarning, match="first 100 lines and 200 columns"):
        assert painter.draw(("a" * 5000 + "\n") * 500).shape == (1532, 1632, 3)


def draws(ending):
    def render(self):
        import matplotlib.pyplot as plt

        plt.gcf().set_size_inches(0.4, 0.2)
        plt.gcf().figimage(np.full((20, 20, 3), 60 * self.steps + self.episode_seed, np.uint8))
        return ending(plt)

    return render


@pytest.mark.parametrize(
    "ending",
    [
        lambda plt: plt.pause(1000),
        lambda plt: plt.show(),
        lambda plt: [plt.ion(), plt.draw(), plt.pause(1000), plt.clf()].clear(),
        lambda plt: plt.close(),
        lambda plt: plt.gcf(),
        lambda plt: None,
    ],
)
def test_pyplot_figures_are_pictures_and_each_episode_has_its_own(ending):
    import matplotlib.pyplot as plt

    own = plt.figure()
    env = type("Shown", (Unseen,), {"render": draws(ending)})
    for episode in visualizer.load(env=env).rollout(2, horizon=2).episodes:
        assert episode.frames.shape == (3, 20, 40, 3)
        assert (episode.frames[:, 10, 10, 0] - episode.seed).tolist() == [0, 60, 120]
    assert (plt.get_fignums(), own.images, plt.isinteractive()) == ([own.number], [], False)
    plt.close(own)


def test_a_figure_that_the_env_holds():
    import matplotlib.pyplot as plt

    class Holding(Unseen):
        def __init__(self, config):
            super().__init__(config)
            self.figure, self.axes = plt.subplots(figsize=(0.4, 0.4))

        def render(self):
            self.axes.set_facecolor((self.steps / 5, 0, 0))
            self.figure.show()

    frames = visualizer.load(env=Holding).rollout(2).episodes[1].frames
    assert frames[:, 20, 20, 0].tolist() == [0, 51, 102, 153, 204, 255]
    assert not plt.get_fignums()


RED = np.zeros((6, 8, 3), np.uint8) + np.uint8([200, 0, 0])
GREY = np.full((6, 8), 90, np.uint8)
HALF_CLEAR = np.dstack([RED, np.uint8([[255]] * 3 + [[0]] * 3).repeat(8, axis=1)])


@pytest.mark.parametrize(
    ("given", "top", "bottom"),
    [
        (Image.fromarray(RED), [200, 0, 0], None),
        (Image.fromarray(RED).quantize(), [200, 0, 0], None),
        ([RED // 2, RED], [200, 0, 0], None),
        ([Image.fromarray(RED // 2), Image.fromarray(RED)], [200, 0, 0], None),
        (np.stack([RED // 2, RED]), [200, 0, 0], None),
        (RED.tolist(), [200, 0, 0], None),
        (RED.transpose(2, 0, 1), [200, 0, 0], None),
        (GREY, [90] * 3, None),
        ([GREY // 2, GREY], [90] * 3, None),
        (np.dstack([GREY, GREY * 0 + 255]), [90] * 3, None),
        (np.dstack([RED, GREY * 0]), [200, 0, 0], None),
        (HALF_CLEAR, [200, 0, 0], [255] * 3),
        (HALF_CLEAR / 255, [200, 0, 0], [255] * 3),
    ],
)
def test_pixels_in_any_form(given, top, bottom):
    frames = first_frames(lambda _: given)
    assert frames.shape == (3, 6, 8, 3)
    assert frames[-1, [0, -1], 0].tolist() == [top, bottom or top]


def test_the_inner_picture_where_a_wrapper_raises(command, shared):
    module = shared / "untidy/wrapper_render/walk.py"
    video = ["--save-video", "--style", "fast", "--save-dir", "out"]
    printed = command("--random", "--import", module, "--env", "walk:make", *video)
    assert "never called in training" in printed
    assert "one colour" not in printed
    grey = decode("out/episode_000.mp4").mean(axis=(1, 2, 3))
    np.testing.assert_allclose(grey, np.arange(6) * 40, atol=4)


@pytest.mark.parametrize(("level", "cause"), [(0, "SDL_VIDEODRIVER"), (255, "somewhere else")])
def test_a_blank_video_gets_a_warning(level, cause):
    env = type("Blank", (Unseen,), {"render": lambda _: np.full((4, 4, 3), level, np.uint8)})
    with pytest.warns(UserWarning, match=f"one colour .{level}, {level}, {level}.*{cause}"):
        frames_of(env)
