"""What else the coalitions of a Shapley run show."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapiq
import toy_envs
from gymnasium.spaces import Box, Dict, Discrete
from support import interrupted_after

import visualizer
from visualizer.stats.shapley import interactions


class Meddlers(toy_envs.Counter):
    """From step 10 on, `a` pays `b` 2 and costs `c` 1. Together, those two pay `a` 3."""

    action_space = Discrete(2)
    observation_space = Dict(action_mask=Box(0, 1, (2,)))

    def observe(self):  # Random play then always moves, and a stand-in never does.
        return {agent: {"action_mask": np.float32([0, 1])} for agent in self.possible_agents}

    def step(self, actions):
        observations, _, *rest = super().step(actions)
        effect = float(actions["a"] == 1 and self.time > 10)
        both = float(actions["b"] == actions["c"] == 1)
        return observations, {"a": 3 * both, "b": 2 * effect, "c": -effect}, *rest


def test_effects_on_agents_in_time_and_in_pairs():
    result = visualizer.load(env=Meddlers, env_config={"length": 23}).shapley(2)
    effects = result.effects.pivot(index="agent", columns="on_agent", values="value")
    np.testing.assert_allclose(effects, [[0, 26, -13], [34.5, 0, 0], [34.5, 0, 0]])
    spans = result.time.query("agent == 'a'")[["first_step", "last_step", "value"]]
    known = [[0, 4, 0], [5, 9, 0], [10, 14, 5], [15, 19, 5], [20, 22, 3]]
    np.testing.assert_allclose(spans, known)
    pairs = result.interactions[["agent", "other", "value"]].to_numpy().tolist()
    assert pairs == [["a", "b", 0], ["a", "c", 0], ["b", "c", 69]]
    assert "a      harms  c" in repr(result)
    drawn = result.plot("effects").axes[0].images[0].get_array()
    np.testing.assert_allclose(drawn.filled(0), effects)


@pytest.mark.parametrize("budget", [None, 12])
def test_the_parts_sum_to_the_value_when_episodes_differ_in_length(budget):
    config = {"agents": list("abcd"), "length": 18, "spread": 5}
    run = visualizer.load(env=toy_envs.Gambler, env_config=config)
    result = run.shapley(5, budget=budget, batch_size=2, save_dir="out")
    for table in (result.effects, result.time):
        np.testing.assert_allclose(table.groupby("agent")["value"].sum(), result.values["value"])
    assert result.time["last_step"].max() == 21
    assert list(pd.read_csv("out/shapley_time.csv"))[:3] == ["agent", "first_step", "last_step"]
    assert Path("out/shapley_interactions.csv").exists() == (budget is None)
    if budget:
        assert "shapley_interactions.csv is left out" in repr(result)
        with pytest.raises(visualizer.UserError, match="only a sample"):
            result.plot("interactions")


@pytest.mark.parametrize(("index", "theirs"), [("shapley", "SII"), ("banzhaf", "BII")])
def test_interactions_agree_with_shapiq(index, theirs):
    values = np.random.default_rng(0).normal(size=32)
    exact = shapiq.ExactComputer(
        n_players=5, game=lambda members: values[np.atleast_2d(members) @ (1 << np.arange(5))]
    )(theirs, 2)
    ours = interactions(values[:, None], index).value
    np.testing.assert_allclose(ours, [exact[pair] for pair in combinations(range(5), 2)])


def test_a_function_as_the_metric():
    run = visualizer.load(env=toy_envs.Counter)
    result = run.shapley(3, metric=lambda totals: totals.returns["b"], save_dir="out")
    own = run.rollout(3).returns.query("agent == 'b'")["return"].mean()
    assert result.values["value"].tolist() == pytest.approx([0, own, 0])
    with pytest.raises(visualizer.UserError, match="metric was a function with other code"):
        run.shapley(3, metric=lambda totals: totals.returns["c"], save_dir="out", resume=True)
    with pytest.raises(visualizer.UserError, match="one number"):
        run.shapley(metric=lambda totals: totals.returns)


def share_of(agent, weights=None):
    return lambda totals: totals.returns[agent] * (weights or {agent: 1})[agent]


def weighted(totals, agent):
    return totals.returns[agent]


@dataclass
class Share:
    agent: str

    def __call__(self, totals):
        return totals.returns[self.agent]


@pytest.mark.parametrize(
    "make",
    [
        share_of,
        lambda agent: share_of("a", {"a": ord(agent)}),
        lambda agent: partial(weighted, agent=agent),
        lambda agent: lambda totals, agent=agent: totals.returns[agent],
        lambda agent: (lambda scale: lambda totals: scale[0])(np.array([ord(agent)])),
        lambda agent: eval("lambda totals: totals.returns[AGENT]", {"AGENT": agent}),
        lambda agent: eval(f"lambda totals: sum(totals.returns['{agent}'] for _ in [0])", {}),
        Share,
        lambda agent: Share(agent).__call__,
    ],
)
def test_resuming_tells_one_function_from_another_with_the_same_code(make):
    shapley = partial(visualizer.load(env=toy_envs.Counter).shapley, 2, batch_size=4, players="a")
    with interrupted_after(1), pytest.raises(KeyboardInterrupt):
        shapley(metric=make("a"), save_dir="out")
    with pytest.raises(visualizer.UserError, match="its metric was a function with other"):
        shapley(metric=make("b"), save_dir="out", resume=True)
    resumed = shapley(metric=make("a"), save_dir="out", resume=True)
    assert resumed.values.equals(shapley(metric=make("a")).values)


def test_a_functions_digest_is_the_same_in_every_process():
    script = (
        "import re, threading, numpy; from visualizer.user_code.digest import digest_of\n"
        "held = [set('abcdef'), numpy.arange(3), threading.Lock(), re.compile('a'), object()]\n"
        "print(digest_of(lambda totals: held and totals.seed in {'x', 'y', 'z'}))"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1
