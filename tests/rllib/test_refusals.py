"""What docs/support.md lists as refused is refused by name, and points to --python."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from ray.rllib.core.rl_module.rl_module import RLModule
from support import FIXTURES, MIXER

from visualizer.rllib.algorithms import ALGORITHMS
from visualizer.rllib.checkpoints.locate import DEMO


class InTensorFlow(RLModule):
    framework = "tf2"


class Smoothed:
    """A user's observation filter."""


@pytest.fixture
def refuses(command):
    def check(run, *arguments, saying):
        command.refuses(run, *MIXER, *arguments, saying=[saying, "--python"])

    return check


def copy_of(name):
    return Path(shutil.copytree(FIXTURES / "runs" / name, "copy"))


def change_pickle(path, change):
    content = pickle.loads(path.read_bytes())
    change(content)
    path.write_bytes(pickle.dumps(content))


def change_worker(run, change):
    """Before Ray 2.1, the weights and filters are a pickle inside the checkpoint's pickle."""

    def inside(checkpoint):
        change(worker := pickle.loads(checkpoint["worker"]))
        checkpoint["worker"] = pickle.dumps(worker)

    change_pickle(run / "checkpoint_0/checkpoint-0", inside)
    return run


def trained_with(run, algorithm):
    params = json.loads((run / "params.json").read_text())
    params["env_config"]["run"] = algorithm
    (run / "params.json").write_text(json.dumps(params))
    return run


@pytest.mark.parametrize(
    "name", [name for each in ALGORITHMS if not each.head for name in (each.name, *each.variants)]
)
def test_algorithms(refuses, name):
    refuses(trained_with(copy_of("ray_0.8.7_tf_clipped"), name), saying=f"trained with {name},")


@pytest.mark.parametrize(
    ("run", "model", "saying"),
    [
        ("2.2.0_torch_ddpg", {"use_attention": True}, "recurrent DDPG"),
        ("2.2.0_torch_qmix", {"custom_model": "mine"}, "custom QMIX model"),
        ("2.2.0_tf2_plain", {"free_log_std": True}, "layers is not certain"),
        ("1.13.0_tf_free_std", {"custom_model": "mine"}, "TensorFlow model 'mine'"),
    ],
)
def test_models(refuses, run, model, saying):
    refuses(FIXTURES / f"runs/ray_{run}", "--config", json.dumps({"model": model}), saying=saying)


def test_dqn_as_one_vector(refuses):
    refuses(trained_with(copy_of("ray_0.6.6_tf_ppo"), "DQN"), saying="one unnamed vector")


def test_an_early_keras_lstm(refuses):
    def rename(worker):
        for policy, weights in worker["state"].items():
            worker["state"][policy] = {k.replace("/lstm_cell", ""): v for k, v in weights.items()}

    refuses(change_worker(copy_of("ray_0.8.7_tf_vision_lstm"), rename), saying="Keras LSTM")


def test_a_custom_filter(refuses):
    def replace(worker):
        worker["filters"] = dict.fromkeys(worker["filters"], Smoothed())

    refuses(change_worker(copy_of("ray_0.8.7_tf_clipped"), replace), saying="Smoothed")


def test_a_weight_that_cannot_be_read(refuses):
    def add(worker):
        worker["state"]["agent_0"]["extra"] = Smoothed()

    refuses(change_worker(copy_of("ray_0.8.7_tf_clipped"), add), saying="extra")


@pytest.mark.parametrize(
    ("name", "old", "new", "saying"),
    [
        ("2.10.0_torch_post", b"ObsPreprocessorConn", b"BlurObservationConn", "BlurObservation"),
        ("2.7.1_torch_modules", b"pi.net.", b"my.net.", "not PPO's default"),
        ("2.40.0_torch_dqn_atoms", b"noisy\x94\x89", b"noisy\x94\x88", "noisy nets"),
    ],
)
def test_connectors_and_modules(refuses, name, old, new, saying):
    """The installed Ray cannot unpickle these, so their bytes are changed."""
    for path in (run := copy_of(f"ray_{name}")).rglob("*.pkl"):
        path.write_bytes(path.read_bytes().replace(old, new))
    refuses(run, saying=saying)


def test_recurrent_sac(refuses):
    own = json.dumps({"policy_model_config": {"use_lstm": True}})
    refuses(FIXTURES / "runs/ray_1.13.0_torch_sac", "--config", own, saying="recurrent SAC")


def test_attention_to_nested_actions(refuses):

    recent = json.dumps({"model": {"attention_use_n_prev_actions": 2}})
    run = FIXTURES / "runs/ray_1.3.0_torch_attention_plain"
    refuses(run, "--config", recent, saying="attends to previous actions")


def test_a_tensorflow_module(command):
    run = Path(shutil.copytree(DEMO, "copy"))
    for path in run.glob("*/learner_group/learner/rl_module/*/class_and_ctor_args.pkl"):
        change_pickle(path, lambda stored: stored.update({"class": InTensorFlow}))
    command.refuses(run, saying="TensorFlow RLModule")


def test_the_first_format_of_the_current_stack(command):
    run = copy_of("ray_2.10.0_torch_post")
    policies = next(run.rglob("policies"))
    policies.with_name("learner").mkdir()
    policies.rename(policies.with_name("learner") / "module_state")
    command.refuses(run, *MIXER, saying="Ray 2.10 to 2.33")


def test_a_msgpack_checkpoint(command):
    run = copy_of("ray_2.10.0_torch_post")
    state = next(run.rglob("algorithm_state.pkl"))
    state.rename(state.with_suffix(".msgpck"))
    command.refuses(run, *MIXER, saying="msgpack")
