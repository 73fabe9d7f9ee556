import shutil
from pathlib import Path

import pytest
from support import FIXTURES, modules_imported_by

import visualizer
from visualizer.rllib.checkpoints.locate import DEMO, find_result


@pytest.fixture
def trial():
    return Path(shutil.copytree(DEMO, "my runs/größe 実験/PPO_1"))


@pytest.mark.parametrize(
    ("given", "numbers"),
    [
        ("my runs/größe 実験/PPO_1/", [0, 2, 14]),
        ("my runs/größe 実験", [0, 2, 14]),
        ("~/my runs", [0, 2, 14]),
        ("my runs/größe 実験/PPO_1/params.json", [0, 2, 14]),
        ("my runs/größe 実験/PPO_1/checkpoint_000002", [2]),
        ("my runs/größe 実験/PPO_1/checkpoint_000002/algorithm_state.pkl", [2]),
    ],
)
def test_ways_to_name_a_run(trial, monkeypatch, given, numbers):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    checkpoints = find_result(given).checkpoints
    assert [each.number for each in checkpoints] == numbers
    assert checkpoints[0].trial == trial.absolute()


def test_a_folder_above_the_run_does_not_number_its_checkpoints():
    trial = Path(shutil.copytree(DEMO, "checkpoint_100/trial"))
    old = Path(shutil.copytree(FIXTURES / "runs/ray_0.8.7_tf_dqn", "checkpoint_100/old"))
    policy = trial / "checkpoint_000002/learner_group/learner/rl_module/shared"
    for path, numbers in ((trial, [0, 2, 14]), (old, [0]), (policy, [2])):
        checkpoints = find_result(path).checkpoints
        assert [each.number for each in checkpoints] == numbers
        assert checkpoints[0].trial == (old if path == old else trial).absolute()


def test_an_old_checkpoint_is_named_by_folder_or_file(paper):
    for path in (paper / "checkpoint_1000", paper / "checkpoint_1000/checkpoint-1000"):
        assert visualizer.load(path).checkpoint == 1000


def test_last_best_and_numbered(trial):
    log = trial / "progress.csv"
    header = log.read_text().splitlines()[0].split(",")
    name = next(each for each in header if "return" in each)
    log.write_text(f"training_iteration,{name}\n4,1\n12,9\n30,99\n60,2\n")
    found = [visualizer.load(trial, each).checkpoint for each in ("last", "best", "000000", 2)]
    assert found == [14, 2, 0, 2]


def test_a_moved_run_plays_the_same_and_is_left_untouched(trial):
    before = {path: path.stat().st_mtime_ns for path in trial.rglob("*")}
    moved, bundled = (visualizer.load(each).rollout(horizon=20) for each in (trial, "demo"))
    assert moved.returns.equals(bundled.returns)
    assert {path: path.stat().st_mtime_ns for path in trial.rglob("*")} == before


def test_several_trials_are_listed(trial, command):
    shutil.copytree(trial, trial.with_name("PPO_2"))
    command.refuses(trial.parent, saying=["holds 2 trials", "PPO_1", "PPO_2"])


def test_inspect_says_what_a_run_holds(command):
    printed = command("inspect", "demo")
    for fact in ("2.61.0", "PPO", "DilemmaEnv", "shared", "214.2"):
        assert fact in printed


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", "demo"]])
def test_quick_commands_import_nothing_heavy(arguments):
    assert not {"ray", "torch", "numba", "pandas"} & modules_imported_by(*arguments)


def test_a_rollout_without_pictures_imports_no_encoder_or_charts():
    imported = modules_imported_by("--random", "--env", "harvest", "--horizon", "2")
    assert "numba" in imported
    assert not {"av", "matplotlib"} & imported


def test_a_users_own_run_called_demo_comes_first():
    shutil.copytree(DEMO / "checkpoint_000002", "demo/checkpoint_000007")
    assert [each.number for each in find_result("demo").checkpoints] == [7]
    shutil.rmtree("demo/checkpoint_000007")
    with pytest.warns(UserWarning, match="holds no checkpoint"):
        assert [each.number for each in find_result("demo").checkpoints] == [0, 2, 14]


def test_inspect_lists_the_code_that_a_replay_may_run(command):
    assert "no code but that of the libraries" in command("inspect", "demo")
    printed = command("inspect", FIXTURES / "runs/ray_2.2.0_torch_pg")
    assert "own_policy, stored from old_stack.py, line 101" in printed
