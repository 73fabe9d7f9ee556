"""Projects play as their owners laid them out, and advice fits what went wrong."""

import importlib
import json
import shutil
import sys
import textwrap
import warnings
from pathlib import Path
from unittest.mock import patch

import gymnasium
import pytest
from ray.tune.registry import _global_registry
from support import FIXTURES, MIXER, copy_result, finish, rows, start_fresh

import visualizer

WALK = """
import gymnasium, numpy as np

class Walk(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def __init__(self, config=None):
        self.pay = (config or {{}}).get("pay", 1)
        {made}

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        {stepped}
        return 1, self.pay, True, False, {{}}
"""
REGISTER = (
    "import ray\nfrom ray import tune\nfrom walk import Walk\ntune.register_env('walk', Walk)\n"
)
PLAY = ["--random", "--env", "walk", "--import"]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))


def walk(made="", stepped=""):
    return WALK.format(made=made, stepped=stepped)


def notebook(*cells):
    code = [{"cell_type": "code", "source": each.splitlines(keepends=True)} for each in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# It's a walk"}, *code]})


def pay(**keywords):
    return visualizer.load(**keywords).rollout().returns["return"][0]


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(_global_registry, "_to_flush", {})


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [
        ("stale_policy", ["out", "--import", "train.py"]),
        ("package_script", [*PLAY, "proj/run/train.py"]),
        ("lazy_gym", [*PLAY, "train.py"]),
        ("env_class_name", ["out", "--import", "train.py"]),
        ("notebook", ["--random", "--env", "CartPole-v1", "--import", "train.ipynb"]),
        ("script_folder", [*PLAY, "src/train.py"]),
    ],
)
def test_the_reference_projects_play(shared, command, folder, arguments):
    shutil.copytree(shared / "untidy" / folder, ".", dirs_exist_ok=True)
    with patch.dict(gymnasium.registry):  # A later test's walk:Walk must not find Walk-v0.
        command(*arguments, "--save-dir", "played")
    policies = {row["policy"] for row in rows("played/returns.csv")}
    assert len(policies) == 1
    assert folder != "stale_policy" or policies == {"team"}


def test_a_module_that_an_earlier_run_left_is_not_this_runs(shared):
    copy = copy_result("ppo_dict_obs_filter")
    before = visualizer.load(copy, env=False).policies
    modules = next(copy.rglob("learner/rl_module"))
    shutil.copytree(modules / before[0], modules / "earlier")
    shutil.copytree(shared / "untidy/stale_policy/out/policies", modules.parents[2] / "policies")
    assert visualizer.load(copy, env=False).policies == before


def test_the_packages_of_a_script_run_under_the_guard():
    write(
        {
            "kept/data": "",
            "proj/__init__.py": "open('log', 'w').close()\nPAY = 4",
            "proj/walk.py": walk(),
            "proj/run/__init__.py": "import shutil\nshutil.rmtree('kept')",
            "proj/run/train.py": """
                import ray.tune
                from .. import PAY, walk
                ray.tune.register_env("walk", lambda _: walk.Walk({"pay": PAY}))
                ray.init()
            """,
        }
    )
    with pytest.warns(UserWarning, match="kept from changing"):
        assert pay(env="walk", imports="proj/run/train.py") == 4
    assert {path.name for path in Path().iterdir()} == {"kept", "proj"}


def test_a_notebook_runs_without_its_magics(command):
    cells = [
        "!pip install ray\n%matplotlib inline",
        "%%bash\ntouch made",
        f"%%time\n{walk()}",
        "from ray import tune\nif True:\n    !touch made\n%time pay = 7 \\\n  % 4\ndisplay(pay)",
        "tune.register_env('walk', lambda _: Walk({'pay': pay}))\ntune.run('PPO')",
        "tune.register_env('walk', Walk)",
    ]
    write({"My run.v2.ipynb": notebook(*cells), "bad.ipynb": notebook("x = 1", "\nx / 0")})
    with pytest.warns(UserWarning, match="`!pip install ray`, `%%bash`, `!touch made`\\.$"):
        assert pay(env="walk", imports="My run.v2.ipynb") == 3
    assert not Path("made").exists()
    command.refuses(*PLAY, "bad.ipynb", saying="line 2 of code cell 2: ZeroDivisionError")
    write({"cut.ipynb": notebook("x = 1")[:-9]})
    command.refuses(*PLAY, "cut.ipynb", saying="is not a notebook")
    command.refuses("--random", "--env", "walk2", "--import", "no.ipynb", saying="there is no file")


@pytest.mark.slow
def test_workers_find_packages_and_notebooks():
    body = "\nimport ray.tune\nray.tune.register_env('walk', Walk)\nray.init()"
    write({"proj/__init__.py": "", "proj/walk.py": walk("self.pay = 5")})
    write({"proj/train.py": f"from .walk import Walk{body}"})
    write({"train.ipynb": notebook(walk("self.pay = 5"), body)})
    scripts = ["proj/train.py", "--import", "train.ipynb"]
    finish(start_fresh(*PLAY, *scripts, "--workers", 1, "--save-dir", "out"))
    assert [float(row["return"]) for row in rows("out/returns.csv")] == [5]


@pytest.mark.parametrize(
    ("in_script", "made", "stepped"),
    [
        ("open('../pay.txt').close()", "", "self.pay = np.loadtxt('../pay.txt')"),
        ("import os\nopen(os.getcwd() + '/../pay.txt').close()", "self.pay = 6", ""),
        ("", "self.pay = np.loadtxt('../pay.txt')", ""),
        ("", "self.pay = int(__import__('pathlib').Path('pay.txt').read_text())", ""),
    ],
)
def test_code_that_expects_another_working_directory(in_script, made, stepped):
    here, script = Path.cwd(), f"{REGISTER}{in_script}\nray.init()"
    write({"p/pay.txt": "6", "p/src/walk.py": walk(made, stepped), "p/src/train.py": script})
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert pay(env="walk", imports="p/src/train.py") == 6
    assert Path.cwd() == here


def test_gym_may_be_imported_at_any_time():
    write({"walk.py": "import gym\n" + walk(stepped="from gym.spaces import Box")})
    late = "def make(config):\n    from walk import Walk\n    return Walk({'pay': 2})"
    write({"envs.py": late})
    assert pay(env="envs:make") == 2
    with pytest.raises(ModuleNotFoundError):
        import gym  # noqa: F401


@pytest.mark.parametrize(
    "training",
    [
        "from ray.rllib.agents import ppo\nppo.PPOTrainer(env=Walk, config={'env_config': PAY})",
        "from ray.rllib.agents import ppo\nconfig = ppo.DEFAULT_CONFIG.copy()\n"
        "config['env'], config['env_config'] = Walk, PAY\nppo.PPOTrainer(config)",
        "from ray.rllib.algorithms.ppo import PPOConfig\n"
        "PPOConfig().environment(Walk, env_config=PAY).build()",
        "tune.register_env('a', Walk)\ntune.register_env('b', len)\n"
        "tune.Tuner('PPO', param_space={'env': 'a', 'env_config': PAY})",
        "tune.register_env('only', lambda _: Walk(PAY))",
    ],
)
def test_the_scripts_own_env_plays_if_no_other_is_named(training):
    head = "from ray import tune\nfrom walk import Walk\nPAY = {'pay': 8}\n"
    write({"walk.py": walk(), "train.py": head + training})
    with pytest.warns(UserWarning, match="No env is named, so .* plays, which train.py"):
        assert pay(imports="train.py") == 8
    with pytest.raises(visualizer.UserError, match="'typo' is not registered"):
        visualizer.load(env="typo", imports="train.py")


def test_an_import_that_was_given_is_not_asked_for(command):
    write({"walk.py": walk(), "train.py": REGISTER + "tune.register_env('run', Walk)"})
    printed = command("--random", "--env", "stroll", "--import", "train.py", status=2)
    assert "train.py registered the env 'walk', the env 'run'" in printed
    assert "--import" not in printed


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("import sys; sys.argv[1]", "--import-args"),
        ("import argparse; argparse.ArgumentParser().error('no')", "--import-args"),
        ("import numpy; numpy.float_", "--python"),
        ("from numpy import float_", "--python"),
        ("from mpe2 import simple_tag_v3; simple_tag_v3.env()", "mpe2.simple_tag_v4"),
        ("open('weights.pt')", "Put it back"),
        ("1 / 0", "division by zero"),
    ],
)
def test_advice_for_a_script_fits_the_cause(command, line, advice):
    write({"train.py": f"import ray\nray.init()\n{line}"})
    printed = command(*PLAY, "train.py", status=2)
    assert advice in printed
    assert ("--import-args" in printed) == (advice == "--import-args")
    assert ("--python" in printed) == (advice in ("--python", "mpe2.simple_tag_v4"))


@pytest.mark.parametrize("when", ["made", "stepped"])
@pytest.mark.parametrize(
    ("line", "flags"), [("np.float_", ["--python"]), ("open('opponent.pt')", [])]
)
def test_advice_for_an_env_fits_the_cause(command, when, line, flags):
    write({"walk.py": walk(**{when: line})})
    printed = command("--random", "--env", "walk:Walk", "--save-dir", "out", status=1)
    assert [flag for flag in ("--python", "--resume") if flag in printed] == flags
    assert flags or "Put it back" in printed


def test_a_checkpoint_without_its_weights_needs_no_other_python(command):
    shutil.copytree(FIXTURES / "runs/ray_2.10.0_torch_nested", "run")
    next(Path("run").rglob("policy_state.pkl")).unlink()
    printed = command("run", *MIXER, status=2)
    assert "policy_state.pkl" in printed
    assert "--python" not in printed


@pytest.mark.parametrize("where", ["train.py", "envs.py", "main guard"])
def test_a_script_that_was_imported_before_ray_shut_down(where):
    guarded = "if __name__ == '__main__':\n" + textwrap.indent(REGISTER, "    ")
    script = {"train.py": REGISTER, "envs.py": "import envs", "main guard": guarded}[where]
    write({"walk.py": walk("self.pay = 9"), "envs.py": REGISTER, "train.py": script})
    sys.path.insert(0, str(Path.cwd()))
    train = importlib.import_module("train")
    _global_registry._to_flush.clear()  # ray.init() moves them away, and shutdown loses them.
    assert pay(env="walk", imports=["train.py"]) == 9
    assert sys.modules["train"] is train
