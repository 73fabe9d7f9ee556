"""Options are said once, in visualize-rllib.toml, and a missing script is asked about once."""

import io
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from ray.tune.registry import _global_registry
from support import rows, run_file

import visualizer
from visualizer.cli import asking
from visualizer.options.project import NAME, project_options

TRAIN = """
import toy_envs
from ray.tune.registry import register_env

register_env("counting", toy_envs.Counter)
"""
PROJECT = """
import = ["src/train.py"]
env = "counting"
episodes = 3
deterministic = true

[env-config]
length = 2
"""


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setattr(_global_registry, "_to_flush", {})
    Path("src/deep").mkdir(parents=True)
    Path("src/train.py").write_text(TRAIN)
    Path(NAME).write_text(PROJECT)


def test_the_command_line_and_python_read_it_from_a_folder_below(command, monkeypatch):
    monkeypatch.chdir("src/deep")
    command("--random", "--save-dir", "out")
    assert [row["steps"] for row in rows("out/totals.csv")] == ["2"] * 3
    assert visualizer.load().rollout().totals["steps"].tolist() == [2] * 3
    assert len(visualizer.evaluate([visualizer.load("constant:1"), "idle"]).by_episode) == 6


def test_flags_take_the_place_of_its_values_and_of_those_that_would_contradict_them(command):
    command("--random", "--seeds", "4,9", "--sample", "--env-config", "{}", "--save-dir", "out")
    assert [(row["seed"], row["steps"]) for row in rows("out/totals.csv")] == [
        ("4", "5"),
        ("9", "5"),
    ]
    assert len(visualizer.load().rollout(1).totals) == 1


def test_the_bundled_run_is_no_part_of_the_project(command):
    command("demo", "--horizon", 2, "--save-dir", "out")
    assert run_file("out")["seeds"] == [0]


def test_paths_start_from_the_file_and_names_stay(monkeypatch):
    for name in ("bot.py", "counting.py", "runs/old/params.json", "venv/bin/python"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path(NAME).write_text(
        "import = 'src.train'\nenv = 'counting'\npython = 'venv'\n"
        "policy-map = { a = 'bot.py:act', b = 'bot:act', c = 'runs/old@3::main', d = 'src' }"
    )
    monkeypatch.chdir("src")
    assert project_options() == {
        "imports": ("train.py",),
        "env": "counting",
        "python": "../venv",
        "policy_map": {
            "a": "../bot.py:act",
            "b": "../bot.py:act",
            "c": "../runs/old@3::main",
            "d": "src",
        },
    }


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("seed = 1\n\nimports = ['a.py']", ["line 3", "'imports'", "nearest is 'import'"]),
        ("[env_config]\nsize = 1", ["line 1", "nearest is 'env-config'"]),
        ("# many\nepisodes = 'ten'", ["line 2", "whole number"]),
        ("episodes = 0", ["line 1", "at least 1"]),
        ("deterministic = 'yes'", ["line 1", "true or false"]),
        ("seed = 1\nimport = [train.py]", ["line 2"]),
        ("env-config = '{size: 1}'", ["line 1", "not JSON"]),
        ("[metrics]\nlate = 'infos:late'", ["line 2", "starts with info:"]),
        ("[metrics]\nlate = 'info:late'\nimport = ['a.py']", ["line 3", "above the first table"]),
    ],
)
def test_a_mistake_gets_its_line(command, text, saying):
    Path(NAME).write_text(text)
    command.refuses("--random", saying=[NAME, *saying])


def test_it_is_read_as_editors_save_it(command):
    clean = project_options()
    Path(NAME).write_bytes(PROJECT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert project_options() == clean
    Path(NAME).write_text(PROJECT, "utf-16")
    command.refuses("--random", saying="not UTF-8")


def test_the_file_of_a_stranger_in_a_public_folder_is_not_read(monkeypatch):
    Path.cwd().chmod(0o1777)
    assert project_options()
    monkeypatch.setattr(os, "getuid", lambda: Path(NAME).stat().st_uid + 1)
    assert project_options() == {}


def test_a_file_that_comes_with_an_archive_is_not_read(command):
    shutil.copytree(Path(visualizer.__file__).parent / "demo", "packed/run")
    Path("packed/run", NAME).write_text("no-such-key = 1")
    Path("packed", NAME).write_text("no-such-key = 1")
    Path(NAME).unlink()
    command(shutil.make_archive("run", "zip", "packed"), "--horizon", 2)


def answering(monkeypatch, *answers):
    monkeypatch.setattr(asking, "_has_terminal", lambda: True)
    monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{each}\n" for each in answers)))


PLAY = ("--random", "--env", "counting", "--save-dir", "out")


def test_with_no_terminal_the_command_and_the_line_are_printed(command, monkeypatch):
    Path(NAME).unlink()
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\ny\n"))
    command.refuses(*PLAY, saying=['import = ["src/train.py"]', "out --import src/train.py"])
    assert "train" not in sys.modules


@pytest.mark.parametrize("answer", ["", "n", "maybe"])
def test_only_yes_runs_the_script(command, monkeypatch, answer):
    Path(NAME).unlink()
    answering(monkeypatch, answer)
    command.refuses(*PLAY, saying="Run src/train.py")
    assert "train" not in sys.modules


@pytest.mark.parametrize("writes", [True, False])
def test_one_answer_plays_and_another_remembers(command, monkeypatch, writes):
    Path(NAME).write_text(kept := "[metrics]\nlarge = 'info:big'\n")
    answering(monkeypatch, "y", "yes" if writes else "")
    assert "large (sum)" in command(*PLAY)
    line = {"import": ["src/train.py"]} if writes else {}
    assert tomllib.loads(Path(NAME).read_text()) == tomllib.loads(kept) | line
