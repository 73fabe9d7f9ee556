"""Old-stack torch runs that the installed RLlib writes during the test."""

import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import old_stack
import pytest
import torch
import user_parts
from ray.rllib.algorithms.ppo.ppo_torch_policy import PPOTorchPolicy
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_action_dist import TorchCategorical
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.policy import Policy
from ray.rllib.policy.view_requirement import ViewRequirement
from ray.rllib.utils.exploration import StochasticSampling
from support import GREEDY, assert_same_actions

import visualizer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]


def write_run(case):
    with old_stack.lstm_sizes_as_int():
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


@pytest.mark.parametrize("name", sorted(old_stack.CASES))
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


class Stacked(Gated):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.view_requirements["earlier"] = ViewRequirement("obs", shift="-3:0", space=arguments[0])


def test_a_custom_trajectory_view_is_refused(command):
    ModelCatalog.register_custom_model("stacked", Gated)
    write_run(("PPO", [["dict", "discrete"]], {"custom_model": "stacked"}, {}))
    ModelCatalog.register_custom_model("stacked", Stacked)
    command.refuses("run", saying=["trajectory view 'earlier'", "--python"])


def test_a_custom_model_under_distributional_dqn_is_refused(command):
    ModelCatalog.register_custom_model("gated", Gated)
    write_run(("DQN", [["dict", "discrete"]], {"custom_model": "gated"}, {"hiddens": [5]}))
    atoms = ["--config", '{"num_atoms": 3}']
    command.refuses("run", *atoms, saying=["distributional DQN", "--python"])


class Cycle(Threshold):
    moves = 0

    def compute_actions(self, observations, *arguments, **keywords):
        self.moves += 1
        return [self.moves % 4] * len(observations), [], {}


class Curious(Threshold):
    def compute_actions(self, observations, *arguments, episodes=None, **keywords):
        return [int(episodes[0].total_reward > 0)], [], {}


class WithBookkeeping(PPOTorchPolicy):
    def __init__(self, *arguments):
        self.updates = 0
        super().__init__(*arguments)


class Lowest(TorchCategorical):
    def deterministic_sample(self):
        self.last_sample = self.inputs.argmin(dim=1)
        return self.last_sample


class Stubborn(StochasticSampling):
    def get_exploration_action(self, **keywords):
        action, log_probability = super().get_exploration_action(**keywords)
        return action // 2, log_probability


@pytest.fixture
def write_with_class(monkeypatch):
    make_config = old_stack.make_config

    def write(policy_class):
        def with_class(*arguments):
            name, config = make_config(*arguments)
            policies = config["multiagent"]["policies"]
            policies["agent_1"] = (policy_class, *policies["agent_1"][1:])
            config["multiagent"]["policies_to_train"] = ["agent_0"]
            return name, config

        monkeypatch.setattr(old_stack, "make_config", with_class)
        return write_run(("PPO", [["vector", "discrete"]] * 2, {}, {}))

    return write


@pytest.mark.parametrize("policy_class", [Threshold, Cycle, WithBookkeeping, user_parts.Contrarian])
def test_a_users_policy_class(command, write_with_class, policy_class):
    expected = write_with_class(policy_class)
    assert "Warning: Policy" not in command("run", *GREEDY, "--episodes", 3)
    assert_same_actions("out", expected, episode=2)
    run = visualizer.load("run")
    together = run.rollout(3, sample=True).returns.query("episode == 2")["return"]
    assert together.tolist() == run.rollout(seed=2, sample=True).returns["return"].tolist()


def test_a_subclass_from_the_training_script_is_run_or_refused(
    command, write_with_class, monkeypatch
):
    class Local(PPOTorchPolicy):
        def compute_actions_from_input_dict(self, *arguments, **keywords):
            actions, *rest = super().compute_actions_from_input_dict(*arguments, **keywords)
            return 3 - actions, *rest

    expected = write_with_class(Local)
    command("run", *GREEDY)
    assert_same_actions("out", expected)
    monkeypatch.setattr("visualizer.rllib.checkpoints.unpickle.is_native", lambda _: False)
    command.refuses("run", saying=["compute_actions_from_input_dict", "another Python"])


def test_a_rule_that_reads_more_of_the_episode_is_refused(command, write_with_class):
    write_with_class(Curious)
    command.refuses("run", saying="episode.total_reward")


@pytest.mark.parametrize(
    ("model", "extra"),
    [({"custom_action_dist": "lowest"}, {}), ({}, {"exploration_config": {"type": Stubborn}})],
)
def test_a_users_distribution_or_exploration(command, model, extra):
    ModelCatalog.register_custom_action_dist("lowest", Lowest)
    expected = write_run(("PPO", [["vector", "discrete"]], model, extra))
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


OLD_SCRIPT = """
import gym, torch
from ray.rllib.agents.ppo import PPOTrainer
from ray.rllib.models import ModelCatalog
from ray.rllib.utils.torch_ops import FLOAT_MIN
from ray.rllib.models.model import Model
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2

%s
class Older(Model):
    pass

class Bounded(Gated):
    def forward(self, inputs, state, lengths):
        assert isinstance(self.action_space, gym.spaces.Discrete)
        logits, state = super().forward(inputs, state, lengths)
        return torch.clamp(logits, min=FLOAT_MIN), state

ModelCatalog.register_custom_model("bounded", Bounded)
ModelCatalog.register_custom_model("older", Older)
PPOTrainer(config={"num_workers": 8}).train()
"""


def test_a_model_v2_plays_through_the_names_of_an_older_ray(command):
    ModelCatalog.register_custom_model("gated", Gated)
    expected = write_run(("PPO", [["dict", "discrete"]], {"custom_model": "gated"}, {}))
    Path("train.py").write_text(OLD_SCRIPT % inspect.getsource(Gated))
    renamed = '{"model": {"custom_model": "bounded"}}'
    command("run", "--import", "train.py", "--config", renamed, *GREEDY)
    assert_same_actions("out", expected)
    command.refuses(
        *("run", "--import", "train.py", "--config", renamed.replace("bounded", "older")),
        saying=["ray.rllib.models.model.Model", "the installed Ray does not have"],
    )


def test_looking_up_an_algorithm_imports_no_other():
    script = (
        "import sys; from visualizer.rllib.ray_internals import algorithm_named as named; "
        "assert named('PPO').__name__ == 'PPO' and named('Unknown') is None; print(*sys.modules)"
    )
    assert "dreamerv3" not in subprocess.check_output([sys.executable, "-c", script], text=True)
