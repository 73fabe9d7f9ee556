import os
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
import toy_envs
from PIL import Image, ImageSequence
from support import COMMAND, decode, finish, start_fresh, toy

import visualizer
from visualizer.render.charts.film_strip import film_strip
from visualizer.render.video import encoding, lettering

PAINTED = [*toy("Painted"), "--save-video", "--save-dir", "out"]


def test_frames_have_the_envs_colours_in_crisp_cells(command):
    command(*PAINTED, "--style", "fast")
    video = decode("out/episode_000.mp4").astype(int)
    assert video.shape == (6, 60, 100, 3)
    for row, colour in enumerate(255 * np.eye(3)):
        assert abs(video[:, 20 * row + 2 : 20 * row + 18, 22:] - colour).mean() < 3
    np.testing.assert_allclose(video[:, 10, 10, 0], 20 * np.arange(6), atol=6)


def test_it_is_h264_that_browsers_play(command):
    command(*PAINTED, "--style", "fast", "--scale", 3, "--fps", 25)
    with av.open("out/episode_000.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 25)
        assert (stream.height, stream.width) == (10, 16)  # 9 by 15, padded


def test_the_panel_stands_beside_the_board_and_follows_play(command):
    command(*PAINTED)
    video = decode("out/episode_000.mp4").astype(int)
    assert 100 + 80 < video.shape[2] < 100 + 170
    assert abs(video[0, :, 100:] - video[-1, :, 100:]).max() > 100


@pytest.mark.parametrize("width", [90, 50, 20])
def test_a_number_is_set_smaller_to_fit_and_keeps_all_its_digits(width):
    def written(text, **place):
        area = np.full((17, width, 3), 99, np.uint8)
        lettering.write_number(area, text, 13, lettering.INK, **place)
        return abs(area.astype(int) - lettering.BACKGROUND).sum(axis=2)

    assert len({written(each).tobytes() for each in ("1234567", "8234567", "1234568")}) == 3
    assert written("7")[:, : width // 2].sum() == 0 < written("7").sum()
    assert written("7", at_left=True)[:, : width // 2].sum() == written("7").sum()


def test_which_episodes_and_how_long(command):
    command(*PAINTED, "--episodes", 5, "--video-every", 2, "--video-length", 3)
    videos = sorted(Path("out").glob("*.mp4"))
    assert [path.stem[-1] for path in videos] == ["0", "2", "4"]
    assert [len(decode(path)) for path in videos] == [4] * 3


def test_a_recording_gives_the_live_video(command):
    command("demo", "--horizon", 15, "--save-video", "--record", "--scale", 8, "--save-dir", "live")
    command("replay", "live", "--save-video", "--save-dir", "later")
    assert (decode("live/episode_000.mp4") == decode("later/episode_000.mp4")).all()


def test_a_gif_has_every_frame():
    episode = visualizer.load("demo").rollout(horizon=6).episodes[0]
    with Image.open(episode.save("clip.gif", style="fast", scale=1)) as gif:
        assert gif.n_frames == 7
        gif.seek(6)
        np.testing.assert_allclose(np.array(gif.convert("RGB")), episode.frames[6], atol=2)


def test_an_env_with_no_picture_gives_a_dashboard_that_grows(command):
    arguments = [*toy("Factory", length=300), "--save-video", "--record", "--style", "fast"]
    assert "the video shows its numbers over time" in command(*arguments, "--save-dir", "out")
    frames = decode("out/episode_000.mp4").astype(int)
    assert len(frames) == 301
    # The first plot has the returns, and those of agent b are orange once they are uncovered.
    orange = (frames[:, 34:138, 62:340, 0] - frames[:, 34:138, 62:340, 2] > 90).any(axis=1)
    reached = [orange[step].nonzero()[0].max() / 280 for step in (75, 150, 290)]
    assert reached == pytest.approx([0.25, 0.5, 0.97], abs=0.03)
    command("replay", "out", "--save-video", "--save-dir", "again")
    assert (decode("again/episode_000.mp4") == frames).all()


def test_too_large_a_frame_is_refused(command):
    command.refuses(*PAINTED, "--scale", 2000, saying=["8192", "--scale"])


@pytest.mark.slow
def test_a_window_needs_a_display():
    bare = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    assert "--render needs a display" in finish(
        start_fresh(*toy("Painted"), "--render", env=bare), 2
    )


WATCH = """
import sys, numpy, visualizer.cli
from matplotlib import pyplot

def look(_, pause=pyplot.pause):
    pause(0.01)
    canvas = pyplot.gcf().canvas
    canvas.draw()
    picture = numpy.array(canvas.buffer_rgba())[..., :3]
    shown.append(picture[len(picture) // 2, picture.shape[1] // 2].tolist() + [picture.sum()])

shown, pyplot.pause = [], look
status = visualizer.cli.run(sys.argv[1:])
numpy.save("shown", shown)
sys.exit(status)
"""


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="Xvfb is not installed")
@pytest.mark.slow
def test_the_window_shows_every_step():
    pytest.importorskip("tkinter")
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True) as screen:
        try:
            subprocess.run(
                [COMMAND[0], "-c", WATCH, *map(str, toy("Painted")), "--render", "--style", "fast"],
                env={**os.environ, "DISPLAY": f":{screen.stdout.readline().strip()}"},
                check=True,
            )
        finally:
            screen.terminate()
    shown = np.load("shown.npy")
    assert shown[:, :3].tolist() == [[0, 255, 0]] * 6
    assert len(set(shown[:, 3])) == 6


def test_a_comparison_saves_every_pair_of_one_seed_as_video():
    def played(length, **keywords):
        run = visualizer.load(env=toy_envs.Painted, env_config={"length": length})
        return run.rollout(style="fast", **keywords)

    with pytest.warns(UserWarning, match="seed 0, 5 have no partner"):
        comparison = visualizer.compare(played(2, episodes=5), played(4, episodes=5, seed=1))
    video = decode(comparison.save("both.mp4")).astype(int)
    assert video.shape == (4 * 5, 24 + 60, 100 + 6 + 100, 3)
    np.testing.assert_allclose(video[:5, 34, 10, 0], [0, 20, 40, 40, 40], atol=6)
    np.testing.assert_allclose(video[:5, 34, 116, 0], [0, 20, 40, 60, 80], atol=6)
    assert abs(video[2, :24, :100] - video[3, :24, :100]).max() > 50  # "ended"
    assert "first 3 of 4 pairs" in comparison._repr_html_()


def test_the_envs_frame_rate_counts_unless_one_is_given(command):
    def rate(path):
        with av.open(str(path)) as container:
            return container.streams.video[0].average_rate

    walkers = [*toy("Walkers"), "--save-video", "--record"]
    command(*walkers, "--save-dir", "own")
    command(*walkers, "--fps", 10, "--save-dir", "given")
    assert (rate("own/episode_000.mp4"), rate("given/episode_000.mp4")) == (4, 10)
    assert rate(visualizer.open("own").episodes[0].save("later.mp4")) == 4


@pytest.mark.parametrize(("length", "last"), [(3, 2000), (60, 100)])
def test_a_short_gif_holds_its_last_frame(command, length, last):
    command(
        *toy("Painted", length=length), "--save-video", "--video-format", "gif", "--save-dir", "out"
    )
    with Image.open("out/episode_000.gif") as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert durations == [100] * length + [last]


@pytest.mark.parametrize(("fps", "frames"), [(15, 90), (30, 180), (80, 480), (0.01, 8)])
def test_a_gif_lasts_as_long_as_its_frames_do(fps, frames):
    shades = [step % 200 * (fps > 1) for step in range(frames)]  # The slow one stands still.
    encoding._encode_gif(Path("a.gif"), [np.full((4, 4, 3), s, np.uint8) for s in shades], fps)
    with Image.open("a.gif") as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert sum(durations) == pytest.approx(1000 * frames / fps, abs=10)
    assert min(durations) >= 20


@pytest.mark.parametrize("height", [30, 32, 34])
def test_colours_stay_in_place_at_any_height(height):
    picture = np.zeros((height, 48, 3), np.uint8)
    picture[:, :24, 0] = picture[:, 24:, 2] = 200
    encoding.encode_mp4(Path("a.mp4"), [picture], 10)
    assert abs(decode("a.mp4")[0].astype(int) - picture).mean() < 6


def test_a_picture_that_changes_shape_is_not_squeezed(command):
    command(*toy("Growing"), "--save-video", "--style", "fast", "--save-dir", "out")
    is_white = decode("out/episode_000.mp4")[:2, :, :, 0] > 200
    assert is_white.any(axis=2).sum(axis=1).tolist() == [80, 40]


def test_a_sweep_tiles_one_seed_under_each_checkpoint(command):
    options = ["--horizon", 6, "--save-video", "--style", "fast", "--scale", 6]
    command("sweep", "demo", "--episodes", 1, *options, "--save-dir", "out")
    video = decode("out/sweep.mp4").astype(int)
    assert video.shape == (7, 2 * (24 + 96), 2 * 228 + 6, 3)
    for number, (top, left) in {0: (24, 0), 2: (24, 234), 14: (144, 0)}.items():
        command("demo", number, *options, "--save-dir", number)
        alone = decode(f"{number}/episode_000.mp4")
        assert abs(video[:, top : top + 96, left : left + 228] - alone).mean(axis=3).max() < 60
        assert video[0, top - 24 : top, left : left + 228].max() > 200  # its label


def test_a_film_strip():
    episode = (
        visualizer.load(env=toy_envs.KnownWalkers, env_config={"length": 3}).rollout().episodes[0]
    )
    chart = film_strip(episode._data, [0, 3], None)
    assert [axes.get_title("left") for axes in chart.axes] == ["step 0", "step 3"]
    np.testing.assert_array_equal(
        [axes.images[0].get_array() for axes in chart.axes], episode.frames[[0, 3]]
    )
    assert [text.xy for text in chart.axes[1].texts] == [(3.5 / 6, 2.5 / 4), (4.5 / 6, 0.5 / 4)]
    assert Image.open(episode.save("strip.png")).width > 1000
    assert episode.save("strip.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(visualizer.UserError, match="from 0 to 3"):
        episode.save("strip.png", steps=[4])


def test_a_film_strip_names_agents_that_face_somewhere():
    episode = visualizer.load("demo").rollout(horizon=2).episodes[0]
    (axes,) = film_strip(episode._data, [2], None).axes
    assert [text.get_text() for text in axes.texts] == list("01234")
