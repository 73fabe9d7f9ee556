import json

import pandas as pd
import pytest
from support import case_arguments, toy

DEMO = ["demo", "--horizon", 40, "--episodes", 4]


@pytest.fixture
def actions(command):
    def play(*arguments):
        command(*arguments, "--log-actions", "--save-dir", "out", "--overwrite")
        table = pd.read_csv("out/actions.csv")
        return table.pivot(index=["episode", "step"], columns="agent", values="action")

    return play


def test_idle_is_what_the_env_declares(actions):
    played = actions(*DEMO, "--without", "agent-[13]")
    assert set(played["agent-1"]) == set(played["agent-3"]) == {4}
    assert played["agent-0"].nunique() > 1


def test_random_stand_ins_never_fire_in_the_games(actions):
    played = actions(*DEMO, "--without", "agent-1", "--missing-agents-behaviour", "random")
    assert set(played["agent-1"]) == set(range(7))


def test_random_stand_ins_use_all_actions_elsewhere(actions):
    played = actions(
        *toy("NoIdle", length=60), "--without", "a", "--missing-agents-behaviour", "random"
    )
    assert set(played["a"]) == set(range(4))


def test_a_copying_stand_in_picks_fairly_among_those_present(actions):
    copying = ["--missing-agents-behaviour", "random_player_action"]
    played = actions(*toy("Counter", length=800), "--without", "a", *copying)
    assert ((played["a"] == played["b"]) | (played["a"] == played["c"])).all()
    apart = played[played["b"] != played["c"]]
    assert (apart["a"] == apart["b"]).mean() == pytest.approx(0.5, abs=0.07)
    assert not actions(*toy("Counter"), "--without", "*", *copying).to_numpy().any()


def test_stand_ins_leave_the_others_luck_alone(actions):
    everyone = actions(*toy("Counter", length=30))
    fewer = actions(
        *toy("Counter", length=30), "--without", "a", "--missing-agents-behaviour", "random"
    )
    assert everyone[["b", "c"]].equals(fewer[["b", "c"]])


def test_idle_is_never_assumed(command, actions):
    absent = [*toy("NoIdle"), "--without", "b"]
    command.refuses(*absent, saying=["declares no action that does nothing", "--idle-action"])
    command.refuses(*absent, "--idle-action", 9, saying="is not in the action space")
    assert set(actions(*absent, "--idle-action", 2)["b"]) == {2}


def test_an_idle_action_may_be_a_vector(actions):
    played = actions(*toy("Solo"), "--without", "*", "--idle-action", "[0.5, -1]")
    assert [json.loads(each) for each in played["agent-0"]] == [[0.5, -1]] * 3


def test_agents_that_arrive_later_can_be_absent(actions):
    assert set(actions(*toy("Traffic"), "--without", "car_2")["car_2"].dropna()) == {0}


@pytest.mark.parametrize(
    "case",
    ["ppo_custom_module_mask", "ppo_turn_based", "ppo_box_actions", "ray113_torch_ppo_shared_lstm"],
)
def test_stand_ins_work_on_any_checkpoint(shared, command, case):
    arguments = [*case_arguments(case), "--episodes", 2, "--horizon", 12]
    command(*arguments, "--save-dir", "all")
    command("shapley", *arguments, "--missing-agents-behaviour", "random", "--save-dir", "some")
    whole = pd.read_csv("some/coalitions.csv")["value"].tail(2).tolist()
    assert whole == pytest.approx(pd.read_csv("all/social_metrics.csv")["collective_return"])
