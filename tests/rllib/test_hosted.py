"""--python plays in the environment that trained the run: here, one with Ray 2.10."""

import ast
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from support import FIXTURES, GREEDY, MIXER, assert_same_actions, case_arguments, decode, rows

import visualizer
from visualizer.rllib.local_ray import private_environment
from visualizer.rllib.sampler import wire
from visualizer.rllib.sampler.hosted.env import with_spaces

OLDER = Path(sys.prefix, "older-ray")
SCRIPT = Path(__file__).parents[1] / "reference/train_attention.py"


@pytest.fixture(scope="module")
def older():
    if not OLDER.is_dir():
        pytest.skip("there is no older environment: run scripts/setup --older-ray")
    return OLDER / "bin/python"


@pytest.fixture(scope="module")
def trained(older, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    shutil.copy(SCRIPT, folder / "train.py")
    with private_environment():
        subprocess.run([older, "train.py"], cwd=folder, check=True, timeout=200)
    return folder


@pytest.fixture
def play(trained, older):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return ["result", "--import", "train.py", "--python", older]


@pytest.mark.slow
def test_a_run_plays_in_its_own_ray(play, command):
    printed = command(
        *play, *GREEDY, "--episodes", 2, "--save-video", "--record", "--style", "fast"
    )
    for episode in range(2):
        assert_same_actions("out", json.loads(Path("actions.json").read_text()), episode)
    assert {row["policy"] for row in rows("out/returns.csv")} == {"l", "r"}
    grey = np.mean(decode("out/episode_001.mp4"), axis=(1, 2, 3))
    np.testing.assert_allclose(grey, np.arange(13) * 20, atol=4)
    assert "kept from changing or running: result" in printed
    assert "talkative" not in printed
    assert Path("result/algorithm_state.pkl").exists()
    command("replay", "out", "--html")


@pytest.mark.slow
def test_seeds_stand_ins_and_shapley(play):
    run = visualizer.load("result", imports="train.py", python=OLDER, env_config={"lucky": True})

    def returns(**keywords):
        return run.rollout(sample=True, **keywords).returns["return"].tolist()

    first = returns(episodes=2, seed=5)
    assert first[2:] == returns(seed=6) != first[:2]
    assert returns(seed=5, without="left") == [0, first[1]]
    assert run.rollout(horizon=3).metrics["steps"].tolist() == [3]
    values = run.shapley(episodes=1, seed=5, sample=True).values
    assert values["value"].tolist() == pytest.approx(first[:2])  # Each agent's pay is its own.
    with pytest.raises(visualizer.UserError, match="one episode at a time"):
        run.rollout(workers=1)
    with pytest.raises(visualizer.UserError, match="without python="):
        run.actor("left")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ({"dies_at": 2}, ["ended with status 3", "The simulator has gone."]),
        ({"fails_at": 2}, ["train.py", "KeyError: 'no such move'"]),
    ],
)
def test_the_user_gets_the_programs_error(play, command, config, saying):
    printed = command(*play, "--env-config", json.dumps(config), status=2)
    assert [words for words in saying if words in printed] == saying


@pytest.mark.slow
def test_verify_compares_our_loader_with_that_ray(older, command, monkeypatch):
    arguments = ["verify", FIXTURES / "runs/ray_2.10.0_torch_nested", *MIXER, "--python", older]
    assert "actions agree with RLlib 2.10.0" in command(*arguments, "--episodes", 1)
    encode = "visualizer.rllib.old_stack.preprocessing.Preprocessor.__call__"
    real = visualizer.rllib.old_stack.preprocessing.Preprocessor.__call__
    monkeypatch.setattr(encode, lambda self, column: -real(self, column))
    assert "The first that does not" in command(*arguments, "--episodes", 1, status=1)


@pytest.mark.slow
def test_the_current_api_stack(shared, command):
    command(*case_arguments("ppo_dict_obs_filter"), "--python", sys.executable, *GREEDY)
    case = json.loads((shared / "checkpoints/ppo_dict_obs_filter/expected.json").read_text())
    assert_same_actions("out", [[s["step"], s["agent"], s["action"]] for s in case["steps"]])


def policies_played(command, *arguments):
    command(*arguments, "--horizon", 2, "--save-dir", "out", "--overwrite")
    return {row["agent"]: row["policy"] for row in rows("out/returns.csv")}


@pytest.mark.slow
def test_the_mapping_of_the_evaluation_config_counts_as_it_does_here(play, command):
    played = policies_played(command, "result_with_evaluation", *play[1:])
    assert played == {"left": "r", "right": "r"}
    assert played == policies_played(command, "result_with_evaluation", *play[1:3])


@pytest.mark.slow
def test_policy_map_takes_exact_ids_and_refuses_a_typo(play, command):
    Path("train.py").write_text(Path("train.py").read_text().replace('"left"', '"l[0]"'))
    assert policies_played(command, *play, "--policy-map", "l[0]=r") == {"l[0]": "r", "right": "r"}
    command.refuses(*play, "--policy-map", "typo*=r", saying="'typo*' matches no agent")


def test_evolution_strategies_are_named_and_sent_to_their_own_ray(command):
    run = FIXTURES / "refused/ray_2.2.0_es"
    command.refuses(run, saying=["trained with ES", "--python"])
    assert "default_policy" in command("inspect", run)


def test_an_interpreter_that_cannot_serve(command):
    command.refuses("demo", "--python", "no/python", saying="is no program")
    Path("python").write_text("#!/bin/sh\necho Hello\necho 'No module named ray' >&2\nexit 1")
    Path("python").chmod(0o755)
    command.refuses("demo", "--python", Path("python").absolute(), saying="No module named ray")
    command.refuses("--random", "--env", "harvest", "--python", "python", saying="Give a RESULT")


def test_values_cross_the_pipe_unchanged():
    space = spaces.Dict(b=spaces.Box(0, 9, (2,), np.uint8), a=spaces.Tuple([spaces.Discrete(3)]))
    value = {
        1: (np.float32(0.1), [None, float("inf")]),
        ("a", 2): {"x"},
        "é": np.eye(2, dtype=bool),
    }
    wire.send(stream := io.BytesIO(), "kind", value=value, space=space)
    kind, values = wire.read(b"printed before " + stream.getvalue())
    assert (kind, repr(values["value"]), with_spaces(values["space"])) == (
        "kind",
        repr(value),
        space,
    )


def test_the_program_keeps_to_the_syntax_and_imports_of_python_3_6():
    package = Path(visualizer.__file__).parent
    files = [Path(wire.__file__).with_name(name) for name in ("start.py", "host.py")]
    for file in files:
        tree = ast.parse(file.read_text(), feature_version=(3, 6))
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        assert not {"visualizer", "dataclasses"} & {str(n.module).split(".")[0] for n in imports}
        found = {each / "__init__.py" for each in file.parents if package in each.parents}
        for node in (node for node in imports if node.level):
            name = (node.module or node.names[0].name).replace(".", "/")
            found.add(file.parents[node.level - 1] / f"{name}.py")
        files += sorted(found - set(files))
    assert package / "user_code/training_script/side_effects.py" in files
