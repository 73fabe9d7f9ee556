"""Each run keeps its own modules and registrations."""

import json
from pathlib import Path

from support import GREEDY, assert_same_actions

import visualizer

GAME = """
import toy_envs

class Game(toy_envs.Counter):
    def step(self, actions):
        from pay import PAY  # only now

        observations, rewards, *rest = super().step(actions)
        return observations, dict.fromkeys(rewards, PAY + self.config["bonus"]), *rest
"""
TRAIN = """
from game import Game
from ray.tune.registry import register_env

register_env("game", lambda config: Game({"bonus": %d}))
"""


def project(name, pay, bonus=0, script="train.py"):
    Path(name).mkdir(exist_ok=True)
    Path(name, "game.py").write_text(GAME)
    Path(name, "pay.py").write_text(f"PAY = {pay}")
    Path(name, script).write_text(TRAIN % bonus)
    return f"{name}/{script}"


def pay_of(run):
    return run.rollout().returns["return"][0] / 5


def test_two_projects_with_the_same_names():
    scripts = project("a", 1, bonus=10), project("b", 2, bonus=20)
    a, b = (visualizer.load(env="game", imports=script) for script in scripts)
    assert [pay_of(run) for run in (a, b, a, b)] == [11, 22, 11, 22]
    assert pay_of(visualizer.load(env="game", imports=scripts[0])) == 11


def test_two_scripts_of_one_project():
    scripts = project("a", 1, 10, "easy.py"), project("a", 1, 20, "hard.py")
    runs = (visualizer.load(env="game", imports=script) for script in [*scripts, *scripts])
    assert list(map(pay_of, runs)) == [11, 21, 11, 21]


def test_module_names_after_a_change_of_folder(monkeypatch):
    runs, top = [], Path.cwd()
    for name, pay in (("a", 1), ("b", 2)):
        monkeypatch.chdir(top)
        monkeypatch.chdir(Path(project(name, pay)).parent)
        runs.append(visualizer.load(env="game", imports="train"))
    assert list(map(pay_of, runs)) == [1, 2]


def test_a_creator_that_gives_one_object_plays_one_episode_at_a_time(shared, command):
    folder = shared / "training_scripts"
    command(folder / "result", "--import", folder / "one_env_object.py", "--episodes", 8, *GREEDY)
    steps = json.loads((folder / "expected.json").read_text())["steps"]
    for episode in range(8):
        assert_same_actions("out", [[s["step"], s["agent"], s["action"]] for s in steps], episode)
