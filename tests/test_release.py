"""What each release offered, and the folders that it wrote, keep working."""

import html
import importlib
import inspect
import json
import pickle
import re
import shutil
from functools import reduce
from pathlib import Path

import pandas as pd
import pytest
from support import FIXTURES, run_file, tables, toy

import visualizer

FIRST, SECOND, THIRD = RELEASES = [FIXTURES / f"release_v{number}" for number in (1, 2, 3)]
INTERFACES = {each.name: json.loads((each / "interface.json").read_text()) for each in RELEASES}
SHORT = ["--episodes", 2, "--horizon", 20]
PER_STEP = ["--social-metrics", "--log-actions"]
SWEEP = ["sweep", "demo", "--checkpoints", "0,14", *SHORT, "--shapley", "--players", "agent-[01]"]
WALKERS = [*toy("KnownWalkers"), "--episodes", 3, "--maps", "--pick", "best", "--record"]
CROSSPLAY = ["crossplay", "demo@all", "random", "--episodes", 2, "--horizon", 10]
SCHELLING = ["schelling", "demo-restrained", "demo", "--episodes", 2, "--horizon", 10]
TWO_TRIALS = ["sweep", "demo", "demo-restrained", *SHORT, "--env-grid", '{"num_agents": [2, 5]}']
MIXED = ["demo", *SHORT, "--policy-map", "agent-0=demo-restrained", "--policy-map", "agent-1=@0"]
COPYING = ["--missing-agents-behaviour", "random_player_action", "--players", "agent-[23]"]
FACTORY = [*toy("Counter"), "--observation-noise", 0.1, "--missing-agents-behaviour", "random"]
EVALUATE = ["evaluate", "demo", "demo-restrained", "random", *SHORT]
EXPLAIN = ["explain", "demo", "--agent", "agent-0"]
COMPLETE = {
    FIRST / "rollout": ["demo", "--episodes", 2, "--horizon", 8, "--without", "agent-4", *PER_STEP],
    FIRST / "shapley": ["shapley", "demo", *SHORT, "--players", "agent-[012]"],
    FIRST / "sweep": SWEEP,
    SECOND / "rollout": [*MIXED, "--policy-map", "agent-2=random", *PER_STEP],
    SECOND / "picked": WALKERS,
    SECOND / "shapley": ["shapley", *MIXED, *COPYING, "--metric", "policy:shared"],
    SECOND / "sweep": TWO_TRIALS,
    SECOND / "crossplay": CROSSPLAY,
    SECOND / "schelling": SCHELLING,
    THIRD / "rollout": [*FACTORY, "--episodes", 2, "--series", "--record", "--without", "b"],
    THIRD / "takeover": ["demo", *SHORT, "--policy-map", "agent-1=@0", "--from-step", 5, *PER_STEP],
    THIRD / "evaluate": [*EVALUATE, "--env-grid", '{"num_agents": [2, 3]}', "--metric", "equality"],
    THIRD / "importance": [
        "explain",
        "demo",
        "--agent",
        "agent-0",
        "--episodes",
        2,
        "--horizon",
        2,
    ],
    THIRD / "what_if": [*EXPLAIN, "--step", 3, *SHORT],
}
# Wins were judged across seats, and what-if kept the env's luck.
MENDED = {
    "ratings.csv": ["elo"],
    "crossplay.csv": ["win", "draw", "loss"],
    "what_if.csv": ["value"],
}

UNFINISHED = [each.parent for each in sorted(FIXTURES.glob("release_*/*/.unfinished"))]


def released(section):
    return [
        pytest.param(name, entry, id=f"{release}-{name}")
        for release, interface in INTERFACES.items()
        for name, entry in interface[section].items()
    ]


@pytest.mark.parametrize(("package", "names"), released("names"))
def test_public_names(package, names):
    module = importlib.import_module(package)
    assert set(names) <= set(module.__all__)
    assert all(getattr(module, name) for name in names)


@pytest.mark.parametrize(("owner", "members"), released("members"))
def test_public_members(owner, members):
    cls = getattr(visualizer, owner)
    assert set(members) <= {*dir(cls), *getattr(cls, "__dataclass_fields__", ())}


@pytest.mark.parametrize(("name", "entry"), released("functions"))
def test_arguments_and_their_defaults(name, entry):
    parameters = dict(inspect.signature(reduce(getattr, name.split("."), visualizer)).parameters)
    parameters.pop("self", None)
    positional = [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert positional[: len(entry["positional"])] == entry["positional"]
    defaults = {
        key: "required" if each.default is each.empty else json.loads(json.dumps(each.default))
        for key, each in parameters.items()
    }
    assert {key: defaults[key] for key in entry["defaults"]} == entry["defaults"]
    assert "required" not in [defaults[key] for key in defaults.keys() - entry["defaults"]]


@pytest.mark.parametrize(("name", "flags"), released("flags"))
def test_flags(command, monkeypatch, name, flags):
    monkeypatch.setenv("COLUMNS", "200")
    assert set(flags) <= set(re.findall(r"--[\w-]+", command(*name.split(), "--help")))


def assert_holds(now, released):
    """New keys may have been added."""
    if not isinstance(released, dict):
        assert now == released
        return
    for key in released.keys() - {
        "versions",
        "path",
        "id",
        "exported_by",
        "meaning",
        "gain",
        "largest_difference",
        "base_batch_size",
    }:
        if key in ("sources", "files"):  # Sources have hashes of the tests' envs, which grow.
            assert set(now[key]) >= set(released[key])
        else:
            assert_holds(now[key], released[key])


@pytest.mark.parametrize("folder", COMPLETE, ids=lambda each: f"{each.parent.name}-{each.name}")
def test_the_same_command_gives_the_same_columns_and_values(command, folder):
    command(*COMPLETE[folder], "--save-dir", "out")
    for table in tables(folder):
        stored = pd.read_csv(folder / table)
        now = pd.read_csv(Path("out", table)).iloc[:, : len(stored.columns)]
        assert list(now) == list(stored)
        if "measure" in now:  # A sweep has further rows, for the env's own numbers.
            now = now[~now["measure"].isin(run_file("out").get("kpis", ()))].reset_index(drop=True)
        same = [name for name in stored if not name.startswith("ci_")]  # Those were too narrow.
        same = [name for name in same if name not in MENDED.get(table, ())]
        pd.testing.assert_frame_equal(now[same], stored[same])
    assert_holds(run_file("out"), run_file(folder))


def test_released_folders_open():
    rollout, shapley, sweep = (visualizer.open(each) for each in COMPLETE if each.parent == FIRST)
    assert rollout.returns["policy"].tolist() == (["shared"] * 4 + ["idle"]) * 2
    assert rollout.metrics["steps"].tolist() == [8, 8]
    assert shapley.values["agent"].tolist() == ["agent-0", "agent-1", "agent-2"]
    assert len(shapley.coalitions) == 16
    assert set(sweep.table["checkpoint"]) == {0, 14}
    for result, words in ((rollout, "idle"), (shapley, "8 coalitions"), (sweep, "Over training")):
        assert words in repr(result)
        assert words in result._repr_html_()


def test_folders_of_the_second_release_open():
    opened = {each.name: visualizer.open(each) for each in COMPLETE if each.parent == SECOND}
    assert opened["rollout"].by_policy["policy"].tolist() == [
        "demo-restrained@5::shared",
        "demo@0::shared",
        "random",
        "shared",
    ]
    assert opened["picked"].picked["best"].positions["x"].max() == 4
    assert len(opened["shapley"].effects) == 2 * 5
    assert set(opened["sweep"].over_seeds["env_num_agents"]) == {2, 5}
    assert len(opened["crossplay"].ratings) == 4
    assert opened["schelling"].verdict == run_file(SECOND / "schelling")["verdict"]
    for result in opened.values():
        assert result.summaries()[0].title in repr(result)
        assert "<table" in result._repr_html_()


def test_folders_of_the_third_release_open_and_make_a_report():
    opened = {each.name: visualizer.open(each) for each in COMPLETE if each.parent == THIRD}
    assert set(opened["rollout"].series["name"]) >= {"reward", "info.big"}
    assert opened["rollout"].episodes[1].returns.keys() == {"a", "b", "c"}
    assert opened["takeover"].info["settings"]["from_step"] == 5
    assert (len(opened["evaluate"].scores), len(opened["evaluate"].differences)) == (6, 6)
    assert len(opened["evaluate"].by_episode) == 12
    assert opened["importance"].importance["policy"].unique().tolist() == ["shared"]
    assert opened["what_if"].what_if["taken"].sum() == 1
    page = visualizer.report(list(opened.values()), save_dir="out").read_text()
    assert all(html.escape(each.summaries()[0].title) in page for each in opened.values())


def test_an_export_has_the_released_files_and_keys(command):
    command(
        "export", "demo", "--episodes", 1, "--horizon", 5, "--deterministic", "--save-dir", "out"
    )
    now, released = (json.loads(Path(e, "export.json").read_text()) for e in ("out", THIRD))
    assert_holds(now, released)
    assert all(Path("out", name).exists() for name in released["files"])


def test_an_interrupted_folder_opens_with_its_finished_episodes():
    result = visualizer.open(FIRST / "interrupted_rollout")
    assert [episode.seed for episode in result.episodes] == [0, 1, 2, 3]
    assert result.metrics["episode"].tolist() == [0, 1, 2, 3]


def test_a_killed_folder_opens_with_the_episodes_of_its_journal():
    assert visualizer.open(FIRST / "killed_rollout").metrics["episode"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("folder", UNFINISHED, ids=lambda each: f"{each.parent.name}-{each.name}")
def test_an_unfinished_folder_opens_and_is_not_resumed(command, folder):
    shutil.copytree(folder, "out")
    before = {each: each.read_bytes() for each in Path("out").rglob("*") if each.is_file()}
    assert "incomplete" in repr(visualizer.open("out"))
    again = ["demo", *SHORT, "--save-dir", "out"]
    command.refuses(*again, "--resume", saying=["Another release began", "--overwrite"])
    assert {each: each.read_bytes() for each in before} == before
    command(*again, "--overwrite")
    assert run_file("out")["complete"]


def test_a_checkpoint_that_was_trained_with_the_callback_plays_and_unpickles(command):
    checkpoint = SECOND / "trained_with_callback"
    assert "Warning" not in command(checkpoint, "--episodes", 2, "--save-dir", "out")
    # RLlib restores it with plain pickle, which imports the callback's base class by name.
    stored = pickle.loads((checkpoint / "class_and_ctor_args.pkl").read_bytes())
    callback = stored["ctor_args_and_kwargs"][0][0]["callbacks_class"]
    assert callback.__bases__ == visualizer.callback().__bases__
    assert (callback.every, callback.keywords) == (1, {"episodes": 2, "horizon": 5})
