"""--python plays in the environment that trained the run: here, one with Ray 2.10."""

import ast
import io
import json
import re
import shutil
import signal
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from support import (
    FIXTURES,
    GREEDY,
    MIXER,
    assert_same_actions,
    case_arguments,
    decode,
    rows,
    start,
    wait_until,
)

import visualizer
from visualizer.portable.sampler import wire
from visualizer.rllib.hosted.env import with_spaces
from visualizer.rllib.local_ray import private_environment
from visualizer.system import whereabouts

OLDER = Path(sys.prefix, "older-ray")
SCRIPT = Path(__file__).parents[1] / "reference/train_attention.py"


@pytest.fixture(scope="module")
def older():
    if not OLDER.is_dir():
        pytest.skip("there is no older Ray: run scripts/setup --older-ray, with Python 3.11")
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


BOT = """
import ray

class Counter:
    def __init__(self, env):
        self.first = int(ray.__version__.split(".")[1]) - 9

    def __call__(self, observation, env):
        return (self.first + env.time) % 4
"""


def table_of(result, agent):
    table = result.episodes[0].table
    return table[table["agent"] == agent].dropna(subset="action")


@pytest.mark.slow
def test_probabilities_actors_opponents_and_functions(play):
    run = visualizer.load("result", imports="train.py", python=OLDER)
    own = table_of(run.rollout(record=True), "left")
    assert (
        own.filter(regex=r"^probability_\d").to_numpy().argmax(axis=1).tolist()
        == own["action"].tolist()
    )

    actor, luck, action = run.actor("left"), np.random.RandomState(0), 0
    for row in own.itertuples():
        decision = actor.act(np.float32([*luck.uniform(-9, 9, 4)[:2], action]), action)
        action = decision.action
        assert action == row.action
        assert (decision.value, decision.probabilities[0]) == pytest.approx(
            (row.value, row.probability_0), 1e-4
        )

    Path("bot.py").write_text(BOT)
    seats = {"left": "result_with_evaluation::l", "right": "bot.py:Counter"}
    shutil.copytree("result", "result_with_evaluation", dirs_exist_ok=True)
    mixed = visualizer.load("result", imports="train.py", python=OLDER, policy_map=seats)
    result = mixed.rollout(record=True)
    np.testing.assert_allclose(table_of(result, "left")["value"], own["value"], rtol=1e-5)
    assert table_of(result, "right")["action"].tolist() == [1, 2, 3, 0] * 3
    assert result.info["references"][seats["left"]]["played_by"] == "RLlib 2.10.0"
    assert len(visualizer.crossplay([run, "random", lambda _: 3], episodes=1).ratings) == 3


@pytest.mark.slow
def test_workers_have_hosts_of_their_own(play):
    run = visualizer.load("result", imports="train.py", python=OLDER, env_config={"lucky": True})
    alone = run.rollout(3, sample=True, cores=1).returns
    assert run.rollout(3, sample=True, workers=1).returns.equals(alone)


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
    printed = command(*arguments, "--episodes", 1)
    assert "actions agree with RLlib 2.10.0" in printed
    assert "The envs agree" in printed
    encode = "visualizer.rllib.old_stack.preprocessing.Preprocessor.__call__"
    real = visualizer.rllib.old_stack.preprocessing.Preprocessor.__call__
    monkeypatch.setattr(encode, lambda self, column: -real(self, column))
    assert "The first that does not" in command(*arguments, "--episodes", 1, status=1)


@pytest.mark.slow
def test_the_current_api_stack(shared, command):
    command(*case_arguments("ppo_dict_obs_filter"), "--python", sys.executable, *GREEDY)
    case = json.loads((shared / "checkpoints/ppo_dict_obs_filter/expected.json").read_text())
    assert_same_actions("out", [[s["step"], s["agent"], s["action"]] for s in case["steps"]])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo_lstm_shared", "dqn_single_agent", "old_stack_lstm_prev"])
def test_recordings_say_what_ours_do(shared, command, name):
    run = case_arguments(name)
    found = []
    for path in ([], ["--python", sys.executable]):
        command(
            *run, *path, "--deterministic", "--record", "--horizon", 8, "--save-dir", len(found)
        )
        table = visualizer.open(str(len(found))).episodes[0].table
        found.append(table.filter(regex=r"^(action|value|probability_\d)$").astype(float))
    assert found[0]["value"].nunique() > 2
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.slow
def test_an_env_that_keeps_state_is_kept(shared):
    case = shared / "customised/constructor_seed"
    run = visualizer.load(case / "result", imports=case / "case_env.py", python=sys.executable)
    returns = run.rollout(8, deterministic=True).returns.groupby("episode")["return"].sum()
    expected = json.loads((case / "expected.json").read_text())["rllib_episode_returns"]
    assert returns.tolist() == expected
    with pytest.warns(UserWarning, match=r"because Game\.rng changes"):
        assert run.rollout(seed=3, deterministic=True).returns["return"].sum() == expected[3]


@pytest.mark.slow
def test_the_program_does_not_outlive_a_kill(play):
    script = Path("train.py").read_text().replace("shutil.rmtree", "# ")
    stuck = 'Path("stuck").write_text(f"{os.getpid()} "); __import__("time").sleep(999)'
    Path("train.py").write_text(script.replace('print("The env is talkative.")', stuck))
    process = start(*play, "--allow-writes")
    wait_until(lambda: Path("stuck").exists() and Path("stuck").read_text(), process)
    host = psutil.Process(int(Path("stuck").read_text()))
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=60)
    wait_until(lambda: not host.is_running() or host.status() == psutil.STATUS_ZOMBIE, patience=60)


def rewrite_env(code):
    script = Path("train.py").read_text()
    Path("train.py").write_text(script.replace('print("The env is talkative.")', code))


@pytest.mark.slow
def test_the_program_changes_no_file_and_says_where_it_hangs(play, command, monkeypatch):
    monkeypatch.setattr(whereabouts, "HANG_SECONDS", 1)
    Path("log").write_text("training")
    rewrite_env('Path("log").write_text("play"); __import__("time").sleep(3 * (self.time == 1))')
    printed = command(*play, "--horizon", 2, "--save-dir", "out")
    assert (Path("log").read_text(), Path("out/written/log").read_text()) == ("training", "play")
    assert re.search(r"has not come back.*train\.py, line \d+, under", printed)


@pytest.mark.parametrize("name", ["bin/python", "Scripts/python.exe", "python.exe"])
def test_the_folder_of_an_environment_stands_for_its_python(command, name):
    (program := Path("env", name)).parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\necho 'No module named ray' >&2\nexit 1")
    program.chmod(0o755)
    command.refuses("demo", "--python", "env", saying="No module named ray")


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
        "ordered": OrderedDict(b=1, a=2),
        "é": np.eye(2, dtype=bool),
    }
    wire.send(stream := io.BytesIO(), "kind", value=value, space=space)
    kind, values = wire.read(b"printed before " + stream.getvalue())
    assert (kind, repr(values["value"]), with_spaces(values["space"])) == (
        "kind",
        repr(value),
        space,
    )


def test_the_portable_folder_keeps_to_the_syntax_and_imports_of_python_3_6():
    folder = Path(wire.__file__).parents[1]
    assert (folder / "guard/audit.py").exists()
    for file in folder.rglob("*.py"):
        tree = ast.parse(file.read_text(), feature_version=(3, 6))
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        assert not {"visualizer", "dataclasses"} & {str(n.module).split(".")[0] for n in imports}
        assert all(node.level <= len(file.relative_to(folder).parts) for node in imports)


@pytest.mark.slow
def test_comparisons_play_under_that_python_and_agree_with_its_rollouts(play, command):
    result, *hosted = play
    short = [*hosted, "--episodes", 2, "--deterministic", "--horizon", 6]
    command(result, *short, "--save-dir", "alone")
    command("evaluate", result, "random", *short, "--save-dir", "scores")
    command("crossplay", result, "random", *short, "--save-dir", "matrix")
    command("schelling", result, "random", *short, "--save-dir", "diagram")
    returns = visualizer.open("alone").metrics["collective_return"]
    assert visualizer.open("scores").scores["value"][0] == pytest.approx(returns.mean())
    own = visualizer.open("matrix").table.query("focal == background == 'result'")
    assert own["value"].item() == pytest.approx(returns.mean() / 2)
    assert visualizer.open("diagram").table["value"][2] == pytest.approx(returns.mean() / 2)
    assert "RLlib 2.10" in visualizer.open("scores").info["plan"]["played_by"]


ZOO = """
import case_env
from ray.tune.registry import _global_registry

def make(**config):
    return _global_registry.get("env_creator", NAME)(config).par_env
"""


@pytest.mark.slow
def test_the_host_makes_a_bare_pettingzoo_env_from_a_factory_with_keywords(shared, command):
    result, _, script, *_ = arguments = case_arguments("ppo_pettingzoo_parallel")
    name = visualizer.load(result, imports=[script])._loaded.env.name
    Path("zoo.py").write_text(ZOO.replace("NAME", repr(name)))
    arguments += ["--env", "zoo:make", *GREEDY[:-1]]
    command(*arguments, "here")
    command(*arguments, "hosted", "--python", sys.executable)
    assert rows("hosted/returns.csv") == rows("here/returns.csv")
