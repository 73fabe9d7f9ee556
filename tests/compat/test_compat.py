import pickle
import shelve
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import decode, rows, run_file, start, toy, wait_until


def test_an_old_command_line(paper, command):
    command(
        paper, 1000, "--run", "A3C", "--num-rollouts", 2, "--horizon", 10, "--no-render",
        "--agents-active", 3, "--video-dir", "clips", "--video-filename", "try",
        "--log-actions", "--save-dir", "out",
    )  # fmt: skip
    assert run_file("out")["checkpoint"]["number"] == 1000
    assert [len(decode(f"clips/try_00{episode}.mp4")) for episode in (0, 1)] == [11, 11]
    kinds = pd.read_csv("out/actions.csv").groupby("agent")["action"].nunique()
    assert (kinds > 1).tolist() == [True, True, True, False, False]


def test_each_agent_has_its_own_field_of_view(command):
    game = ["--random", "--env", "harvest", "--env-config", '{"num_agents": 2}', "--horizon", 1]
    command(*game, "--agents-fov", 1, 7, "--out", "rollouts.pkl")
    seen = pickle.loads(Path("rollouts.pkl").read_bytes())[0][0][0]
    seen["agent-0"][6:9, 6:9] = seen["agent-1"][6:9, 6:9] = 0
    assert not seen["agent-0"].any()
    assert seen["agent-1"].any()


def test_the_headerless_reward_table(command):
    command(
        *toy("Counter"), "--episodes", 2, "--social-metrics", "--exp-name", "x", "--save-dir", "out"
    )
    table = np.loadtxt("out/x.csv", delimiter=",")
    assert table[:, :2].tolist() == [[episode, step] for episode in (0, 1) for step in range(5)]
    assert table[:, 2:].ravel().tolist() == pd.read_csv("out/x/rewards.csv")["reward"].tolist()


def test_the_headerless_table_of_pairs(command):
    command(*toy("Counter"), "--shapley-M", 4, "--exp-name", "x", "--save-dir", "out")
    table = pd.read_csv("out/x.csv", names=["agent", "pair", "stand_in", "with", "without"])
    expected = [[agent, pair, "idle"] for agent in "abc" for pair in (1, 2, 3, 4)]
    assert table.iloc[:, :3].to_numpy().tolist() == expected
    gains = (table["with"] - table["without"]).groupby(table["agent"]).mean()
    command(*toy("Counter"), "--episodes", 4, "--save-dir", "plain")
    assert gains.equals(pd.read_csv("plain/returns.csv").groupby("agent")["return"].mean())
    assert gains.tolist() == pd.read_csv("out/x/shapley.csv")["value"].tolist()


@pytest.mark.parametrize("absent", [["--without", "c"], ["--agents-active", 2]])
def test_pairs_leave_out_absent_agents_and_name_what_has_no_effect(command, absent):
    printed = command(*toy("Counter"), "--shapley-M", 3, *absent, "--html", "--save-dir", "out")
    assert "so --html has no effect" in printed
    assert pd.read_csv("out/shapley.csv")["agent"].tolist() == ["a", "b"]
    assert set(pd.read_csv("out/coalitions.csv").query("coalition == '[]'")["value"]) == {0}


def test_the_pickle_of_rllib_rollout(command):
    command(*toy("Solo"), "--episodes", 2, "--out", "rollouts.pkl", "--save-info")
    episodes = pickle.loads(Path("rollouts.pkl").read_bytes())
    assert [len(episode) for episode in episodes] == [3, 3]
    for step, (seen, action, following, reward, done, info) in enumerate(episodes[1]):
        assert (seen[0], following[0], done, info) == (step, step + 1, step == 2, {"note": "text"})
        assert reward == pytest.approx(action[0])
    command.refuses(*toy("Solo"), "--out", "rollouts.pkl", saying="exists already")


def test_a_shelf_of_multi_agent_episodes(command):
    command(*toy("Counter"), "--episodes", 2, "--out", "shelf", "--use-shelve")
    with shelve.open("shelf", "r") as shelf:
        assert sorted(shelf) == ["0", "1", "num_episodes"]
        assert shelf["num_episodes"] == 2
        _, actions, _, rewards, done = shelf["1"][-1]
    assert (rewards["c"], done) == (3 * actions["c"], True)


@pytest.mark.slow
def test_the_progress_note_lasts_while_it_runs():
    game = [*toy("Gated", folder=".", gate=2), "--allow-writes", "--episodes", 3, "--batch-size", 1]
    with start(*game, "--out", "all.pkl", "--track-progress", "--save-dir", "out") as process:
        wait_until(lambda: any(Path().glob("waiting_*")), process)
        note = Path("__progress_all.pkl").read_text()
        Path("open").touch()
    assert note == "2 episodes completed\n"
    assert not Path("__progress_all.pkl").exists()
    assert len(rows("out/social_metrics.csv")) == len(pickle.loads(Path("all.pkl").read_bytes()))
