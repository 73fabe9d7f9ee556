import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from support import run_file, toy

import visualizer


def test_in_an_additive_env_each_agent_is_credited_with_its_own_return(command):
    command(*toy("Counter"), "--episodes", 6, "--seed", 3, "--save-dir", "plain")
    printed = command("shapley", *toy("Counter"), "--episodes", 6, "--seed", 3, "--save-dir", "out")
    values = pd.read_csv("out/shapley.csv", index_col="agent")
    own = pd.read_csv("plain/returns.csv").groupby("agent")["return"].mean()
    np.testing.assert_allclose(values["value"], own)
    assert list(values) == ["value", "ci_low", "ci_high"]
    assert (values["ci_low"] < own).all()
    assert (own < values["ci_high"]).all()
    assert f"{own['c']:.1f}" in printed
    assert imread("out/shapley.png").std() > 0

    coalitions = pd.read_csv("out/coalitions.csv")
    assert list(coalitions) == ["coalition", "episode", "seed", "value"]
    seeds = coalitions.groupby("coalition")["seed"].agg(list)
    assert seeds.tolist() == [[3, 4, 5, 6, 7, 8]] * 8
    assert ["a", "c"] in map(json.loads, seeds.index)


def test_values_sum_to_what_the_team_adds():
    run = visualizer.load("demo")
    result = run.shapley(episodes=3, horizon=30, missing_agents_behaviour="random")
    means = result.coalitions.groupby("coalition", sort=False)["value"].mean()
    assert result.values["value"].sum() == pytest.approx(means.iloc[-1] - means["[]"])
    together = run.rollout(episodes=3, horizon=30).metrics["collective_return"]
    assert means.iloc[-1] == pytest.approx(together.mean())


def test_agents_outside_players_play_as_usual(command):
    command("shapley", *toy("Counter"), "--players", "[ab]", "--save-dir", "out")
    assert pd.read_csv("out/shapley.csv")["agent"].tolist() == ["a", "b"]
    coalitions = pd.read_csv("out/coalitions.csv")
    assert (coalitions.query("coalition == '[]'")["value"] > 0).all()
    command.refuses("shapley", *toy("Counter"), "--players", "z*", saying="matches no agent")


def test_players_come_from_every_seed_if_the_env_declares_none(command):
    command("shapley", *toy("Visitors"), "--save-dir", "out")
    command(*toy("Visitors"), "--episodes", 10, "--save-dir", "plain")
    own = pd.read_csv("plain/returns.csv").groupby("agent", sort=False)["return"].sum() / 10
    values = pd.read_csv("out/shapley.csv", index_col="agent")["value"]
    assert values.to_dict() == pytest.approx(own.to_dict())
    assert own["guest"] > 0


def test_an_undefined_metric_counts_as_zero(command):
    command("shapley", *toy("Counter"), "--metric", "equality", "--save-dir", "out")
    coalitions = pd.read_csv("out/coalitions.csv")
    assert coalitions.query("coalition == '[]'")["value"].isna().all()
    assert run_file("out")["undefined_values"] == 10
    everyone = coalitions["value"].tail(10).mean()
    assert pd.read_csv("out/shapley.csv")["value"].sum() == pytest.approx(everyone)
    command.refuses("shapley", *toy("Counter"), "--metric", "peace", saying="needs the info")


def test_a_reward_that_is_no_number_does_not_count_as_zero(command):
    command.refuses("shapley", *toy("Spoiled"), saying="agent 'b' is nan with seed 4")


def test_twenty_agents_need_a_budget_and_keep_to_it(command):
    crowd = ["shapley", *toy("Counter", agents=[f"p{i}" for i in range(20)]), "--episodes", 2]
    command.refuses(*crowd, "--save-dir", "out", saying="--budget 400")
    assert not Path("out").exists()
    command(*crowd, "--budget", 120, "--index", "banzhaf", "--save-dir", "out")
    assert 80 < pd.read_csv("out/coalitions.csv")["coalition"].nunique() <= 120
    assert len(pd.read_csv("out/shapley.csv").dropna()) == 20
    assert not run_file("out")["exact"]


def test_a_sweep_agrees_with_single_runs(command):
    short = {"episodes": 3, "horizon": 25}
    command(
        "sweep",
        "demo",
        "--checkpoints",
        "0,14",
        "--shapley",
        "--episodes",
        3,
        "--horizon",
        25,
        "--save-dir",
        "out",
    )
    table = visualizer.open("out").table
    assert list(table)[:6] == ["checkpoint", "measure", "agent", "value", "ci_low", "ci_high"]
    for checkpoint in (0, 14):
        run = visualizer.load("demo", checkpoint)
        found = dict(list(table[table["checkpoint"] == checkpoint].groupby("measure")["value"]))
        rollout = run.rollout(**short)
        np.testing.assert_allclose(
            found["return"], rollout.returns.groupby("agent")["return"].mean()
        )
        np.testing.assert_allclose(found["equality"], rollout.metrics["equality"].mean())
        np.testing.assert_allclose(found["shapley"], run.shapley(**short).values["value"])
    assert imread("out/sweep.png").std() > 0


def test_a_sweep_takes_every_checkpoint_and_refuses_absent_ones(command):
    assert set(visualizer.load("demo").sweep(2, horizon=3).table["checkpoint"]) == {0, 2, 14}
    command.refuses("sweep", "demo", "--checkpoints", "0,5", saying="has no checkpoint 5")
