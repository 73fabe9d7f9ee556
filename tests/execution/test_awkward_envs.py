"""Envs that exit, fork, print, change the directory or return the wrong things."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from support import COMMAND, finish, rows, run_file, start_fresh, toy

import visualizer
from visualizer.adapters import vector_env


@pytest.mark.parametrize("when", ["at once", "in a step"])
def test_an_env_that_exits_fails_the_run(command, when):
    assert "SystemExit" in command(*toy("Awkward", exit=when), status=1)


@pytest.mark.parametrize("place", [["--save-dir", "out"], []])
def test_an_env_may_change_the_directory(command, tmp_path, place):
    (elsewhere := tmp_path / "assets").mkdir()
    command(*toy("Awkward", chdir=str(elsewhere)), "--save-video", *place)
    assert Path.cwd() == tmp_path
    assert len(list(tmp_path.glob("out/*.mp4" if place else "rollouts/*/*.mp4"))) == 1
    assert not list(elsewhere.iterdir())


def test_a_module_that_changes_the_directory_plays_there(tmp_path):
    Path("assets").mkdir()
    Path("assets/length").write_text("3")
    Path("moving.py").write_text(
        "import os, toy_envs\nos.chdir('assets')\n"
        "def make(config): return toy_envs.Counter({'length': int(open('length').read())})"
    )
    visualizer.load(env="moving:make", imports="moving.py").rollout(save_dir="out")
    assert rows(tmp_path / "out/social_metrics.csv")[0]["steps"] == "3"


@pytest.mark.slow
def test_an_envs_forked_children_end_on_sigterm():
    printed = finish(start_fresh(*toy("Awkward", forks=True, length=1), "--save-dir", "out"))
    assert "Traceback" not in printed
    assert float(rows("out/returns.csv")[0]["info_status"]) == -15


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ({"reward": [1, 2]}, "the reward [1, 2], which is not one number"),
        ({"reward": "1.5"}, "the reward '1.5', which is not one number"),
        ({"reward": {"x": 1}}, "not one number"),
        ({"infos": [{}, {}]}, "a list where a multi-agent env gives a dict of infos"),
    ],
)
def test_what_a_step_returns_is_checked(command, config, saying):
    command.refuses(*toy("Awkward", **config), saying=saying)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["closed", "unread"])
def test_a_run_needs_no_reader(how):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": writer, "stderr": writer}
    if how == "closed":
        streams = {"preexec_fn": lambda: os.closerange(1, 3)}
    arguments = [*map(str, toy("Awkward", prints=True)), "--save-dir", "out"]
    subprocess.run([*COMMAND, *arguments], check=True, timeout=120, **streams)
    os.close(writer)
    assert run_file("out")["complete"]


@pytest.mark.parametrize(
    ("brightest", "expected"),
    [([1.0, 1.000001, 0.2], [255, 255, 51]), ([0.0, 200.0, 1.0], [0, 200, 1])],
)
def test_the_range_of_float_pictures_is_decided_once(brightest, expected):
    run = visualizer.load(env=toy_envs.Glowing, env_config={"brightest": brightest, "length": 2})
    assert np.max(run.rollout().episodes[0].frames, axis=(1, 2, 3)).tolist() == expected


def test_the_limit_on_agents_holds_for_each_episode(monkeypatch):
    run = visualizer.load(env=toy_envs.Crowds)
    together = run.rollout(5).returns
    monkeypatch.setattr(vector_env, "MAX_AGENTS", 6)
    assert run.rollout(5).returns.equals(together)
    monkeypatch.setattr(vector_env, "MAX_AGENTS", 3)
    with pytest.raises(visualizer.UserError, match="An episode has more than 3"):
        run.rollout(5)
