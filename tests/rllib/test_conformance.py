"""Every run of the reference data and of the fixtures, against RLlib's own actions."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from support import (
    FIXTURES,
    GREEDY,
    MIXER,
    ONLY_3_11,
    assert_same_actions,
    case_arguments,
    case_names,
    decode,
    rows,
)

import visualizer
from visualizer.options.playing import PlayOptions
from visualizer.policies.batched import BatchedPolicy
from visualizer.rllib.new_stack.connector_policy import ConnectorPolicy
from visualizer.rllib.new_stack.pipelines import Pipelines

CASES = case_names("checkpoints")
NEW_STACK = [name for name in CASES if name.startswith(("ppo", "dqn", "ray240", "absent"))]


@pytest.mark.parametrize("name", CASES)
def test_reference_run(shared, command, name):
    expected = json.loads((shared / "checkpoints" / name / "expected.json").read_text())
    printed = command(*case_arguments(name), *GREEDY, "--save-video", "--record")
    assert "Warning: The run" not in printed
    steps = expected["steps"]
    assert_same_actions("out", [[each["step"], each["agent"], each["action"]] for each in steps])
    assert {(r["agent"], r["policy"]) for r in rows("out/actions.csv")} == {
        (str(s["agent"]), s["policy"]) for s in steps
    }
    assert {r["agent"]: float(r["return"]) for r in rows("out/returns.csv")} == pytest.approx(
        expected["returns"], abs=1e-3
    )
    assert len(decode("out/episode_000.mp4")) == steps[-1]["step"] + 2
    table = visualizer.open("out").episodes[0].table.set_index(["step", "agent"])
    for each in steps:
        row = table.loc[each["step"], str(each["agent"])]
        logits = each.get("logits_frozen_filter", each["logits"])
        if "dqn" in name:
            assert row["value"] == pytest.approx(max(logits), abs=1e-3)
        elif isinstance(each["action"], int):
            np.testing.assert_allclose(
                row.filter(like="probability").astype(float), softmax(logits), atol=1e-3
            )


@pytest.mark.parametrize("name", case_names("misplayed"))
def test_run_with_unusual_settings(shared, command, name):
    case = shared / "misplayed" / name
    expected = json.loads((case / "expected.json").read_text())
    code = next(case.glob("case_env.py"), case.parent / "parts.py")
    arguments = [case / "result", "--import", code, *GREEDY]
    if "may_refuse_naming" in expected:
        command.refuses(*arguments, saying=expected["may_refuse_naming"])
        return
    assert "Warning: The run" not in command(*arguments)
    steps = expected["steps"]
    assert_same_actions("out", [[each["step"], each["agent"], each["action"]] for each in steps])
    assert [row["policy"] for row in rows("out/actions.csv")] == [each["policy"] for each in steps]


@pytest.mark.slow
@ONLY_3_11
def test_the_conformance_tool_accepts_the_installed_command(shared):
    cases = [shared / "checkpoints" / name for name in ("ppo_turn_based", "ray087_tf_ppo_lstm")]
    cases += [shared / "misplayed" / name for name in ("policy_subclass", "unsaved_opponent")]
    program = Path(sys.executable).with_name("visualize-rllib")
    assert "4 of 4" in subprocess.check_output(
        [shared / "tools/conformance", program, *cases], text=True
    )


@pytest.mark.parametrize("name", NEW_STACK)
def test_the_batched_and_the_connector_policy_sample_alike(shared, monkeypatch, name):
    case = shared / "checkpoints" / name
    assert_samples_alike(monkeypatch, case / "result", imports=str(case / "case_env.py"))


def test_the_demo_samples_alike_on_both_policies(monkeypatch):
    assert_samples_alike(monkeypatch, "demo", env_config={"horizon": 20})


def assert_samples_alike(monkeypatch, result, **keywords):
    tables = []
    for kind in (BatchedPolicy, ConnectorPolicy):
        run = visualizer.load(result, **keywords)
        assert type(run._loaded.policies.policy(run._loaded.env.open(), PlayOptions())) is kind
        tables.append(run.rollout(3).episodes[2].table)
        monkeypatch.setattr(Pipelines, "can_be_batched", False)
        # Cutting episodes, which keeps memory flat, must change nothing either.
        monkeypatch.setattr("visualizer.rllib.new_stack.episodes.CUT_EVERY", 7)
    fast, general = (
        table.assign(action=table["action"].map(lambda a: np.sum(a or 0))) for table in tables
    )
    np.testing.assert_allclose(*(t.select_dtypes("number") for t in (fast, general)), atol=1e-4)
    assert fast["policy"].tolist() == general["policy"].tolist()


@pytest.mark.parametrize("run", sorted((FIXTURES / "runs").iterdir()), ids=lambda path: path.name)
def test_run_of_an_older_ray(command, run):
    if run.is_file():
        shutil.unpack_archive(run, run := Path("run"))
    # RLlib played on through soft horizons, until the env ended.
    command(run, *MIXER, *GREEDY, *(["--horizon", 12] if "soft" in run.name else []))
    assert_same_actions("out", json.loads((run / "actions.json").read_text()))
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize(
    "name", ["squashed_with_bounds", "own_exploration_restarts", "round_robin_mapping"]
)
@pytest.mark.filterwarnings("ignore:Episodes were played")
def test_our_own_loop_earns_what_rllib_earns_while_it_samples(shared, name):
    case = shared / "faults/play" / name
    expected = json.loads((case / "expected.json").read_text())
    run = visualizer.load(case / "result", imports=case / "case_env.py")
    returns = run.rollout(len(expected["rllib_returns"])).returns
    own = returns[returns["agent"] == expected.get("agent", "agent-0")]["return"]
    assert own.mean() == pytest.approx(expected["mean_return"], abs=expected["tolerance"])


def test_a_connector_sees_the_whole_of_a_long_episode(shared, command):
    case = shared / "faults/play/connector_past_step_1000"
    command(case / "result", "--import", case / "case_env.py", *GREEDY)
    steps = json.loads((case / "expected.json").read_text())["steps"]
    assert_same_actions("out", [[each["step"], each["agent"], each["action"]] for each in steps])
