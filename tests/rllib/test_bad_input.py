"""Each of these exits with status 2 and no traceback, and leaves no files."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from ray.rllib.utils.filter import RunningStat
from support import (
    FIXTURES,
    MIXER,
    case_arguments,
    copy_result,
    finish,
    run_file,
    start,
    tables,
    toy,
)

from visualizer.rllib.checkpoints.locate import DEMO

WEIGHTS = "checkpoint_000014/learner_group/learner/rl_module/shared/module_state.pkl"


@pytest.fixture
def refuses(command):
    def check(*arguments, saying):
        command.refuses(*arguments, saying=saying)
        assert not Path("rollouts").exists()

    return check


@pytest.fixture
def demo():
    return Path(shutil.copytree(DEMO, "copy"))


@pytest.fixture
def old_run():
    return Path(shutil.copytree(FIXTURES / "runs/ray_0.8.7_tf_clipped", "copy"))


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["nowhere"], "does not exist"),
        (["."], "holds no RLlib checkpoint"),
        (["demo", 7], ["has no checkpoint 7", "0, 2, 14"]),
        (["demo", "newest"], "`last` or `best`"),
        (["demo", "--run", "DQN"], ["DQN", "PPO"]),
        (["demo", "--policy-map", "*=other"], ["other", "shared"]),
        (["demo", "--env", "nothing"], ["'nothing' is not registered", "--import"]),
        (["demo", "--import", "no_such_module"], "no_such_module"),
        (["demo", "--env-config", "{agents: 2}"], "is not JSON"),
        (["demo", *toy("Counter")[1:]], ["was trained on", "(2,)", "(15, 15, 3)"]),
        (["demo", "--episodes", -1], "--episodes"),
        (["demo", "--episodes", 10**9], "The limit is"),
        (["demo", "--save-video", "--fps", 0], "--fps"),
        (["demo", "--no-such-option"], "--no-such-option"),
        (["--random"], "--env"),
    ],
    ids=str,
)
def test_options(refuses, arguments, saying):
    refuses(*arguments, saying=saying)


def test_a_file_cut_short(refuses, demo):
    (demo / WEIGHTS).write_bytes((demo / WEIGHTS).read_bytes()[:5000])
    refuses(demo, saying=["module_state.pkl", "cut short"])


def test_a_git_lfs_pointer(refuses, demo):
    (demo / WEIGHTS).write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
    )
    refuses(demo, saying=["module_state.pkl", "Git LFS pointer"])


def test_a_huge_params_file(refuses, old_run):
    with (old_run / "params.json").open("r+b") as file:
        file.truncate(300 * 2**20)
    refuses(old_run, saying=["params.json", "256 MB"])


@pytest.mark.parametrize("fault", ["not finite", "missing", "misshapen"])
def test_faulty_weights(refuses, demo, fault):
    weights = pickle.loads((demo / WEIGHTS).read_bytes())
    name = "pi.net.mlp.0.weight"
    if fault == "missing":
        del weights[name]
    else:
        weights[name] = weights[name][..., :-1] if fault == "misshapen" else weights[name] * np.nan
    (demo / WEIGHTS).write_bytes(pickle.dumps(weights))
    refuses(demo, saying=name)


def test_filter_statistics_that_are_not_finite(refuses, demo):
    file = demo / "checkpoint_000014/env_runner/env_to_module_connector/MeanStdFilter/state.pkl"
    state = pickle.loads(file.read_bytes())
    statistics = RunningStat.from_state(state["agent-2"]["running_stats"][0])
    statistics.mean_array = statistics.mean_array * np.nan
    state["agent-2"]["running_stats"] = [statistics.to_state()]
    file.write_bytes(pickle.dumps(state))
    refuses(demo, saying=["non-finite", "filter"])


def test_an_action_space_that_does_not_fit(refuses):
    refuses("demo", "--env-config", '{"game": "cleanup"}', saying=["Discrete(8)", "Discrete(9)"])


def test_an_old_run_in_an_env_that_does_not_fit(refuses):
    run = FIXTURES / "runs/ray_1.13.0_tf_free_std"
    other = json.dumps({"agents": [["agent_0", "image", "box"]]})
    refuses(run, *MIXER, "--env-config", other, saying="Box(")


@pytest.mark.parametrize("case", ["ppo_mlp_per_agent", "ppo_custom_module_mask"])
@pytest.mark.slow
def test_the_users_module_is_missing(shared, case):
    printed = finish(start(copy_result(case)), 2)  # In this process, tests registered the env.
    assert "--import" in printed
    assert "Traceback" not in printed


def test_a_mapping_from_another_python_is_asked_for(shared, refuses):
    arguments = case_arguments("ray113_torch_ppo_shared_lstm")[:3]
    refuses(*arguments, saying=["--policy-map", "cleaner_0", "upstream", "downstream"])


def test_a_checkpoint_with_no_params_file_needs_the_env(paper, command):
    shutil.copytree(paper / "checkpoint_8000", "copy/checkpoint_8000")
    command.refuses("copy", saying="--env")
    model = json.dumps({"model": {"custom_model": "conv_to_fc_net", "lstm_cell_size": 128}})
    command("copy", "--env", "harvest", "--config", model, "--horizon", 30, "--save-dir", "bare")
    command(paper, "--horizon", 30, "--save-dir", "whole")
    assert tables("bare") == tables("whole")


@pytest.mark.parametrize("cells", ["128", "128.0", '"128"'])
def test_a_params_file_as_editors_save_it(paper, command, cells):
    copy = Path("copy")
    shutil.copytree(paper / "checkpoint_8000", copy / "checkpoint_8000")
    before, after = (paper / "params.json").read_text().split('"lstm_cell_size": 128')
    text = f'{before}"lstm_cell_size": {cells}{after}'
    (copy / "params.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    for result, folder in ((paper, "plain"), (copy, "marked")):
        command(result, "--horizon", 30, "--save-dir", folder)
    assert tables("plain") == tables("marked")
    assert run_file("marked")["checkpoint"]["number"] == 8000
