"""`evaluate`, from its entrants to its files and sentences."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import toy_envs
from support import decode, interrupted_after, rows, run_file, tables, toy

import visualizer

BOTS = """
def high(observation, rng): return int(rng.integers(2, 4))
def low(observation, rng): return int(rng.integers(0, 2))
def twin(observation, rng): return 1 - int(rng.integers(0, 2))
def careful(observation): return 3 * int(abs(observation[1] - round(observation[1])) < 0.1)
def broken(observation): return 9
"""


@pytest.fixture
def bots():
    Path("bots.py").write_text(BOTS)
    return toy("Factory")[1:]


@pytest.fixture
def chain(shared):
    project = shared / "projects/supply_chain"
    return project / "exp", {"imports": project / "train.py"}


def test_functions_are_scored_and_compared_in_a_sentence(command, bots):
    entrants = ["bots.py:low", "bots.py:high", "bots.py:twin"]
    printed = command("evaluate", *entrants, *bots, "--save-dir", "out")
    result = visualizer.open("out")
    assert list(result.scores) == [
        "entrant",
        "condition",
        "metric",
        "value",
        "ci_low",
        "ci_high",
        "episodes",
        "trials",
    ]
    alone = visualizer.load("bots.py:high", env=toy_envs.Factory).rollout(30).metrics
    assert result.scores["value"][1] == alone["collective_return"].mean()
    first = result.differences.iloc[0]
    assert first.tolist()[:5] == [*entrants[:2], "", "collective_return", -30]
    assert (first["improvement"], result.differences["p_value"][1] > 0.05) == (0, True)
    assert "bots.py:high earns 30 more than bots.py:low, in every episode." in printed
    assert "cover episodes only" in printed
    close = command("evaluate", "bots.py:low", "bots.py:twin", *bots)
    assert "The data cannot tell" in close
    assert "episodes would show a difference of that size" in close


def test_trials_that_differ_only_in_their_seed_are_one_entrant(chain):
    experiment, loading = chain
    metrics = ["collective_return", "info:kpi.fill_rate:mean"]
    result = visualizer.evaluate([experiment, "chain:base_stock"], 4, metric=metrics, **loading)
    scores = result.scores.query("metric == 'collective_return'").set_index("entrant")
    assert scores["trials"].to_dict() == {"lr=0.01": 3, "lr=0.0003": 3, "chain:base_stock": 1}
    alone = visualizer.load(experiment, trial="slow_seed1", **loading).rollout(4).metrics
    own = result.by_episode.query("trial == 'slow_seed1' and metric == 'collective_return'")
    assert own["value"].tolist() == pytest.approx(alone["collective_return"].tolist(), rel=1e-4)
    assert len(result.differences) == 6
    assert "both training seeds and episodes" in repr(result)
    whole = repr(visualizer.evaluate([experiment, "chain:base_stock"], **loading))
    assert (
        "chain:base_stock scored best in collective return, at -30.3 (higher is better)." in whole
    )
    assert "chain:base_stock beat each of the 6 trained runs" in whole
    assert "3 runs of each setting are too few" in whole
    assert str(experiment.parent) not in "".join(tables(result.folder).values())


def test_what_is_named_is_never_pooled_and_nor_are_trials_with_one_seed(chain):
    experiment, loading = chain
    for name, trial in {
        "old": "fast_seed0",
        "new": "fast_seed0",
        "run_1": "fast_seed1",
        "run_2": "fast_seed2",
    }.items():
        shutil.copytree(experiment / trial, name)

    for name in ("old", "new", "run_1"):
        shutil.copytree(name, f"twins/{name}")

    def entrants(*given, **keywords):
        result = visualizer.evaluate(list(given), 1, horizon=2, **loading, **keywords)
        return result.scores["entrant"].tolist()

    assert entrants("old", "new") == ["old", "new"]
    assert entrants("run_1", "run_2", "random") == ["run_1", "run_2", "random"]
    assert entrants("run_1@4", "run_2@4") == ["run_1@4", "run_2@4"]
    assert sorted(entrants("twins")) == ["new", "old", "run_1"]
    assert len(entrants(experiment, each=True)) == 6
    assert entrants("run_1@4", "run_1") == ["run_1@4", "run_1"]


def test_a_focal_entrant_plays_beside_the_first_run():
    short = {"episodes": 3, "horizon": 10}
    result = visualizer.evaluate(["demo", "idle"], focal="agent-1", **short)
    assert set(result.scores["metric"]) == {"return:agent-1"}
    both = visualizer.evaluate(
        ["demo", "idle"], focal="agent-1", metric="collective_return", **short
    )
    run = visualizer.load("demo")
    for row, without in enumerate([(), "agent-1"]):
        alone = run.rollout(without=without, **short).metrics["collective_return"]
        assert both.scores["value"][row] == alone.mean()


def test_noise_a_grid_and_a_partner_that_drops_out(command, bots):
    changes = ["--observation-noise", "0,1", "--env-grid", '{"length": [4, 6]}']
    changes += ["--without", "b", "--from-step", 2, "--episodes", 4]
    command("evaluate", "bots.py:careful", "bots.py:low", *bots, *changes, "--save-dir", "out")
    scores = (
        pd.read_csv("out/scores.csv")
        .query("entrant == 'bots.py:careful'")
        .set_index("condition")["value"]
    )
    assert [scores[f"length={length}, noise=0"] for length in (4, 6)] == [24, 30]
    assert scores["length=6, noise=1"] < 15
    line = visualizer.open("out").plot().axes[1].lines[0]
    assert line.get_xydata().tolist() == [[0, 30], [1, scores["length=6, noise=1"]]]


def test_the_video_and_the_tables_survive_an_interruption(command, bots):
    playing = ["evaluate", "bots.py:low", "bots.py:high", "random", *toy("Painted")[1:]]
    playing += ["--episodes", 4, "--batch-size", 3, "--save-video", "--save-dir"]
    command(*playing, "whole")
    with interrupted_after(2):
        command(*playing, "out", status=130)
    command.refuses(*playing, "out", "--resume", "--metric", "equality", saying="metric")
    command(*playing, "out", "--resume")
    assert tables("out") == tables("whole")
    assert run_file("out")["tiles"] == ["bots.py:low", "bots.py:high", "random"]
    assert (decode("out/evaluate.mp4") == decode("whole/evaluate.mp4")).all()


def test_an_info_that_comes_only_at_the_end_is_not_refused():
    class Late(toy_envs.Counter):
        def step(self, actions):
            return *super().step(actions)[:4], {"a": {"won": 1}} if self.time == 5 else {}

    result = visualizer.evaluate(["random"], 2, env=Late, metric="info:won")
    assert [row["value"] for row in rows(result.folder / "scores.csv")] == ["1.0"]


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["bots.py:low", "--metric", "info:cost.backlag"], "It has: cost.holding, cost.backlog"),
        (["bots.py:low", "--metric", "peace"], "does not report"),
        (["bots.py:low", "bots.py:broken"], "not in the agent's action space"),
        (["bots.py:low", "demo"], "demo cannot play"),
        (["bots.py:low", "random", "--focal", "a"], "no entrant is a run"),
        (["bots.py:low", "--from-step", 2], "none are named"),
    ],
)
def test_refusals_come_before_a_folder_is_made(command, bots, arguments, saying):
    command.refuses("evaluate", *arguments, *bots, "--save-dir", "out", saying=saying)
    assert not Path("out").exists()
