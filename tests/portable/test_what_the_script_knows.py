"""What a run has lost is taken from its script or its project, and the right script is advised."""

import json
import shutil
import sys
import textwrap
from pathlib import Path
from unittest.mock import patch

import gymnasium
import pytest
from ray.tune.registry import _global_registry
from support import rows, toy

import visualizer
from visualizer.loading.suggestions import Need, scripts_for
from visualizer.portable.project_files import moved_paths
from visualizer.rllib.checkpoints.unpickle import is_python
from visualizer.user_code.imports import UserCode

REGISTER = "import toy_envs\nfrom ray import tune\ntune.register_env('walk', toy_envs.Counter)\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": each} for each in cells]})


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(_global_registry, "_to_flush", {})


@pytest.fixture
def case(shared):
    def copy(name):
        source = shared / "faults/first_try" / name
        shutil.copytree(source, ".", copy_function=shutil.copyfile, dirs_exist_ok=True)

    return copy


def test_the_mapping_comes_from_the_script_unless_that_has_changed(case, command):
    case("mapping_from_script")
    assert "--policy-map" not in command("run", status=2).partition("Try:")[2]
    command("run", "--import", "train.py", "--save-dir", "out")
    assert [row["policy"] for row in rows("out/returns.csv")] == ["first", "second"]
    swapped = '"second" if agent == 0 else "first"'
    write(
        {
            "new.py": Path("train.py")
            .read_text()
            .replace('"first" if agent == 0 else "second"', swapped)
        }
    )
    command.refuses("run", "--import", "new.py", saying="The one in new.py differs")


def test_the_wrong_python_is_told_which_one_is_needed(case, command):
    case("mapping_from_script")
    ours = "is Python {}.{}".format(*sys.version_info)
    command.refuses("run", "--python", sys.executable, saying=[ours, "Python 3.8 to 3.10 compiled"])


@pytest.mark.parametrize(
    ("name", "fitting", "other"),
    [("3.9", 9, 10), ("3.8 to 3.10", 10, 7), ("3.7 or earlier", 6, 8), ("3.11 or later", 40, 10)],
)
def test_which_python_fits(name, fitting, other):
    assert is_python(name, (3, fitting))
    assert not is_python(name, (3, other))


@pytest.mark.parametrize(
    "engine", [[], pytest.param(["--python", sys.executable], marks=pytest.mark.slow)]
)
def test_a_path_of_the_machine_that_trained_is_replaced(case, command, engine):
    case("moved_paths")
    assert "so maps/one.txt is used" in command(
        "run", "--import", "train.py", "--horizon", 2, *engine
    )


@pytest.mark.filterwarnings("ignore:The run's")
def test_a_path_is_replaced_only_by_what_ends_in_the_same_way():
    script = "from ray import tune\nimport os\ntune.run('PPO', config={'env_config': %s})"
    config = "{'map': 'maps/b.txt', 'day': 'x/day.csv', 'root': os.path.dirname(__file__)}"
    write(
        dict.fromkeys(
            ["maps/a.txt", "maps/b.txt", "x/day.csv", "y/day.csv", "new/maps/c.txt", "old/c.txt"],
            "",
        )
    )
    write({"train.py": script % config})
    stored = {
        "map": "/home/me/p/maps/a.txt",  # The script names another map by now.
        "day": r"C:\me\day.csv",
        "root": "/home/me/p",
        "more": {"files": [Path("/gone/maps/c.txt"), "a.txt"], "folder": "/gone/y/"},
        "unclear": "/gone/day.csv",
        "topic": "/robot/speed",
        "given": "/gone/a.txt",
    }
    here = Path.cwd()
    assert moved_paths(stored, UserCode(["train.py"]).modules, ["given"]) == {
        "map": f"{here}/maps/a.txt",
        "day": f"{here}/x/day.csv",
        "root": str(here),
        "more": {"files": [here / "new/maps/c.txt", "a.txt"], "folder": f"{here}/y/"},
    }


@pytest.mark.parametrize(
    "trainer",
    [
        {"src/lab/run.py": "from ray import tune\nimport lab.envs, lab.nets\ntune.Tuner('PPO')"},
        {
            "src/go.ipynb": notebook(
                "!pip install ray\nimport ray", "from lab import envs, nets", "algo.train()"
            )
        },
    ],
)
def test_the_one_script_that_gives_all_and_trains_is_advised(trainer):
    write(
        {
            "a_demo.py": "register_env('walk', f)\nModelCatalog.register_custom_model('eye', E)",
            "a_trial.py": "import ray\nregister_env('walk', f)\nalgo.train()",
            "src/lab/envs/__init__.py": "register_env('walk', f)",
            "src/lab/nets.py": "ModelCatalog.register_custom_model('eye', E)",
            **trainer,
        }
    )
    needs = [Need("env", "walk"), Need("model", "eye")]
    assert scripts_for(needs, None) == [(Path(*trainer).absolute(), needs, [])]


def test_a_package_that_registers_is_advised_and_plays(command):
    write({"src/lab/__init__.py": REGISTER})
    play = "--random", "--env", "walk"
    command.refuses(*play, saying="--import src/lab/__init__.py")
    command(*play, "--import", "src/lab/__init__.py")


@pytest.mark.parametrize(
    "lines",
    [
        "os.system('git clone x')\nNAME = 'x'\nassert os.path.isdir(NAME)\nos.chdir(NAME)",
        "import subprocess\nsubprocess.run(['make'])\nif not os.path.exists('a.so'):\n  exit(1)",
        "import torch\nif __name__ == '__main__':\n  assert torch.cuda.device_count() > 99",
        "from typing import *\nfrom ray.rllib.evaluation import Episode as E\n"
        "from ray.rllib.agents import Gone\n"
        "def f(a: Optional[E], b: E | None, c: Union[int, Gone, E]) -> Dict[str, None | E]: pass",
    ],
)
def test_a_line_that_does_not_matter_does_not_stop_the_import(command, lines):
    write({"train.py": f"import os, ray\nray.init()\n{lines}\n{REGISTER}"})
    command("--random", "--env", "walk", "--import", "train.py")


def test_a_check_of_the_scripts_own_values_does_stop_it(command):
    write({"train.py": f"import ray\nray.init()\nMAPS = []\nassert MAPS\n{REGISTER}"})
    command.refuses(
        "--random", "--env", "walk", "--import", "train.py", saying="line 4: AssertionError"
    )


@pytest.mark.parametrize(
    ("parameters", "length"),
    [
        ("length=5, pay=1", "length"),
        ("render_mode=None, length=5", "length"),
        ("length, pay=1", "length"),
        ("*, length=5", "length"),
        ("env_config=None", "env_config['length']"),
        ("given", "given['length']"),
    ],
)
def test_an_env_is_named_by_its_file_and_takes_keywords_or_a_config(command, parameters, length):
    body = f"def __init__(self, {parameters}): super().__init__({{'length': {length}}})"
    write({"my envs/walk.py": f"from toy_envs import Counter\nclass Walk(Counter):\n  {body}"})
    play = "--random", "--env", "my envs/walk.py:Walk", "--env-config"
    command(*play, '{"length": 2}', "--save-dir", "out")
    assert rows("out/totals.csv")[0]["steps"] == "2"
    if parameters.endswith("pay=1"):
        command.refuses(
            *play, '{"length": 2, "size": 1}', saying=["keywords length, pay", "'size'"]
        )


def test_a_gymnasium_id_needs_no_version():
    returns = [visualizer.load(env=name).rollout().returns for name in ("CartPole", "CartPole-v1")]
    assert returns[0].equals(returns[1])


OWN_POLE = """
    import gymnasium
    from gymnasium.envs import classic_control
    class Short(classic_control.CartPoleEnv):
        def step(self, action):
            return super().step(action)[0], 7.0, self.steps_beyond_terminated is not None, False, {}
    CartPole = Stick = Short
    gymnasium.register("Stick-v0", "pole:Short", max_episode_steps=2)
    gymnasium.register("Rod-v0", classic_control.CartPoleEnv, max_episode_steps=3)
"""


@pytest.mark.parametrize(("name", "paid"), [("CartPole", 7 * 4), ("Stick", 7 * 2), ("Rod", 1 * 3)])
def test_a_modules_own_env_comes_before_an_unrelated_id_of_that_name(name, paid):
    write({"pole.py": OWN_POLE})
    with patch.dict(gymnasium.registry):
        returns = visualizer.load(env=f"pole:{name}").rollout(horizon=4, frames=False).returns
    assert returns["return"].tolist() == [paid]


def test_checkpoints_are_found_at_any_depth(command):
    demo = Path(visualizer.__file__).parent / "demo"
    shutil.copytree(demo, "all/2024/a/b/c/trial")
    shutil.copytree(demo, "all/venv/lib/demo")
    Path("all/venv/pyvenv.cfg").touch()
    Path("all/2024/loop").symlink_to("..")
    command("all", "--horizon", 2)


def test_resuming_is_not_advised_if_the_env_cannot_be_reset(command):
    body = "def reset(self, *, seed=None): 1 / (seed - 7); return super().reset(seed=seed)"
    write({"walk.py": f"from toy_envs import Counter\nclass Walk(Counter):\n  {body}"})
    printed = command("--random", "--env", "walk:Walk", "--seed", 7, status=1)
    assert "seed 7, reset" in printed
    assert "--resume" not in printed
    assert "--resume" in command(*toy("Counter", fail_at=[0, 2]), status=1)
