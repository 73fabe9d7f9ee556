"""Scratch space, memory and pages stay in proportion."""

import gc
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from support import decode, toy

import visualizer
from visualizer.analyses.rollout.files.videos import Videos
from visualizer.render import player
from visualizer.render.video.dashboard import Dashboard
from visualizer.system.randomness import RandomStreams


def test_large_frames_take_about_as_much_scratch_space_as_their_videos(command, monkeypatch):
    sizes, usual = [], Videos.add_episode

    def measure(output, episode):
        sizes.append(sum(path.stat().st_size for path in output.folder.scratch.iterdir()))
        usual(output, episode)

    monkeypatch.setattr(Videos, "add_episode", measure)
    video = ["--save-video", "--style", "fast", "--save-dir", "out"]
    command(*toy("Scenic", length=20), "--episodes", 3, *video)
    assert max(sizes) < 2 * sum(path.stat().st_size for path in Path("out").glob("*.mp4"))
    frames = decode("out/episode_002.mp4")
    assert frames.shape == (21, 302, 404, 3)
    colours = [[200, 20 + 4 * time, 60] for time in range(21)]
    np.testing.assert_allclose(frames[:, :300, :400].mean(axis=(1, 2)), colours, atol=4)


def test_a_recording_of_large_frames_is_exact():
    env = toy_envs.Scenic({})
    env.reset(seed=0)
    result = visualizer.load(env=toy_envs.Scenic).rollout(save_video=True)
    assert np.array_equal(result.episodes[0].frames[0], env.map_to_colors())


@pytest.mark.parametrize(("limit", "saying"), [(150_000, "at 1/2 of"), (400_000, "first 1 ep")])
def test_the_player_keeps_its_limit(command, monkeypatch, limit, saying):
    monkeypatch.setattr(player, "MAX_BYTES", limit * 3)
    assert saying in command(*toy("Scenic"), "--episodes", 2, "--html", "--save-dir", "out")
    page = Path("out/replay.html")
    assert page.stat().st_size <= limit * 3
    assert page.read_text().count('json" data-episode=') == 1


def test_the_memory_of_a_dashboard_does_not_grow_with_the_steps():
    def peak(steps):
        run = visualizer.load(env=toy_envs.Factory, env_config={"length": steps, "agents": ["a"]})
        episode = run.rollout().episodes[0]
        tracemalloc.start()
        count = sum(1 for _ in Dashboard(episode._data).moments())
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == steps + 1
        return found

    usual = gc.get_threshold()
    gc.set_threshold(700)  # Garbage that waits to be collected would look like growth.
    try:
        peak(5)  # The fonts are loaded only once.
        short, long = peak(300), peak(3000)
    finally:
        gc.set_threshold(*usual)
    assert long < 1.1 * short


def test_wide_actions_are_not_drawn_far_ahead():
    streams = RandomStreams(range(8), "policy")
    tracemalloc.start()
    drawn = streams.uniform("a", 0, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * drawn.nbytes


def test_drawing_ahead_changes_no_number(monkeypatch):
    def draws():
        streams = RandomStreams([4, 5], "policy")
        return np.array([streams.uniform("a", time, 3) for time in range(5, 70)])

    ahead = draws()
    monkeypatch.setattr(RandomStreams, "MAX_NUMBERS", 1)
    assert np.array_equal(draws(), ahead)


def test_agents_get_the_same_numbers_whoever_acts_with_them():
    together, alone = RandomStreams([4, 5], "policy"), RandomStreams([4, 5], "policy")
    for time in range(70):
        agents = [("a", "b", "c"), ("c", "a"), ("a", "b", "c"), ("b", time)][time % 4]
        expected = np.concatenate([alone.uniform(each, time, 2) for each in agents])
        assert np.array_equal(together.uniform_of_all(agents, time, 2), expected)


def test_tables_and_recordings_without_frames(command, monkeypatch):
    run = visualizer.load(env=toy_envs.Painted)
    expected = run.rollout(12).episodes[11].table
    command(*toy("Painted"), "--record", "--no-frames", "--save-video", "--save-dir", "filmed")
    assert len(decode("filmed/episode_000.mp4")) == 6
    monkeypatch.setattr(toy_envs.Painted, "map_to_colors", lambda _: pytest.fail("rendered"))
    assert run.rollout(12, frames=False).episodes[11].table.equals(expected)
    command(*toy("Painted"), "--record", "--html", "--no-frames", "--save-dir", "out")
    for folder in ("out", "filmed"):
        with pytest.raises(visualizer.UserError, match="made with frames=False"):
            _ = visualizer.open(folder).episodes[0].frames
