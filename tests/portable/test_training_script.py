"""--import takes a training script as it was written."""

import json
import shutil
import sys
import textwrap
import warnings
from pathlib import Path

import pytest
import ray
import toy_envs
from ray import tune
from support import GREEDY, assert_same_actions, finish, rows, start_fresh

import visualizer
from visualizer.portable.scripts.source import is_training_script

HEAD = """
import ray, toy_envs
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

class Game(toy_envs.Counter):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, dict.fromkeys(rewards, self.config["pay"]), *rest

def register(pay=3):
    tune.register_env("game", lambda config: Game({"pay": pay}))
"""


def script(body, name="train.py"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(HEAD + textwrap.dedent(body))
    return name


def pay_of(file, **keywords):
    run = visualizer.load(env="game", imports=file, **keywords)
    return run.rollout().returns["return"][0] / 5


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture(autouse=True)
def no_earlier_game():
    tune.register_env("game", lambda config: pytest.fail("the script registered nothing"))


@pytest.mark.parametrize(
    "name", ["arguments", "clears_results", "main_guard", "older_ray", "one_env_object"]
)
def test_scripts_as_people_write_them(shared, command, name):
    shutil.copytree(shared / "training_scripts", "theirs", copy_function=shutil.copyfile)
    tune.register_env("ring", lambda config: pytest.fail("the script registered nothing"))
    before = contents("theirs")
    command("theirs/result", "--import", f"theirs/{name}.py", *GREEDY, "--episodes", 2)
    steps = json.loads(Path("theirs/expected.json").read_text())["steps"]
    for episode in range(2):
        assert_same_actions("out", [[s["step"], s["agent"], s["action"]] for s in steps], episode)
    assert contents("theirs") == before
    assert not ray.is_initialized()


@pytest.mark.parametrize(
    "body",
    [
        """
        class Experiment:
            def go(self):
                register()
                PPOConfig().build().train()
                register(99)
        if "__main__" == __name__:
            Experiment().go()
        """,
        """
        def trainable(config, extra):
            register(config["pay"] + extra)
            PPOConfig().build_algo()
        trainable = tune.with_resources(tune.with_parameters(trainable, extra=1), {"cpu": 8})
        tune.Tuner(trainable, param_space={"pay": tune.grid_search([2, 50])}).fit()
        """,
        """
        class Trainer(tune.Trainable):
            def setup(self, config):
                register(config["pay"])
        tune.run(Trainer, config={"pay": 3})
        """,
        """
        register()
        while True:
            try:
                tune.run_experiments({"first": {"run": "PPO"}})
            except:
                pass
        """,
        """
        config = PPOConfig().rollouts(num_rollout_workers=4).training(sgd_minibatch_size=8)
        register()
        config.build()
        """,
        """
        import ray.rllib.agents.ppo as ppo
        from ray.tune.logger import UnifiedLogger, pretty_print
        from ray.rllib.agents.registry import get_agent_class
        config = ppo.DEFAULT_CONFIG.copy()
        config["multiagent"] = {"policy_mapping_fn": tune.function(lambda agent: "p")}
        class Mine(ppo.PPOTrainer):
            pass
        register()
        trainer = Mine(config=config)
        register(99)
        """,
        """
        import wandb
        from torch.utils.tensorboard import SummaryWriter
        from ray.air.integrations.wandb import WandbLoggerCallback
        writer = SummaryWriter("runs")
        with wandb.init(project="game") as run:
            run.config.update({"a": 1})
            register()
            tune.run("PPO", callbacks=[WandbLoggerCallback("game")])
        """,
        """
        try:
            import not_installed
            pay = 99
        except ImportError:
            pay = 3
        register(pay)
        ray.init()
        """,
        """
        import visualizer
        if __name__ == "__main__":
            register()
            visualizer.load(env="game", imports=__file__).rollout(save_dir="out")
        """,
    ],
    ids=[
        *("method", "function trainable", "class trainable", "bare except", "retired settings"),
        *("Ray 1", "trackers", "optional import", "plays itself"),
    ],
)
def test_registrations_are_reached_and_nothing_more(body):
    file = script(body)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert pay_of(file) == 3
    assert list(Path().iterdir()) == [Path(file)]
    assert not ray.is_initialized()


ARGUMENTS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--pay", type=int, required=True)
register(parser.parse_args().pay)
"""


def test_arguments_are_the_scripts_own(command):
    file, argv = script(ARGUMENTS), sys.argv
    assert [pay_of(file, import_args=f"--pay {pay}") for pay in (2, 7, 2)] == [2, 7, 2]
    assert sys.argv is argv
    play = ["--random", "--env", "game", "--import", file, "--save-dir", "out"]
    command.refuses(*play, saying=["train.py stopped at line 17", "--import-args"])
    command.refuses(*play, "--import-args", "'open", saying="cannot be split")
    command(*play, "--import-args", "--pay 2")
    command.refuses(*play, "--import-args", "--pay 3", "--resume", saying="import args")
    command.refuses("demo", "--import-args", "--pay 3", saying="--import train.py")


@pytest.mark.slow
def test_workers_get_the_arguments_and_the_guard():
    Path("kept").write_text("data")
    body = f"import os\nos.remove({str(Path('kept').absolute())!r})\n{ARGUMENTS}"
    file = script(body)
    Path("toy_envs.py").write_text(Path(toy_envs.__file__).read_text())
    play = ["--random", "--env", "game", "--import", file, "--import-args", "--pay 4"]
    finish(start_fresh(*play, "--workers", 1, "--save-dir", "out"))
    assert {float(row["return"]) for row in rows("out/returns.csv")} == {20}
    assert Path("kept").exists()


def test_files_and_the_process_stay_as_they_are():
    Path("results").mkdir()
    for name in ("results/a", "b", "c", "log"):
        Path(name).write_text("1")
    file = script("""
        import logging, os, shutil, subprocess, sys, tempfile
        from pathlib import Path
        import numpy
        shutil.rmtree("results")
        os.makedirs("results/new")
        os.system("rm b")
        subprocess.run(["rm", "b"], check=True)
        Path("c").rename("d")
        Path("d").unlink()
        numpy.save("results/new/array", [1])
        logging.FileHandler("log", "w").close()
        with open("b", "a") as file:
            file.write("2")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pay").write_text(Path("b").read_text())
            register(int(Path(folder, "pay").read_text()))
        os.chdir("results")
        sys.stdout = None
        ray.init()
    """)
    before, process = contents("."), (Path.cwd(), sys.stdout, open)
    with pytest.warns(
        UserWarning, match="kept from changing or running: results, `rm b`, d, c, log, b\\."
    ) as seen:
        assert pay_of(file) == 12
    assert not [each for each in seen if "stopped" in str(each.message)]
    assert contents(".") == before
    assert (Path.cwd(), sys.stdout, open) == process


def test_a_script_that_the_env_option_or_a_checkpoint_names_is_guarded_too():
    Path("results").mkdir()
    script("import shutil\nshutil.rmtree('results')\ndef make(config): return Game({'pay': 1})")
    with pytest.warns(UserWarning, match="kept from changing"):
        visualizer.load(env="train:make")
    assert Path("results").exists()


def test_a_plain_module_may_write_if_allowed_and_its_main_guard_stays_shut():
    Path("plain.py").write_text(
        "from toy_envs import Counter\nopen('cache', 'w').close()\n"
        "if __name__ == '__main__':\n    open('demo', 'w').close()"
    )
    visualizer.load(env="plain:Counter", imports="plain.py", allow_writes=True)
    assert {path.name for path in Path().iterdir()} == {"plain.py", "cache"}


def test_a_file_that_imports_a_script_is_one():
    Path("train.py").write_text("from ray import init as start\nstart()")
    Path("guarded.py").write_text("import ray\nif __name__ == '__main__':\n    ray.init()")
    Path("a.py").write_text("from train import make")
    Path("b.py").write_text("from guarded import make")
    assert [is_training_script(Path(name)) for name in ("a.py", "b.py")] == [True, False]


def test_a_package_above_the_script_is_found():
    Path("project/lib").mkdir(parents=True)
    Path("project/lib/rates.py").write_text("PAY = 6")
    body = "from lib.rates import PAY\nray.init()\nregister(PAY)"
    assert pay_of(script(body, "project/scripts/train.py")) == 6


def test_a_main_guard_that_fails_leaves_what_was_registered():
    file = script("register()\nif __name__ == '__main__':\n    ray.init()\n    open('/no/data')")
    with pytest.warns(UserWarning, match="train.py stopped at line 16.*FileNotFoundError"):
        assert pay_of(file) == 3


def test_a_missing_package_fails_only_where_it_is_needed(command):
    play = ["--random", "--env", "game", "--import"]
    head = "import physics\nfrom physics.search import Bayes\nray.init()\n"
    printed = command(*play, script(head + "Bayes(3).fit()\nregister()", "a.py"))
    assert "these packages, which are not installed: physics" in printed
    in_play = "tune.register_env('game', lambda config: physics.World())"
    command.refuses(*play, script(head + in_play, "b.py"), saying="needs physics.World")
    value = "register(1 if physics.GRAVITY else 2)"
    command.refuses(*play, script(head + value, "c.py"), saying="needs physics.GRAVITY")


def test_moved_names_have_their_new_homes():
    import gymnasium
    from ray.rllib.algorithms.callbacks import DefaultCallbacks
    from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
    from ray.rllib.utils.torch_utils import FLOAT_MIN

    Path("model.py").write_text(
        "import gym\nfrom gym.spaces import Box\nfrom toy_envs import Counter\n"
        "from ray.rllib.utils.torch_ops import FLOAT_MIN\n"
        "from ray.rllib.agents.callbacks import DefaultCallbacks\n"
        "from ray.rllib.env.pettingzoo_env import PettingZooEnv\n"
    )
    visualizer.load(env="model:Counter", imports="model.py")
    model = sys.modules["model"]
    assert model.Box is model.gym.spaces.Box is gymnasium.spaces.Box
    assert model.FLOAT_MIN == FLOAT_MIN
    assert (model.DefaultCallbacks, model.PettingZooEnv) == (DefaultCallbacks, PettingZooEnv)
