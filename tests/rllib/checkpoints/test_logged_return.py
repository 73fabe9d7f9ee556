"""The return that training logged, and when it raises the alarm."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import case_arguments, copy_result, run_file

from visualizer.analyses.rollout.summary import is_well_below, logged_spread, policies_summary
from visualizer.rllib.checkpoints.locate import DEMO, find_result
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.checkpoints.training_log import logged_return


def logged_in(path):
    return logged_return(read_checkpoint(find_result(path).checkpoints[-1]))


def test_the_demos_checkpoint_holds_what_its_log_does(command):
    for name in ("checkpoint_000002", "checkpoint_000014"):
        shutil.copytree(DEMO / name, Path("bare", name))
    assert logged_in("bare").mean == pytest.approx(logged_in("demo").mean)
    assert "214.2" in command("inspect", "bare")
    command("bare", "best", "--horizon", 1, "--save-dir", "out")
    assert run_file("out")["logged_return"] >= 214.25


@pytest.mark.parametrize(
    ("name", "mean", "by_policy", "is_per_agent"),
    [
        ("ray240_lstm_prev", 40.6875, {"even": 15.0625, "odd": 9.5625}, False),
        ("ray20_tf_ppo_vision", 27.75, {"shared": 13.875}, True),
        ("ray25_tf_ppo_continuous", -19.3065, {"tug_left": -11.8414, "tug_right": -7.4652}, True),
    ],
)
def test_a_checkpoint_with_no_log(shared, name, mean, by_policy, is_per_agent):
    result = copy_result(name)
    for log in ("progress.csv", "result.json"):
        (result / log).unlink(missing_ok=True)
    found = logged_in(result)
    assert found.mean == pytest.approx(mean, abs=1e-3)
    assert found.by_policy == pytest.approx(by_policy, abs=1e-3)
    assert found.is_per_agent == is_per_agent


def test_the_summary_has_each_policys_logged_return(shared, command):
    printed = command(*case_arguments("ray25_tf_ppo_continuous"))
    lines = printed[printed.index("Returns by policy") :].splitlines()
    assert next(line for line in lines if "tug_left" in line).split()[-1] == "-11.84"


def test_swapped_policies_raise_the_alarm_in_a_zero_sum_game():
    rows = [
        (k, policy, sign * (1 + k % 2)) for k in range(20) for policy, sign in (("a", -1), ("b", 1))
    ]
    returns = pd.DataFrame(rows, columns=["episode", "policy", "return"]).assign(agent="seat")
    logged = {"by_policy": {"a": 1.5, "b": -1.5}, "episodes": 100, "per_agent": True}
    assert "The return of a is well below" in policies_summary(returns, {"logged": logged}).note
    returns["return"] *= -1
    assert not policies_summary(returns, {"logged": logged}).note


@pytest.mark.parametrize(("played", "logged"), [(1, 4), (10, 4), (100, 4), (1, 100), (10, 100)])
def test_noise_seldom_raises_the_alarm_and_a_collapse_does(played, logged):
    generator, alarms = np.random.default_rng(0), []
    for _ in range(400):
        log = generator.normal(10, 8, logged)
        spread = logged_spread({"lowest": log.min(), "highest": log.max(), "episodes": logged})
        ours = generator.normal(10, 8, played)
        alarms.append([is_well_below(ours - drop, log.mean(), logged, spread) for drop in (0, 60)])
    false, true = np.mean(alarms, axis=0)
    assert false < 0.04
    assert true > 0.9
