"""Old-stack torch runs that the installed RLlib writes during the test."""

import pickle
from pathlib import Path
from unittest.mock import patch

import old_stack
import pytest
import torch
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.policy import Policy
from support import GREEDY, assert_same_actions

import visualizer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]


def write_run(case):
    """RLlib cannot build its own recurrent models on this torch without a cast."""
    original = torch.nn.LSTM.__init__

    def cast(self, size, *args, **kwargs):
        original(self, int(size), *args, **kwargs)

    with patch.object(torch.nn.LSTM, "__init__", cast):
        return old_stack.write_run(Path("run"), case)


class Gated(TorchModelV2, torch.nn.Module):
    def __init__(self, observation_space, action_space, outputs, config, name, width=3):
        TorchModelV2.__init__(self, observation_space, action_space, outputs or 4, config, name)
        torch.nn.Module.__init__(self)
        self.hidden = torch.nn.Linear(2, config["custom_model_config"].get("width", width))
        self.out = torch.nn.Linear(self.hidden.out_features, self.num_outputs)

    def forward(self, inputs, state, lengths):
        self.last = self.out(torch.sin(self.hidden(inputs["obs"]["z"]))) * (
            1 + inputs["obs"]["a"][:, :1]
        )
        return self.last, state

    def value_function(self):
        return self.last.sum(dim=1)


class Threshold(Policy):
    def compute_actions(self, observations, state_batches=None, **kwargs):
        return [int(each[0] > 0) + 2 * int(each[1] > 0) for each in observations], [], {}

    def get_weights(self):
        return {}

    def set_weights(self, weights):
        pass


@pytest.mark.parametrize("name", old_stack.CASES)
def test_stock_network(command, name):
    expected = write_run(old_stack.CASES[name])
    command("run", *GREEDY)
    assert_same_actions("out", expected)


@pytest.mark.parametrize(
    ("algorithm", "model", "extra"),
    [("PPO", {}, {}), ("PPO", old_stack.LSTM, {}), ("DQN", {}, {"hiddens": [5]})],
)
def test_a_users_model_v2(command, algorithm, model, extra):
    ModelCatalog.register_custom_model("gated", Gated)
    model = {"custom_model": "gated", "custom_model_config": {"width": 5}, **model}
    expected = write_run((algorithm, [["dict", "discrete"]], model, extra))
    command("run", *GREEDY)
    assert_same_actions("out", expected)
    changed = '{"model": {"custom_model_config": {"width": 6}}}'
    command.refuses(
        "run", "--config", changed, saying=["do not fit the custom model", "hidden.weight"]
    )
    command.refuses(
        "run", "--config", '{"model": {"custom_model": "other"}}', saying=["'other'", "--import"]
    )


def test_a_rule_based_policy(command, monkeypatch):
    make_config = old_stack.make_config

    def with_rule(*arguments):
        name, config = make_config(*arguments)
        policies = config["multiagent"]["policies"]
        policies["agent_1"] = (Threshold, *policies["agent_1"][1:])
        config["multiagent"]["policies_to_train"] = ["agent_0"]
        return name, config

    monkeypatch.setattr(old_stack, "make_config", with_rule)
    expected = write_run(("PPO", [["vector", "discrete"]] * 2, {}, {}))
    command("run", *GREEDY)
    assert_same_actions("out", expected)


def test_one_policy_on_its_own(command):
    expected = write_run(("PPO", [["dict", "box"]], {}, old_stack.FILTER))
    Path("run/checkpoint_000000/policies/agent_0").rename("alone")
    command("alone", *GREEDY)
    assert_same_actions("out", expected)


def test_the_full_algorithm_has_the_weights():
    write_run(old_stack.CASES["free_std"])
    stored = pickle.loads(
        Path("run/checkpoint_000000/policies/agent_0/policy_state.pkl").read_bytes()
    )
    algorithm = visualizer.load("run").algorithm()
    weights = algorithm.get_policy("agent_0").get_weights()
    algorithm.stop()
    assert all((weights[name] == values).all() for name, values in stored["weights"].items())
