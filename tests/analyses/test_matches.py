"""Cross-play, Schelling diagrams and results by policy, in games whose answers are known."""

import json
from pathlib import Path

import board_games
import numpy as np
import pandas as pd
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.tune import register_env
from support import run_file, tables

import visualizer

pytestmark = pytest.mark.slow
HANDS = ("rock", "paper", "scissors")


def save_run(folder, env, mapping, specs):
    config = PPOConfig().environment(env).env_runners(num_env_runners=0).debugging(seed=1)
    config.multi_agent(policies=set(specs), policy_mapping_fn=mapping, policies_to_train=["main"])
    algorithm = config.rl_module(
        rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs)
    ).build_algo()
    algorithm.save_to_path(folder / "checkpoint_000000")
    algorithm.stop()


@pytest.fixture(scope="module")
def runs(ray_instance, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    register_env("matrix_game", board_games.MatrixGame)
    register_env("tictactoe", board_games.TicTacToe)
    rules = {
        name: RLModuleSpec(board_games.Always, model_config={"action": action})
        for action, name in enumerate(HANDS)
    }
    save_run(folder / "hands", "matrix_game", board_games.by_seat, rules | {"main": RLModuleSpec()})
    league = {name: RLModuleSpec(board_games.Masked) for name in ("main", "main_v1")}
    league["perfect"] = RLModuleSpec(board_games.Perfect)
    save_run(folder / "league", "tictactoe", board_games.main_in_either_seat, league)
    return folder


@pytest.fixture(autouse=True)
def runs_at_hand(runs, own_folder):
    for run in runs.iterdir():
        Path(run.name).symlink_to(run)


def matrix(table, column, entrants):
    return table.pivot(index="focal", columns="background", values=column).loc[entrants, entrants]


def test_rock_paper_scissors_gives_its_matrix_and_a_warning_of_the_cycle(command):
    printed = command("crossplay", "hands::rock", "::paper", "::scissors", "--save-dir", "out")
    table, entrants = pd.read_csv("out/crossplay.csv"), [f"hands::{each}" for each in HANDS]
    columns = "focal background value ci_low ci_high episodes win draw loss"
    assert list(table) == columns.split()
    known = np.array(board_games.ROCK_PAPER_SCISSORS)
    np.testing.assert_array_equal(matrix(table, "value", entrants), 10 * known)
    assert table["value"].between(table["ci_low"], table["ci_high"]).all()
    for column, sign in (("win", 1), ("draw", 0), ("loss", -1)):
        np.testing.assert_array_equal(matrix(table, column, entrants), known == sign)
    np.testing.assert_array_equal(matrix(table, "episodes", entrants), 20 - 10 * np.eye(3))
    ratings = pd.read_csv("out/ratings.csv")
    assert list(ratings) == ["entrant", "elo", "ci_low", "ci_high"]
    assert ratings["elo"].tolist() == pytest.approx([1500] * 3)
    assert "hands::rock beats hands::scissors beats hands::paper beats hands::rock" in printed
    drawn = visualizer.open("out").plot().axes[0].images[0].get_array()
    np.testing.assert_array_equal(drawn, 10 * known)


def test_a_focal_team_and_other_metrics():
    entrants, three = ["hands::paper", "hands::rock"], {"env_config": {"seats": 3}}

    def values(**keywords):
        table = visualizer.crossplay(entrants, 2, **three, **keywords).table
        return matrix(table, "value", entrants).to_numpy().tolist()

    assert values() == [[0, 20], [-20, 0]]
    assert values(focal="seat[01]") == [[0, 10], [-10, 0]]
    assert values(focal="seat[01]", metric="return:seat2") == [[0, -20], [20, 0]]
    assert values(metric="info:rocks") == [[0, 0], [10, 10]]
    assert values(metric=lambda totals: max(totals.returns.values())) == [[0, 20], [10, 0]]
    assert values(policy_map={"seat2": "::scissors"}) == [[-10, 0], [0, 10]]


def test_a_checkpoint_as_a_fixed_opponent_and_as_an_entrant_keeps_its_rules_apart():
    rules = {"seat0": "paper", "seat1": "paper", "seat2": "hands"}
    result = visualizer.crossplay(["hands", "::rock"], 1, env_config={"seats": 3}, policy_map=rules)
    assert matrix(result.table, "value", ["hands", "hands::rock"]).to_numpy().tolist() == [
        [10, 20],
        [-10, 0],
    ]


def test_a_league_gives_its_win_rates_in_one_command(command):
    printed = command("crossplay", "league::*", "random", "--episodes", 40, "--save-dir", "out")
    result = visualizer.open("out")
    cells = result.table.set_index(["focal", "background"])
    perfect = cells.loc["league::perfect"]
    assert (perfect["loss"] == 0).all()
    assert perfect["draw"]["league::perfect"] == 1
    assert (perfect["win"].drop("league::perfect") > 0.7).all()
    np.testing.assert_allclose(cells["value"], cells["win"] - cells["loss"], atol=1e-12)
    np.testing.assert_allclose(cells["win"], cells["loss"].swaplevel()[cells.index])
    assert result.ratings["entrant"][0] == "league::perfect"
    assert np.isfinite(result.ratings[["elo", "ci_low", "ci_high"]]).all(axis=None)
    assert "cycle" not in printed
    assert "league::perfect" in result._repr_html_()

    seats = {"x": "league::main", "o": "random"}, {"o": "league::main", "x": "random"}
    alone = [visualizer.load("league", policy_map=each).rollout(40, frames=False) for each in seats]
    own = [each.by_policy.set_index("policy")["value"]["league@0::main"] for each in alone]
    assert cells["value"]["league::main", "random"] == pytest.approx(np.mean(own))


def test_a_budget_samples_pairs_and_workers_give_the_same(command):
    arguments = ["crossplay", "hands::*", "random", "--budget", 5, "--batch-size", 8]
    assert "5 of 10 pairs" in command(*arguments, "--save-dir", "out")
    table = pd.read_csv("out/crossplay.csv")
    assert table["focal"].value_counts().tolist() == [2] * 5
    command(*arguments, "--workers", 1, "--import", board_games.__file__, "--save-dir", "ray")
    assert tables("ray") == tables("out")


@pytest.mark.parametrize(
    ("reward", "sucker", "temptation", "punishment", "verdict"),
    [
        (3, 0, 5, 1, "A social dilemma, by fear and greed"),
        (4, 0, 3, 1, "A social dilemma, by fear\n"),
        (3, 1, 4, 0, "A social dilemma, by greed"),
        (4, 2, 3, 1, "Not a social dilemma"),
        (1, 0, 5, 3, "Not a social dilemma"),
    ],
)
def test_schelling_curves(command, reward, sucker, temptation, punishment, verdict):
    config = json.dumps({"seats": 4, "payoffs": [[reward, sucker], [temptation, punishment]]})
    roles = ["hands::rock", "::paper", "--episodes", 2]
    assert verdict in command("schelling", *roles, "--env-config", config, "--save-dir", "out")
    table, others = pd.read_csv("out/schelling.csv"), np.arange(4)
    assert list(table) == ["others_cooperating", "role", "value", "ci_low", "ci_high"]
    curves = table.pivot(index="others_cooperating", columns="role", values="value")
    assert curves["cooperator"].tolist() == list(10 * (others * reward + (3 - others) * sucker))
    assert curves["defector"].tolist() == list(
        10 * (others * temptation + (3 - others) * punishment)
    )
    lines = visualizer.open("out").plot().axes[0].lines
    np.testing.assert_array_equal([line.get_ydata() for line in lines], curves.T)


def test_self_play_is_summarised_by_policy_and_without_social_metrics(command):
    printed = command("league", "--episodes", 30, "--social-metrics", "--save-dir", "out")
    returns = pd.read_csv("out/returns.csv")
    assert set(returns.query("policy == 'main'")["agent"]) == {"x", "o"}
    by_policy = visualizer.open("out").by_policy.set_index("policy")["value"]
    assert by_policy.to_dict() == pytest.approx(
        returns.groupby("policy")["return"].mean().to_dict()
    )
    assert "Returns by policy" in printed
    assert "sum to 0 in every episode" in printed
    assert not any(name in printed for name in ("collective return", "equality", "peace"))


def test_shapley_values_of_one_side(command):
    arguments = ["shapley", "hands", "--policy-map", "seat0=paper", "--idle-action", 0]
    printed = command(*arguments, "--players", "seat0", "--save-dir", "all")
    assert "--metric return:seat0" in printed
    assert pd.read_csv("all/shapley.csv")["value"].tolist() == [0]
    assert "sum to 0" in command(*arguments)
    for index, metric in enumerate(["return:seat0", "policy:paper"]):
        printed = command(*arguments, "--players", "seat0", "--metric", metric, "--save-dir", index)
        assert "Warning" not in printed
        assert pd.read_csv(f"{index}/shapley.csv")["value"].tolist() == [10]
    command(*arguments, "--players", "seat0", "--metric", "info:rocks", "--save-dir", "info")
    assert pd.read_csv("info/shapley.csv")["value"].tolist() == [-10]
    assert run_file("info")["settings"]["metric"] == "info:rocks"


def test_a_sweep_of_a_zero_sum_game_shows_its_policies():
    result = visualizer.load("league", policy_map={"o": "::perfect"}).sweep(5)
    values = result.table.set_index("measure")["value"]
    assert values["policy:league@0::perfect"] > 0
    assert "policy:league@0::perfect" in repr(result)
    assert "collective" not in repr(result)
    assert [axes.get_title("left") for axes in result.plot().axes] == ["return", "return by policy"]


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["crossplay", "hands"], "two entrants or more"),
        (["crossplay", "hands", "hands"], "twice"),
        (["crossplay", "@0", "random"], "needs a result directory in front"),
        (["crossplay", "hands::lizard", "random"], ["names no policy", "scissors"]),
        (["crossplay", "hands", "league::main"], ["league::main cannot play seat0", "trained on"]),
        (["crossplay", "hands", "idle"], "--idle-action"),
        (["crossplay", "hands::*", "--focal", "*"], "no background"),
        (["crossplay", "hands::*", "--focal", "x"], "matches no agent"),
        (["crossplay", "hands::*", "--budget", 2], "too small"),
        (["crossplay", "hands::*", "--metric", "wins"], "return:GLOB"),
        (["crossplay", "hands::*", "--metric", "info:rock"], ["It has: rocks", "never reported"]),
        (["crossplay", "hands::*", "--env-config", '{"seats": 1}'], "two agents or more"),
        (["schelling", "hands::*", "random"], "Choose two"),
        (["shapley", "hands", "--metric", "policy:lizard"], "names no policy"),
        (["shapley", "hands", "--metric", "return:z*"], "matches no agent"),
    ],
)
def test_refusals(command, arguments, saying):
    command.refuses(*arguments, saying=saying)
