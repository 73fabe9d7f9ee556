"""The env's own numbers: nested and common infos, their reductions, and series over time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy_envs
from gymnasium.spaces import Box, Dict, Discrete
from support import interrupted_after, rows, tables, toy

import visualizer


@pytest.fixture(scope="module")
def factory():
    return visualizer.load(env=toy_envs.Factory)


def reporting(info):
    class Reporting(toy_envs.Counter):
        def step(self, actions):
            return *super().step(actions)[:4], {"a": info(self)}

    return visualizer.load(env=Reporting)


def test_nested_and_common_infos_follow_the_plain_ones_in_the_table(factory):
    returns = factory.rollout().returns.filter(like="info_")
    assert returns.to_dict("list") == {
        "info_lives": [15, 15],
        "info_cost.holding": [5, 5],
        "info_cost.backlog": [15, 30],
        "info_common.demand": [150, 150],
    }
    assert returns.columns[0] == "info_lives"


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("info:cost.backlog", 45),
        ("info:cost.backlog:sum", 45),
        ("info:cost.backlog:mean", 4.5),
        ("info:cost.backlog:last", 15),
        ("info:cost.backlog:min", 1),
        ("info:cost.backlog:max", 10),
        ("info:common.demand", 150),
        ("info:common.demand:last", 50),
        (lambda totals: totals.infos["b"]["cost.backlog"] + totals.common["common.demand"], 180),
        (lambda totals: totals.info("lives", "last"), 2),
    ],
)
def test_reductions(factory, metric, value):
    assert factory.rollout(2, metric=metric).metrics.iloc[:, -1].tolist() == [value] * 2


def test_reductions_skip_the_steps_without_the_info_in_episodes_of_any_length():
    class Sparse(toy_envs.Counter):
        def step(self, actions):
            return *super().step(actions)[:4], {"a": {"t": self.time} if self.time % 3 else {}}

    run = visualizer.load(env=Sparse, env_config={"length": 127, "spread": 4})
    for ending, reduce in {"mean": np.mean, "last": lambda times: times[-1], "min": min}.items():
        expected = [reduce([t for t in range(1, 128 + seed) if t % 3]) for seed in range(4)]
        assert run.rollout(4, metric=f"info:t:{ending}").metrics.iloc[:, -1].tolist() == expected


def test_the_summary_gives_the_kpis_and_the_metric(command):
    assert "lives (mean)" in command(*toy("Factory"))
    assert "info:lives:last" in command(*toy("Factory"), "--metric", "info:lives:last")
    printed = command(*toy("Factory"), "--metric", "info:lives:avg")
    assert "It has: cost.holding, cost.backlog, lives, common.demand. The endings are" in printed


def test_keys_that_never_repeat_are_limited():
    run = reporting(lambda env: {"orders": {100 * env.time + k: 1 for k in range(100)}})
    with pytest.warns(UserWarning, match="'orders' is left out"):
        assert run.rollout().returns.filter(like="info_orders").shape[1] == 256


def test_series(command):
    command(*toy("Factory"), "--series", "--log-actions", "--episodes", 2, "--save-dir", "out")
    assert list(rows("out/series.csv")[0]) == ["episode", "step", "agent", "name", "value"]
    assert "'=stock-out" in Path("out/series.csv").read_text()
    series = visualizer.open("out").series.query("episode == 1")
    own = series.query("agent == 'b'").pivot(index="step", columns="name", values="value")
    actions = pd.read_csv("out/actions.csv").query("episode == 1 and agent == 'b'")["action"]
    assert own["action.0"].tolist() == (own["reward"] / 2).tolist() == actions.tolist()
    assert own["observation.clock"].tolist() == [0, 1, 2, 3, 4]
    assert own["info.cost.backlog"].tolist() == [2, 4, 6, 8, 10]
    assert series.query("agent == ''")["value"].tolist() == [10, 20, 30, 40, 50]
    assert series.query("text != ''")[["step", "text"]].values.tolist() == [[1, "=stock-out"]] * 2
    assert Path("out/series.png").stat().st_size > 10_000


def test_series_resume(command):
    playing = [*toy("Factory"), "--series", "--episodes", 4, "--batch-size", 2]
    command(*playing, "--save-dir", "whole")
    with interrupted_after(1):
        command(*playing, "--save-dir", "out", status=130)
    command(*playing, "--save-dir", "out", "--resume")
    assert tables("out") == tables("whole")


def test_an_episodes_table_has_observations_texts_and_common_infos(factory):
    row = factory.rollout().episodes[0].table.set_index(["step", "agent"]).loc[1, "b"]
    wanted = {"observation_clock": 1, "observation_rank": 1, "info_event": "=stock-out"}
    wanted |= {"info_common.demand": 20, "info_cost.backlog": 4}
    assert row[list(wanted)].to_dict() == wanted


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (None, ["cash", "prices.0", "prices.1", "turn"]),
        (["bid", "ask"], ["cash", "bid", "ask", "turn"]),
        ({"a": list("wxyz")}, list("wxyz")),
    ],
)
def test_observations_are_named_by_their_keys_or_by_the_env(given, names):
    class Market(toy_envs.Counter):
        observation_space = Dict(prices=toy_envs.VECTOR, cash=Box(0, 9, (1,)), turn=Discrete(9))
        observation_names = given

        def observe(self):
            return {"a": {"turn": 4, "prices": np.float32([2, 3]), "cash": np.float32([1])}}

    series = visualizer.load(env=Market, env_config={"agents": ["a"]}).rollout(series=True).series
    first = series[series["name"].str.startswith("observation") & (series["step"] == 0)]
    assert first["name"].tolist() == [f"observation.{name}" for name in names]
    assert first["value"].tolist() == [1, 2, 3, 4]


def test_names_that_do_not_fit_are_not_used():
    class Misnamed(toy_envs.Counter):
        observation_names = ("x", "y", "z")

    with pytest.warns(UserWarning, match="3 names for 2 numbers"):
        assert "observation_0" in visualizer.load(env=Misnamed).rollout().episodes[0].table


def test_the_games_say_who_tagged_whom():
    table = visualizer.load(env="cleanup").rollout(horizon=200).episodes[0].table.fillna("")

    def pairs(column):
        told = table[table[column] != ""][["step", "agent", column]].values
        return {(step, one, other) for step, one, names in told for other in names.split(", ")}

    assert ((table["info_tagged_by"] != "") == (table["info_tagged"] == 1)).all()
    assert pairs("info_hit") == {(step, b, a) for step, a, b in pairs("info_tagged_by")} != set()
    assert table.loc[table["info_hit"] != "", "info_fired"].all()
