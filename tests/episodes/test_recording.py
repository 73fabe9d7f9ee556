import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy_envs
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES, decode, modules_imported_by

import visualizer

VERSION_1 = FIXTURES / "recording_v1"
NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    agents=st.lists(NAMES, min_size=1, max_size=3, unique=True),
    info=st.dictionaries(NAMES, st.integers(-9, 9), max_size=2),
    length=st.sampled_from([1, 2, 127, 128, 129, 249, 250, 251, 300]),  # blocks hold 250 steps
    seed=st.integers(0, 2**31),
)
@pytest.mark.slow
def test_what_was_played_is_what_is_read(agents, info, length, seed):
    config = {"agents": agents, "info": info, "length": length}
    result = visualizer.load(env=toy_envs.Painted, env_config=config).rollout(
        seed=seed, record=True
    )
    episode = visualizer.open(result.folder / "episode_000.npz")
    assert (episode.seed, episode.steps) == (seed, length)
    assert episode.frames[:, 0, 0, 0].tolist() == [20 * step % 256 for step in range(length + 1)]
    for number, agent in enumerate(agents, 1):
        own = episode.table[episode.table["agent"] == agent]
        assert own["step"].tolist() == list(range(length))
        assert own["reward"].tolist() == (own["action"] * number).tolist()
        assert own["reward"].sum() == episode.returns[agent]
        assert all((own[f"info_{key}"] == value).all() for key, value in info.items())


def test_version_1_opens_whole():
    result = visualizer.open(VERSION_1)
    (episode,) = result.episodes
    assert episode.frames.shape == (13, 16, 38, 3)
    assert list(episode.returns.values()) == result.returns["return"].tolist()
    assert (
        episode.table["action"].tolist()
        == pd.read_csv(VERSION_1 / "actions.csv")["action"].tolist()
    )
    assert (
        episode.table["reward"].tolist()
        == pd.read_csv(VERSION_1 / "rewards.csv")["reward"].tolist()
    )
    np.testing.assert_allclose(episode.table.filter(like="probability").sum(axis=1), 1, atol=1e-5)
    assert episode.metrics["equality"] == pytest.approx(result.metrics["equality"][0])
    assert len(decode(episode.save("clip.mp4"))) == 13


@pytest.mark.parametrize(
    "arguments", [["replay", VERSION_1, "--save-video"], ["metrics", VERSION_1 / "rewards.csv"]]
)
def test_reading_needs_no_ray_torch_or_env(arguments):
    assert not {"ray", "torch", "dilemmas"} & modules_imported_by(*arguments, "--save-dir", "out")


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-40], lambda data: b"", lambda data: data[:200] + bytes(60) + data[260:]],
    ids=["cut short", "empty", "overwritten"],
)
def test_a_damaged_recording(command, damage):
    Path("episode.npz").write_bytes(damage((VERSION_1 / "episode_000.npz").read_bytes()))
    command.refuses("replay", "episode.npz", saying="is damaged")


def test_a_newer_format(command):
    np.savez("episode.npz", header=np.frombuffer(b'{"format_version": 2}', np.uint8))
    command.refuses("replay", "episode.npz", saying="newer format version")
    folder = Path(shutil.copytree(VERSION_1, "copy"))
    (folder / "run.json").write_text(json.dumps({"format_version": 2}))
    command.refuses("replay", folder, saying="newer format version")


def test_a_folder_with_no_recordings(command):
    command.refuses("replay", ".", saying=["holds no recordings", "--record"])


def test_episodes_past_the_recorded_ones_are_played_again():
    result = visualizer.load(env=toy_envs.Gambler).rollout(12)
    assert list(result.episodes[11].returns.values()) == pytest.approx(
        result.returns["return"].tail(3)
    )
    with pytest.raises(visualizer.UserError, match="randomness that its seed does not set"):
        visualizer.load(env=toy_envs.Unseeded).rollout(12).episodes[11]
