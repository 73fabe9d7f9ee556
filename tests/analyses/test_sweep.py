"""Sweeps over trials, over envs and against an opponent."""

import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.stats import trim_mean
from support import interrupted_after, run_file, tables

import visualizer
from visualizer.analyses.metric import Metric
from visualizer.rllib.checkpoints.groups import seed_groups
from visualizer.rllib.checkpoints.locate import DEMO, find_trials

SHORT = {"episodes": 2, "horizon": 20}


def write_trial(folder, stages, steps=(1000, 2000), **settings):
    """A trial whose checkpoints are these of the demo's, with a log that gives their steps."""
    params = json.loads((DEMO / "params.json").read_text()) | settings
    params["callbacks"] = f"<function on_episode at {hex(id(params))}>"
    for number, stage in enumerate(stages):
        copy = Path(folder, f"checkpoint_{number:06}")
        shutil.copytree(DEMO / f"checkpoint_{stage:06}", copy)
        (copy / "env_runner/state.pkl").write_bytes(
            pickle.dumps({"num_env_steps_sampled_lifetime": steps[number]})
        )
    Path(folder, "params.json").write_text(json.dumps(params))


def test_trials_are_grouped_by_all_but_their_seed(command):
    for seed, last in enumerate([2, 14, 14, 0]):
        write_trial(
            f"exp/fast_{seed}", [0, last], (1000 + seed, 2000 + 10 * seed), lr=0.1, seed=seed
        )
    write_trial("exp/slow_0", [0, 0], lr=0.01, seed=0)
    printed = command("sweep", "exp", "--episodes", 2, "--horizon", 20, "--save-dir", "out")
    table, seeds = pd.read_csv("out/sweep.csv"), pd.read_csv("out/sweep_seeds.csv")
    assert list(table)[6:] == ["trial", "env_steps"]
    team = table.query("measure == 'collective_return' and checkpoint == 1").set_index("trial")
    assert team["env_steps"].tolist() == [2000, 2010, 2020, 2030, 2000]
    alone = visualizer.load("demo", 2).rollout(**SHORT).metrics["collective_return"]
    assert team["value"]["fast_0"] == alone.mean()

    seeds = seeds.query("measure == 'collective_return' and checkpoint == 1").set_index("group")
    assert seeds[["env_steps", "trials"]].T.to_dict("list") == {
        "lr=0.1": [2015, 4],
        "lr=0.01": [2000, 1],
    }
    fast = seeds.loc["lr=0.1"]
    assert fast["value"] == trim_mean(team["value"][:4], 0.25)
    assert fast["ci_low"] < fast["value"] < fast["ci_high"]
    assert np.isnan(seeds["ci_low"]["lr=0.01"])
    assert "intervals over training seeds" in printed

    axes = visualizer.open("out").plot().axes[0]
    assert axes.get_xlabel() == "env steps"
    assert axes.lines[0].get_xydata()[-1].tolist() == [2015, fast["value"]]
    assert set(visualizer.sweep("exp", **SHORT, trial="fast_[01]").table["trial"]) == {
        "fast_0",
        "fast_1",
    }


@pytest.mark.parametrize(
    ("key", "values", "groups"),
    [
        ("log_dir", ["logs/seed_0", "logs/seed_1"], 1),
        ("layout_path", ["maps/0", "maps/1"], 2),
        ("checkpoint_path", ["teachers/weak", "teachers/strong"], 2),
    ],
)
def test_only_a_path_that_follows_the_seed_is_no_setting(key, values, groups):
    for seed, value in enumerate(values):
        write_trial(f"exp/run{seed}", [0], seed=seed, env_config={key: value})
    assert len(set(seed_groups(find_trials("exp"), ["a", "b"]))) == groups


def test_trials_that_differ_in_a_stored_object_are_not_pooled(shared):
    trials = find_trials(shared / "faults/answers/trials_differ_in_model/exp")
    names = [each.training for each in seed_groups(trials, "abcd", brief=True)]
    assert [name.partition("fcnet_hiddens=")[2] for name in names] == ["[1]"] * 2 + ["[32]"] * 2


def test_a_flag_that_first_shows_at_a_late_checkpoint_was_false_before():
    calls = iter(range(99))

    def late(_, totals):  # A flag is read as the fields of its reading.
        return [1.0, 1.0, False, False] if next(calls) >= 2 else float("nan")

    with patch.object(Metric, "read", late):
        table = visualizer.sweep("demo", **SHORT, metric="info:tagged").table
    assert table.query("measure == 'info:tagged'")["value"].tolist() == [0, 1, 1]


def test_a_point_that_not_all_trials_reached_is_not_said_to_be_of_all():
    write_trial("exp/long", [0, 2, 14], (1000, 2000, 3000), seed=0)
    write_trial("exp/short", [0, 2], seed=1)
    (sentence,) = visualizer.sweep("exp", **SHORT)._findings()
    assert "at checkpoint 1, over 2 trials. Fewer trials reached the other" in sentence


def test_several_runs_in_different_envs_are_pooled_too():
    for seed, (name, agents) in enumerate(zip("abcd", (2, 2, 3, 3), strict=True)):
        write_trial(f"{name}/result", [14], env_config={"num_agents": agents}, seed=seed)
    result = visualizer.sweep(
        ["a/result", "b/result", Path("c/result"), visualizer.load("d/result")], **SHORT
    )
    assert result.table["trial"].unique().tolist() == ["a/result", "b/result", "c/result", "result"]
    groups = result.over_seeds.groupby("group", sort=False)["trials"].max().to_dict()
    assert groups == {"env_config.num_agents=2": 2, "env_config.num_agents=3": 2, "all envs": 4}
    labels = [label.get_text() for label in result.plot().axes[0].get_yticklabels()]
    assert labels == list(groups)


@pytest.mark.parametrize("analysis", [visualizer.sweep, visualizer.crossplay])
def test_keywords_for_loading_are_refused_for_a_run_that_is_loaded(analysis):
    with pytest.raises(visualizer.UserError, match="env_config cannot apply"):
        analysis([visualizer.load("demo"), "demo-restrained"], env_config={"num_agents": 2})


def test_an_env_grid_plays_every_combination(command):
    grid = json.dumps({"num_agents": [2, 3], "view_radius": [7, 1]})
    arguments = ["sweep", "demo", "--checkpoints", "2,14", "--episodes", 2, "--horizon", 20]
    printed = command(*arguments, "--env-grid", grid, "--metric", "info:fired", "--save-dir", "out")
    table = pd.read_csv("out/sweep.csv")
    assert list(table)[6:] == ["trial", "env_steps", "env_num_agents", "env_view_radius"]
    values = table.query("measure == 'collective_return'")
    values = values.set_index(["checkpoint", "env_num_agents", "env_view_radius"])["value"]
    assert len(values) == 8
    alone = visualizer.load("demo", env_config={"num_agents": 3, "view_radius": 1}).rollout(**SHORT)
    assert values[14, 3, 1] == alone.metrics["collective_return"].mean()
    assert set(table["env_steps"]) == {48_000, 240_000}
    assert "info:fired" in printed
    assert len(visualizer.open("out").plot().axes[0].lines) == 4

    command.refuses(*arguments, "--env-grid", '{"num_agents": 3}', saying="Give a list")
    bad = ["--env-grid", '{"num_agents": [2, 99]}', "--save-dir", "bad"]
    command.refuses(*arguments, *bad, saying=['{"num_agents": 99}', "spawn points"])
    assert not Path("bad").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep", "demo", "--env-grid", '{"num_agents": [2, 3]}', "--save-video"],
        ["crossplay", "demo@all", "--batch-size", 16],
        ["schelling", "demo-restrained", "demo", "--batch-size", 8],
    ],
    ids=lambda arguments: arguments[0],
)
def test_an_interrupted_comparison_resumes(command, arguments):
    arguments = [*arguments, "--episodes", 2, "--horizon", 5, "--save-dir"]
    with interrupted_after(3):
        command(*arguments, "out", status=130)
    assert "incomplete" in repr(visualizer.open("out"))
    command(*arguments, "out", "--resume")
    command(*arguments, "whole")
    assert tables("out") == tables("whole")
    for video in Path("whole").glob("*.mp4"):
        assert video.read_bytes() == Path("out", video.name).read_bytes()


def test_every_checkpoint_meets_the_same_opponent(command):
    seats = ["--policy-map", "agent-[1-4]=@0", "--episodes", 2, "--horizon", 20]
    command("sweep", "demo", *seats, "--save-dir", "out")
    table = pd.read_csv("out/sweep.csv").set_index(["checkpoint", "measure"])["value"].sort_index()
    for number in (0, 14):
        command("demo", number, *seats, "--save-dir", number)
        own = pd.read_csv(f"{number}/returns.csv").groupby("policy")["return"].mean()
        for policy in ("shared", "demo@0::shared"):
            assert table[number, f"policy:{policy}"].item() == pytest.approx(own[policy])
    assert run_file("out")["references"]["@0"]["number"] == 0


def test_checkpoints_by_name_several_metrics_and_absent_agents(command):
    short = ["--episodes", 2, "--horizon", 5, "--without", "agent-0", "--save-dir"]
    metrics = ["--metric", "return:agent-0", "--metric", "info:fired:max"]
    printed = command("sweep", "demo@2", "demo@last", *metrics, *short, "out")
    table = pd.read_csv("out/sweep.csv")
    assert table["checkpoint"].unique().tolist() == [2, 14]
    assert table.query("measure == 'return:agent-0'")["value"].tolist() == [0, 0]
    assert "info:fired:max" in printed
    command("sweep", "demo", "--checkpoints", "0,last", *short, "named")
    assert pd.read_csv("named/sweep.csv")["checkpoint"].unique().tolist() == [0, 14]
    best = visualizer.load("demo", "best").checkpoint
    assert set(visualizer.sweep("demo", 1, checkpoints="best", horizon=2).table["checkpoint"]) == {
        best
    }
    command.refuses("sweep", "demo@3", saying="14")
