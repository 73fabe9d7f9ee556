"""Filming only the best, worst or median episode."""

from pathlib import Path

import pandas as pd
import pytest
import toy_envs
from support import decode, interrupted_after, run_file, tables, toy

import visualizer

MANY = [*toy("Gambler"), "--episodes", 9, "--batch-size", 4]


def test_only_the_picked_episodes_are_filmed_and_recorded(command):
    picks = ["--pick", "worst", "--pick", "median", "--pick", "best", "--metric", "return:b"]
    printed = command(*MANY, *picks, "--save-dir", "out")
    command(*MANY, "--save-video", "--metric", "return:b", "--save-dir", "all")
    assert tables("out") == tables("all")
    ranked = pd.read_csv("out/returns.csv").query("agent == 'b'").sort_values("return")["episode"]
    wanted = dict(zip(("worst", "median", "best"), ranked.iloc[[0, 4, 8]], strict=True))
    assert {name: each.number for name, each in visualizer.open("out").picked.items()} == wanted
    names = {f"episode_{k:03}.{ending}" for k in wanted.values() for ending in ("mp4", "npz")}
    assert {path.name for path in Path("out").glob("episode*")} == names
    assert names < set(run_file("out")["files"])
    for video in Path("out").glob("*.mp4"):
        assert (decode(video) == decode(Path("all", video.name))).all()
    assert "Picked" in printed


def test_an_interrupted_run_picks_among_all_episodes(command):
    command(*MANY, "--pick", "best", "--maps", "--position", "big", "--save-dir", "whole")
    picking = [*MANY, "--pick", "best", "--maps", "--position", "big", "--save-dir", "out"]
    with interrupted_after(1):
        command(*picking, status=130)
    command(*picking, "--resume")
    assert tables("out") == tables("whole")
    assert run_file("out")["files"] == run_file("whole")["files"]


def test_a_notebook_and_the_player_show_the_picked_one():
    result = visualizer.load(env=toy_envs.Painted).rollout(pick="best", html=True)
    best = result.metrics["collective_return"].idxmax()
    assert (len(result.metrics), result.picked["best"].number) == (100, best)
    assert f"data-episode=&quot;{best}&quot;" in result._repr_html_()
    assert (result.folder / "replay.html").read_text().count('json" data-episode=') == 1


def test_a_tie_and_an_env_with_no_picture_are_warnings(command):
    printed = command(*toy("Counter"), "--episodes", 3, "--pick", "best", "--without", "*")
    assert "nothing to go by" in printed
    assert "no picture" in printed


@pytest.mark.parametrize("picks", [["best"], ["worst", "median"]])
def test_an_env_that_does_not_repeat_itself_keeps_its_candidates(command, picks):
    picking = [*toy("Unseeded"), "--episodes", 9, "--batch-size", 4, "--save-dir", "out"]
    picking += [word for name in picks for word in ("--pick", name)]
    with interrupted_after(1):
        command(*picking, status=130)
    command(*picking, "--resume")
    result = visualizer.open("out")
    ranked = result.metrics["collective_return"].sort_values().tolist()
    for name, episode in result.picked.items():
        wanted = ranked[{"worst": 0, "median": 4, "best": 8}[name]]
        assert episode.table["reward"].sum() == pytest.approx(wanted)
    assert (
        len(list(Path("out").glob("*.mp4"))) == len(list(Path("out").glob("*.npz"))) == len(picks)
    )


def test_chance_that_the_trial_episode_does_not_show_is_refused():
    class Seldom(toy_envs.Unseeded):
        def step(self, actions):
            kind = toy_envs.Unseeded if self.episode_seed < 100 else toy_envs.Counter
            return kind.step(self, actions)

    with pytest.raises(visualizer.UserError, match="went another way"):
        visualizer.load(env=Seldom).rollout(5, pick="best")


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        ([*MANY, "--pick", "first"], "best, worst, median"),
        ([*MANY, "--pick", "best", "--steps", 9], "--steps"),
    ],
)
def test_refusals(command, arguments, saying):
    command.refuses(*arguments, saying=saying)
