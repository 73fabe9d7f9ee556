"""Nothing in a folder is lost: not the user's files, nor results that have no successor yet."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from support import FIXTURES, finish, gated, rows, run_file, start, tables, toy, wait_until

import visualizer
from visualizer.analyses.sweep.files import SweepFiles
from visualizer.portable.guard.kernel import freely
from visualizer.rllib.checkpoints.locate import DEMO

EVERYTHING = ["--save-video", "--record", "--social-metrics", "--log-actions"]
OUT = ["--save-dir", "out"]


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.fixture
def played(command):
    command(*toy("Painted"), "--episodes", 2, *EVERYTHING, *OUT)
    return contents()


def test_metrics_replaces_its_one_table(played, command):
    command.refuses("metrics", "out/rewards.csv", *OUT, saying="replace that one file")
    Path("out/rewards.csv").write_text("0,0,7\n")
    command("metrics", "out/rewards.csv", *OUT, "--overwrite")
    assert {name for name, content in contents().items() if content != played[name]} == {
        "rewards.csv",
        "social_metrics.csv",
        "run.json",  # It no longer vouches for that table's rows.
    }
    assert contents().keys() == played.keys()
    assert visualizer.open("out").metrics["collective_return"].tolist() == [7]


def test_an_input_is_never_replaced(command):
    Path("social_metrics.csv").write_text("0,0,7\n")
    arguments = ["metrics", "social_metrics.csv", "--save-dir", ".", "--overwrite"]
    command.refuses(*arguments, saying="is the input")


def test_files_that_only_have_our_names_stay(played, command):
    mine = ["episode_007.mp4", "sweep.csv", "replay.html"]
    for name in mine:
        Path("out", name).write_text("mine")
    command.refuses(*toy("Painted"), *OUT, "--overwrite", "--html", saying="holds replay.html")
    command(*toy("Painted"), *OUT, "--overwrite", "--save-video")
    assert sorted(contents().keys() - mine) == sorted([*run_file("out")["files"], "run.json"])
    assert run_file("out")["files"] == [
        "episode_000.mp4",
        "returns.csv",
        "social_metrics.csv",
        "totals.csv",
    ]
    assert [contents()[name] for name in mine] == [b"mine"] * 3


def test_another_programs_run_file_stays(command):
    Path("run.json").write_text('{"status": "COMPLETED"}')
    command.refuses(*toy("Counter"), "--save-dir", ".", "--overwrite", saying="is not one that")
    assert list(contents(".")) == ["run.json"]


def test_a_manifest_cannot_reach_outside_its_folder(played, command):
    Path("precious").touch()
    Path("out/run.json").write_text(json.dumps(run_file("out") | {"files": ["../precious"]}))
    command("shapley", *toy("Counter"), *OUT, "--overwrite")
    assert Path("precious").exists()


def test_another_command_keeps_the_rollout_until_a_rollout_replaces_it(played, command):
    command("replay", "out")
    rollout = visualizer.open("out")
    command("shapley", *toy("Painted"), "--episodes", 1, *OUT, "--overwrite")
    assert all(contents()[name] == played[name] for name in played.keys() - {"run.json"})
    assert len(rollout.returns) == 6
    command(*toy("Painted"), *OUT, "--overwrite")
    assert {Path(name).stem for name in contents()} == {
        *("run", "returns", "social_metrics", "totals", "shapley", "coalitions"),
        *("shapley_effects", "shapley_time", "shapley_interactions"),
    }


def test_a_released_folder_goes_by_its_settings(command):
    shutil.copytree(FIXTURES / "release_v1/interrupted_rollout", "out")
    Path("out/episode_000.mp4").write_text("mine")
    command(*toy("Counter"), *OUT, "--overwrite")
    names = {path.name for path in Path("out").iterdir()}
    assert names == {
        "episode_000.mp4",
        "run.json",
        "returns.csv",
        "social_metrics.csv",
        "totals.csv",
    }


def test_a_refused_command_leaves_the_earlier_results(played, command):
    again = [*toy("Painted"), "--save-video", *OUT, "--overwrite"]
    command.refuses(*again, "--scale", 5000, saying="Use --scale")
    assert contents() == played
    assert len(list(Path("out").iterdir())) == len(played)


def test_earlier_results_stay_until_their_replacement_is_resumed_to_its_end(played, command):
    resume = stop_and_mend(command, *toy("Counter"), first=["--overwrite"])
    assert contents() == played
    command(*resume)
    assert tables("out") == tables("whole")
    assert {path.name for path in Path("out").iterdir()} == contents("whole").keys()


def test_a_result_says_when_its_files_were_replaced():
    run = visualizer.load(env="harvest")
    first = run.rollout(horizon=3, record=True, save_dir="out")
    episode, returns, opened = first.episodes[0], first.returns, visualizer.open("out")
    run.rollout(horizon=3, seed=1, record=True, save_dir="out", overwrite=True)
    assert first.returns is returns
    assert first.info["seeds"] == [0]
    for read in (lambda: first.episodes[0], lambda: episode.frames, lambda: opened.metrics):
        with pytest.raises(visualizer.UserError, match="replaced"):
            read()


@pytest.mark.slow
def test_a_live_folder_is_locked_and_a_killed_one_opens(command):
    arguments = [*gated(), *EVERYTHING, *OUT]
    with start(*arguments) as process:
        wait_until(lambda: any(Path().glob("waiting_*")), process)
        for flag in ("--resume", "--overwrite"):
            command.refuses(*arguments, flag, saying="Another run is writing")
        process.kill()
        finish(process, -signal.SIGKILL)
    leftover = Path(f"out/.episode_004.mp4.{process.pid}.partial")
    leftover.touch()
    with Path("out/.unfinished/returns.csv").open("a") as table:
        table.write("4,4,a,random,1,5,0\r\n1")
    result = visualizer.open("out")
    assert result.returns["episode"].unique().tolist() == [0, 1, 2, 3]
    assert "incomplete" in repr(result)
    assert "incomplete" in result._repr_html_()
    Path("open").touch()
    assert "incomplete" not in command(*arguments, "--resume")
    assert not list(Path("out").glob(".*"))


def stop_and_mend(command, *arguments, first=()):
    """Play until the env fails in episode 2. Return the arguments that complete the run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("toy_envs.Counter.observe", failing_observe)
        command(*arguments, "--episodes", 4, *OUT, *first, status=1)
    command(*arguments, "--episodes", 4, "--save-dir", "whole")
    return [*arguments, "--episodes", 4, *OUT, "--resume"]


def failing_observe(env):
    assert env.episode_seed != 2
    return dict.fromkeys(env.possible_agents, env.observation_space.low)


def test_resuming_with_wide_actions(command):
    wide = toy("Wide", folder=".", gate=9, agents=["a"], length=2)
    command(*stop_and_mend(command, *wide, "--log-actions"))
    assert tables("out") == tables("whole")


def test_resuming_with_columns_that_came_late(command):
    command(*stop_and_mend(command, *toy("Awkward", new_keys=True)))
    assert tables("out") == tables("whole")
    own = [row for row in rows("out/returns.csv") if row["agent"] == "a"]
    assert [row["info_key_1"] for row in own] == ["", "5.0", "", ""]


@pytest.mark.parametrize("change", [None, lambda text: text.replace(",", ";"), lambda t: t[:-30]])
def test_resuming_after_a_table_was_removed_or_saved_again(command, change):
    resume, table = stop_and_mend(command, *toy("Counter")), Path("out/returns.csv")
    saved = change and change(table.read_text())
    table.write_text(saved) if saved else table.unlink()
    assert "returns.csv was removed or changed" in command(*resume)
    found = tables("out")
    assert [found.pop(name) for name in list(found) if "changed" in name] == [saved] * bool(saved)
    assert found == tables("whole")


def test_a_sweep_goes_on_beside_training_that_prunes_and_adds_checkpoints(monkeypatch):
    shutil.copytree(DEMO, "trial", ignore=shutil.ignore_patterns("*14"))
    shutil.copytree("trial/checkpoint_000002", "trial/checkpoint_000005")
    shutil.copytree("trial/checkpoint_000002", "trial/checkpoint_000007")
    options = {"episodes": 1, "horizon": 30, "save_dir": "out"}
    usual = SweepFiles.add_estimates

    def train_on(output, report):
        usual(output, report)
        if report.parts[0].rows["sweep"][0][0] == 0:
            freely(shutil.rmtree, "trial/checkpoint_000002/env_runner")  # as another program would
        else:
            raise KeyboardInterrupt

    monkeypatch.setattr(SweepFiles, "add_estimates", train_on)
    with pytest.raises(KeyboardInterrupt), pytest.warns(UserWarning, match="Checkpoint 2 is gone"):
        visualizer.load("trial").sweep(**options)
    monkeypatch.setattr(SweepFiles, "add_estimates", usual)
    for number in (0, 2):
        shutil.rmtree(f"trial/checkpoint_{number:06}")
    shutil.copytree(DEMO / "checkpoint_000014", "trial/checkpoint_000014")
    table = visualizer.load("trial").sweep(**options, resume=True).table
    assert table["checkpoint"].unique().tolist() == [0, 5, 7, 14]
    whole = visualizer.load("demo").sweep(1, horizon=30, checkpoints=[0, 14]).table
    whole["trial"] = "trial"
    assert table[table["checkpoint"].isin([0, 14])].reset_index(drop=True).equals(whole)
