"""One error says all that a run lacks, and ends with the command to try."""

import pickle
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import visualizer
from visualizer.loading.suggestions import Need, policy_rules, scripts_for

SCRIPT = """
from pathlib import Path
import toy_envs
from ray.tune.registry import register_env

Path("was run").touch()
if __name__ == "__main__":
    name = {name!r}
    register_env(name, toy_envs.Counter)
"""


def suggested(printed):
    program, *arguments = shlex.split(printed.partition("Try:\n")[2])
    assert program == "visualize-rllib"
    return arguments


def test_the_suggested_command_plays(shared, command):
    shutil.copytree(shared / "training_scripts", "their project", copy_function=shutil.copyfile)
    ring = Path("their project/result/class_and_ctor_args.pkl")
    ring.write_bytes(ring.read_bytes().replace(b"\x04ring", b"\x04rung"))  # registered nowhere yet
    script = Path("their project/main_guard.py")
    script.write_text(script.read_text().replace('"ring"', '"rung"'))
    printed = command("their project/result", "--save-dir", "out", status=2)
    arguments = suggested(printed)
    assert arguments == ["their project/result", "--save-dir", "out", "--import", str(script)]
    assert f"--import '{script}'" in command("inspect", "their project/result")
    command(*arguments)
    assert Path("out/returns.csv").exists()


def test_env_model_and_mapping_are_reported_together(command):
    copy, weights = Path("checkpoint-1"), {"weights": {"w": np.ones(1)}}
    worker = {
        "state": {"prey_policy": weights, "predator_policy": weights},
        "policy_config": {"env": "hunt", "framework": "torch", "model": {"custom_model": "eye"}},
    }
    copy.write_bytes(pickle.dumps({"worker": pickle.dumps(worker)}))
    Path("train.py").write_text(SCRIPT.format(name="hunt"))
    Path("models.py").write_text("ModelCatalog.register_custom_model('eye', Eye)")
    Path("idle.py").write_text("")
    printed = command(copy, "--import", "idle.py", "--run", "PPO", status=2)
    for words in ("env 'hunt'", "model 'eye'", "mapping function", "idle.py registered nothing"):
        assert words in printed
    assert suggested(printed)[5:] == [
        *("--policy-map", "predator*=predator_policy", "--policy-map", "prey*=prey_policy"),
        *("--import", "train.py", "--import", "models.py"),
    ]
    assert not Path("was run").exists()


def test_the_search_covers_the_folders_around_the_run(monkeypatch):
    top = Path.cwd()
    files = {
        "project/src/deep/train.py": SCRIPT.format(name="far"),
        "project/envs.py": "gym.register(id='far', entry_point='a:B')",
        "project/other.py": "register_env('near', f)\nconfig = {'env': 'far'}",
        "project/broken.py": "register_env('far'",
        "project/env/lib/copy.py": "register_env('far', f)",
        "project/env/pyvenv.cfg": "",
        "elsewhere/nothing.py": "",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.chdir("elsewhere")
    wanted = [Need("env", "far")], top / "project/results/PPO/trial/checkpoint"
    assert [each.file for each in scripts_for(*wanted)] == [top / "project/envs.py"]
    (top / "project/envs.py").unlink()
    ((file, _, others),) = scripts_for(*wanted)
    assert (file, others) == (top / "project/src/deep/train.py", [])


@pytest.mark.parametrize(
    ("name", "today"),
    [
        ("Pendulum-v0", "Pendulum-v1"),
        ("simple_spread_v2", "mpe2.simple_spread_v4:parallel_env"),
        ("mpe2.simple_tag_v3", "mpe2.simple_tag_v4:parallel_env"),
        ("pettingzoo.mpe.simple_tag_v3:env", "mpe2.simple_tag_v4:env"),
        ("rps", "pettingzoo.classic.rps_v2:env"),
    ],
)
def test_public_envs_are_suggested(command, name, today):
    arguments = suggested(command("--random", f"--env={name}", "--horizon", 2, status=2))
    assert arguments == ["--random", "--horizon", "2", "--env", today]
    command(*arguments)
    with pytest.raises(visualizer.UserError, match=f"with these added:\n  env='{today}'"):
        visualizer.load(env=name)


@pytest.mark.parametrize(
    ("agents", "policies", "rules"),
    [
        (["red_0", "red_1", "blue_0"], ["red", "blue_policy"], ["blue*=blue_policy", "red*=red"]),
        (
            ["agent_1", "agent_10"],
            ["policy_1", "policy_10"],
            ["agent_10=policy_10", "agent_1=policy_1"],
        ),
        (["adversary_0", "agent_0"], ["adv", "good"], ["adversary*=adv"]),
        (["player_0", "player_1"], ["main", "main_v1"], []),
        ([], ["policy_0", "policy_1"], []),
    ],
)
def test_policies_are_paired_with_agents_by_name(agents, policies, rules):
    assert ["=".join(rule) for rule in policy_rules(agents, policies).items()] == rules


def test_inspect_shows_spaces_python_and_needs(shared, command):
    printed = command("inspect", shared / "checkpoints/ppo_custom_module_mask/result")
    for words in ("Python", "3.11", "-> Discrete(", "custom model", "--import"):
        assert words in printed
    assert "no option" in command("inspect", "demo")
