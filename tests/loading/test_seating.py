"""Any run's policies in any seat."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import FIXTURES, MIXER, case_arguments, run_file, toy

import visualizer
from visualizer.options.references import Reference, names_policy, split_rule, without_shared_folder
from visualizer.rllib.checkpoints.locate import DEMO


def actions(command, *arguments, folder="out"):
    """Each agent's actions, and its policy."""
    command(*arguments, "--log-actions", "--save-dir", folder, "--overwrite")
    by_agent = pd.read_csv(f"{folder}/actions.csv").groupby("agent")
    return by_agent["action"].agg(list).to_dict(), by_agent["policy"].first().to_dict()


@pytest.mark.parametrize(
    "case",
    [
        "ppo_lstm_prev_action_reward",
        "ppo_dict_obs_filter",
        "ppo_cnn_frame_stack",
        "ppo_turn_based",
        "ray231_old_stack_lstm_filter",
    ],
)
def test_seating_a_copy_changes_nothing(shared, command, case):
    arguments = [*case_arguments(case), "--episodes", 3]
    usual, policies = actions(command, *arguments)
    first, *_, last = usual
    seats = [f"{first}={arguments[0]}", f"{last}=@last::{policies[last]}"]
    seated, names = actions(command, *arguments, *(w for s in seats for w in ("--policy-map", s)))
    assert seated == usual
    assert names[first].startswith(f"{arguments[0]}@")
    assert names[first].endswith(f"::{policies[first]}")


def test_an_opponent_that_was_not_saved_can_be_replaced(shared, command):
    case = shared / "misplayed/unsaved_opponent"
    arguments = [case / "result", "--import", case.parent / "parts.py", "--policy-map", "b=random"]
    assert actions(command, *arguments)[1] == {"a": "main", "b": "random"}


def test_a_single_agents_connectors_are_refused_among_others(shared, command):
    case = shared / "misplayed/connector_shared_data"
    arguments = ["--import", case.parent / "parts.py", "--policy-map", f"a={case / 'result'}"]
    command.refuses(*toy("Counter"), *arguments, saying="trained in a single-agent env")


def test_rules_that_name_policies_serve_every_entrant(shared, command):
    result, *rest = case_arguments("ray113_torch_ppo_shared_lstm")
    command.refuses("crossplay", result, "random", *rest[:2], saying=f"write {result}::POLICY")
    command("crossplay", result, "random", *rest, "--episodes", 1, "--save-dir", "out")
    command(result, *rest, "--save-dir", "alone")
    alone = pd.read_csv("alone/returns.csv")["return"].mean()
    assert pd.read_csv("out/crossplay.csv")["value"][0] == pytest.approx(alone)


def test_runs_of_three_rays_share_an_episode_and_say_so(paper, command):
    seats = [f"agent-0={paper}@1000", f"agent-1={paper.with_name('qmix_result')}", "agent-2=idle"]
    arguments = [w for s in seats for w in ("--policy-map", s)]
    played, policies = actions(command, "demo", *arguments, "--horizon", 10, "--record", "--html")
    assert policies["agent-0"] == f"{paper}@1000::agent-0"
    assert policies["agent-1"].endswith("qmix_result@400::default_policy")
    assert (policies["agent-2"], policies["agent-3"]) == ("idle", "shared")
    assert set(played["agent-2"]) == {4}
    assert (
        played["agent-0"][0]
        == actions(command, paper, 1000, "--horizon", 1, folder="a")[0]["agent-0"][0]
    )
    info = run_file("out")
    assert info["mapping"] == policies
    assert info["references"][f"{paper}@1000"]["sha256"] == run_file("a")["checkpoint"]["sha256"]
    player = Path("out/replay.html").read_text()
    assert "result@1000::agent-0" in player
    assert str(paper) not in player


def test_a_run_need_fit_its_own_seats_only(command):
    def run(name):
        return FIXTURES / "runs" / name

    host, guest = run("ray_2.2.0_torch_pg"), run("ray_2.2.0_tf2_plain")
    agents = [["agent_0", "vector", "discrete"], ["agent_1", "dict", "box"]]
    arguments = [host, *MIXER, "--env-config", json.dumps({"agents": agents})]
    command.refuses(*arguments, saying="agent_1")
    _, policies = actions(command, *arguments, "--policy-map", f"agent_1={guest}::agent_1")
    assert policies == {"agent_0": "agent_0", "agent_1": f"{guest}@0::agent_1"}
    wrong = ["--policy-map", f"agent_1={guest}::agent_0", "--save-dir", "refused"]
    command.refuses(*arguments, *wrong, saying=["cannot play agent_1", "was trained on"])
    assert not Path("refused").exists()


def test_the_first_rule_counts_and_a_policy_wins_over_a_path(command):
    shutil.copytree(DEMO, "shared")
    shutil.copytree(DEMO, "PPO_lr=0.1")
    rules = ["agent-0=shared", "agent-1=PPO_lr=0.1@2", "agent-[0-3]=./shared"]
    _, policies = actions(
        command, "demo", *(w for r in rules for w in ("--policy-map", r)), "--horizon", 2
    )
    expected = ["shared", "PPO_lr=0.1@2::shared", *["./shared@14::shared"] * 2, "shared"]
    assert list(policies.values()) == expected


def test_a_loaded_run_takes_a_seat():
    early = visualizer.load("demo", 0, env=False)
    run = visualizer.load("demo", policy_map={"*": early})
    ours, theirs = (each.rollout(horizon=30).returns for each in (run, visualizer.load("demo", 0)))
    assert ours["return"].tolist() == theirs["return"].tolist()
    assert set(ours["policy"]) == {"demo@0::shared"}
    with pytest.raises(visualizer.UserError, match="Load each run by itself"):
        run.actor("agent-0")


def test_loaded_runs_of_one_checkpoint_are_told_apart():
    runs = [visualizer.load("demo", 0, env=False) for _ in range(3)]
    seats = {f"agent-{index}": run for index, run in enumerate([*runs, runs[0]])}
    policies = visualizer.load("demo", policy_map=seats).rollout(horizon=1).returns["policy"]
    assert (policies.nunique(), policies[0]) == (4, policies[3])


def test_resuming_refuses_an_opponent_that_changed(command):
    shutil.copytree(DEMO, "other")
    arguments = ["demo", "--policy-map", "agent-0=other", "--horizon", 2, "--save-dir", "out"]
    command(*arguments)
    shutil.rmtree("other/checkpoint_000014")
    command.refuses(*arguments, "--resume", saying="reference hashes")


@pytest.mark.parametrize(
    ("rule", "saying"),
    [
        ("agent-0=nowhere@3", ["nowhere does not exist", "shared"]),
        ("agent-0=@7", "has no checkpoint 7"),
        ("agent-0=@all", ["stands for several", "demo@2"]),
        ("agent-0=@0::other", "names no policy"),
        ("nobody=@0", "matches no agent"),
    ],
)
def test_refusals(command, rule, saying):
    command.refuses("demo", "--policy-map", rule, saying=saying)


def test_references_as_text():
    Path("run@3").mkdir()
    assert Reference.parse("me@host/run@12::a::b") == ("me@host/run", "12", "a::b")
    assert Reference.parse("run@3") == ("run@3", "", "")
    assert Reference.parse("run@3@best") == ("run@3", "best", "")
    assert split_rule("team=red=main") == ("team=red", "main")
    assert split_rule("red=runs/lr=0.1") == ("red", "runs/lr=0.1")
    names = ["main", "other", "@5", "other::main", "other@last", "other@6", "::rival"]
    assert [name for name in names if names_policy(name, "other@5::main")] == names[1:5]
    trials = [
        f"exp/PPO_my_env_0a3f8_0000{k}_{k}{tag}_2026-01-05_20-37-34@2"
        for k, tag in enumerate(["", "_lr=0.1"])
    ]
    assert without_shared_folder(trials) == ["trial 0@2", "trial 1 lr=0.1@2"]
    assert without_shared_folder(["a/b/c@1", "a/b/d/e", "random"]) == ["c@1", "d/e", "random"]
