"""The table of RLlib's settings, and what happens to those that it lacks."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import pytest
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import MODEL_DEFAULTS
from ray.tune.registry import get_trainable_cls
from support import FIXTURES, MIXER, run_file

import visualizer
from visualizer.rllib.checkpoints.locate import DEMO
from visualizer.rllib.config.keys import key_table, known_keys

SHORT = ["--horizon", 2, "--save-dir", "out"]


@pytest.mark.parametrize("name", ["APPO", "BC", "CQL", "DQN", "IMPALA", "MARWIL", "PPO", "SAC"])
def test_the_table_has_every_config_key_of_the_installed_ray(name):
    config = get_trainable_cls(name).get_default_config()
    assert {*vars(config), *config.to_dict()} - known_keys("config") == set()


def test_the_table_has_every_model_key_of_the_installed_ray():
    assert {*MODEL_DEFAULTS, *dataclasses.asdict(DefaultModelConfig())} - known_keys(
        "model"
    ) == set()


@pytest.mark.parametrize("section", ["config", "model"])
def test_each_key_has_one_meaning(section):
    assert sum(map(len, key_table()[section].values())) == len(known_keys(section))


def demo_with(version, **settings):
    copy = Path(shutil.copytree(DEMO / "checkpoint_000014", "copy"))
    stored = pickle.loads((copy / "class_and_ctor_args.pkl").read_bytes())
    stored["ctor_args_and_kwargs"][0][0].update(settings)
    (copy / "class_and_ctor_args.pkl").write_bytes(pickle.dumps(stored))
    (copy / "rllib_checkpoint.json").write_text(json.dumps({"ray_version": version}))
    return copy


def test_a_later_rays_new_key_stops_the_run_unless_it_is_allowed(command):
    run = demo_with("2.99.0", action_repeat=4, unused_switch=False)
    command.refuses(run, *SHORT, saying=["uses action_repeat,", "--allow-unknown-settings"])
    assert "Warning" in command(run, *SHORT, "--allow-unknown-settings")
    assert run_file("out")["unknown_settings"] == ["action_repeat"]
    assert run_file("out")["settings"]["allow_unknown_settings"]


def test_a_later_ray_with_no_new_key_in_use_plays(command):
    assert "Warning" not in command(demo_with("3.0.0", unused_switch=None), *SHORT)


def test_the_users_own_key_is_named_and_plays(command):
    assert "has my_bonus, which RLlib does not" in command(demo_with("2.61.0", my_bonus=2), *SHORT)
    assert run_file("out")["unknown_settings"] == ["my_bonus"]


def test_an_unknown_model_key_stops_the_run(command):
    run = [FIXTURES / "runs/ray_2.10.0_torch_post", *MIXER, *SHORT]
    command.refuses(*run, "--config", '{"model": {"use_gru": true}}', saying="model.use_gru")


@pytest.mark.parametrize(
    ("section", "key"),
    [(name, key) for name in ("config", "model") for key in key_table()[name]["refused"]],
)
def test_each_refused_key_is_refused_by_name(command, section, key):
    config = {key: 4} if section == "config" else {"model": {key: 4}}
    run = [FIXTURES / "runs/ray_2.10.0_torch_post", *MIXER]
    command.refuses(*run, "--config", json.dumps(config), saying=f"({key})")


def test_a_model_override_acts_on_the_current_stack(command):
    values = []
    for config in ({}, {"model": {"fcnet_activation": "tanh"}}):
        command("demo", *SHORT, "--record", "--overwrite", "--config", json.dumps(config))
        values.append(visualizer.open("out").episodes[0].table["value"][0])
    assert values[0] != pytest.approx(values[1], abs=0.01)
    command.refuses("demo", "--config", '{"model": {"dim": 3}}', saying="model.dim")
