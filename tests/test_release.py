"""What the first release offered, and the folders that it wrote, keep working."""

import importlib
import inspect
import json
import re
import shutil
from functools import reduce
from pathlib import Path

import pandas as pd
import pytest
from support import FIXTURES, run_file, tables, toy

import visualizer

RELEASE = FIXTURES / "release_v1"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
SHORT = ["--episodes", 2, "--horizon", 20]
PER_STEP = ["--social-metrics", "--log-actions"]
GATED = [*toy("Gated", folder=".", gate=4), "--episodes", 6, "--batch-size", 2]
SWEEP = ["sweep", "demo", "--checkpoints", "0,14", *SHORT, "--shapley", "--players", "agent-[01]"]
COMPLETE = {
    "rollout": ["demo", "--episodes", 2, "--horizon", 8, "--without", "agent-4", *PER_STEP],
    "shapley": ["shapley", "demo", *SHORT, "--players", "agent-[012]"],
    "sweep": SWEEP,
}
INTERRUPTED = {
    "interrupted_rollout": [*GATED, "--record", *PER_STEP],
    "killed_rollout": [*GATED, "--record", *PER_STEP],
    "killed_shapley": ["shapley", *GATED],
    "killed_sweep": SWEEP,
}


def test_public_names():
    for package, names in INTERFACE["names"].items():
        module = importlib.import_module(package)
        assert set(names) <= set(module.__all__)
        assert all(getattr(module, name) for name in names)
    for owner, members in INTERFACE["members"].items():
        assert set(members) <= set(dir(getattr(visualizer, owner)))


@pytest.mark.parametrize("name", INTERFACE["functions"])
def test_arguments_and_their_defaults(name):
    released = INTERFACE["functions"][name]
    parameters = dict(inspect.signature(reduce(getattr, name.split("."), visualizer)).parameters)
    parameters.pop("self", None)
    positional = [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert positional[: len(released["positional"])] == released["positional"]
    defaults = {
        key: "required" if each.default is each.empty else json.loads(json.dumps(each.default))
        for key, each in parameters.items()
    }
    assert {key: defaults[key] for key in released["defaults"]} == released["defaults"]
    assert "required" not in [defaults[key] for key in defaults.keys() - released["defaults"]]


@pytest.mark.parametrize("name", INTERFACE["flags"])
def test_flags(command, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "200")
    offered = re.findall(r"--[\w-]+", command(*name.split(), "--help"))
    assert set(INTERFACE["flags"][name]) <= set(offered)


def assert_holds(now, released):
    """New keys may have been added."""
    if not isinstance(released, dict):
        assert now == released
        return
    for key in released.keys() - {"versions", "path"}:
        assert_holds(now[key], released[key])


@pytest.mark.parametrize("name", COMPLETE)
def test_the_same_command_gives_the_same_columns_and_values(command, name):
    command(*COMPLETE[name], "--save-dir", "out")
    for table in tables(RELEASE / name):
        released = pd.read_csv(RELEASE / name / table)
        now = pd.read_csv(Path("out", table)).iloc[:, : len(released.columns)]
        pd.testing.assert_frame_equal(now, released)
    assert_holds(run_file("out"), run_file(RELEASE / name))


def test_released_folders_open():
    rollout, shapley, sweep = (visualizer.open(RELEASE / name) for name in COMPLETE)
    assert rollout.returns["policy"].tolist() == (["shared"] * 4 + ["idle"]) * 2
    assert rollout.metrics["steps"].tolist() == [8, 8]
    assert shapley.values["agent"].tolist() == ["agent-0", "agent-1", "agent-2"]
    assert len(shapley.coalitions) == 16
    assert set(sweep.table["checkpoint"]) == {0, 14}
    for result, words in ((rollout, "idle"), (shapley, "8 coalitions"), (sweep, "Over training")):
        assert words in repr(result)
        assert words in result._repr_html_()


def test_an_interrupted_folder_opens_with_its_finished_episodes():
    result = visualizer.open(RELEASE / "interrupted_rollout")
    assert [episode.seed for episode in result.episodes] == [0, 1, 2, 3]
    assert result.metrics["episode"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", INTERRUPTED)
def test_an_interrupted_folder_resumes(command, name):
    shutil.copytree(RELEASE / name, "out")
    Path("open").touch()
    resets = []
    for arguments in (["out", "--resume"], ["whole"]):
        Path("resets").write_text("")
        command(*INTERRUPTED[name], "--save-dir", *arguments)
        resets.append(len(Path("resets").read_text().split()))
    resumed, whole = tables("out"), tables("whole")
    # The first release journalled too little for these two.
    lacking = {"shapley_effects.csv", "shapley_time.csv"} if name == "killed_shapley" else set()
    assert resumed == {table: text for table, text in whole.items() if table not in lacking}
    assert {f"{each}.csv" for each in run_file("out").get("left_out", ())} == lacking
    assert run_file("out")["complete"]
    assert resets[1] - resets[0] == (0 if "sweep" in name else 4)
