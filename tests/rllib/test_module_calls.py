"""A module is called as RLlib's public methods would call it, and on inputs of its own."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.core.rl_module.torch import TorchRLModule

from visualizer.core import DeclaredEnv
from visualizer.policies.batched import BatchedPolicy
from visualizer.policies.episode_view import lone_step
from visualizer.policies.mapping import PolicyMapping
from visualizer.rllib.new_stack.model import RLModuleModel
from visualizer.spaces.batches import to_batch
from visualizer.spaces.packing import packed

SEEN = Box(-9, 9, (2,))


class Plain(TorchRLModule):
    def setup(self):
        self.layer, self.calls = torch.nn.Linear(2, 2), []

    def _forward(self, batch, **kwargs):
        self.calls.append(self.layer.training)
        return {"action_dist_inputs": self.layer(batch["obs"].mul_(2))}


class Switching(Plain):
    def _forward(self, batch, **kwargs):
        outputs = super()._forward(batch)
        self.layer.train()
        return outputs


class Growing(Plain):
    def _forward(self, batch, **kwargs):
        if not hasattr(self, "late"):
            self.late = torch.nn.Dropout()
        self.calls.append(self.late.training)
        return super()._forward(batch)


class Stubborn(Plain):
    def train(self, mode=True):
        self.calls.append("switched")
        return super().train(mode)


class Overriding(Plain):
    def forward_exploration(self, batch, **kwargs):
        self.calls.append("overridden")
        return super().forward_exploration(batch)


def played(module, steps):
    model = RLModuleModel(module, {}, lambda *_: lambda e, _: to_batch(SEEN, e), False, 0)
    policy = BatchedPolicy(lambda *_: model, PolicyMapping(["p"], {}), DeclaredEnv(), ())
    state = policy.initial_state([0])
    for step in steps:
        policy.act(step, state)


def made(kind):
    return kind(observation_space=SEEN, action_space=Discrete(2)).eval()


@pytest.mark.parametrize("kind", [Plain, Switching, Growing, Stubborn, Overriding])
def test_a_module_goes_through_the_modes_that_rllib_would_put_it_in(kind):
    ours, rllibs = made(kind), made(kind)
    played(ours, [lone_step(time, "a", np.ones(2), 0) for time in range(3)])
    for _ in range(3):
        rllibs.forward_exploration({"obs": torch.ones(1, 2)})
    assert ours.calls == rllibs.calls


def test_a_module_that_changes_its_input_leaves_the_observation_as_it_was():
    step = lone_step(0, "a", None, 0)
    step.agents["a"].observation = packed([np.ones(2, np.float32)])
    played(made(Plain), [step])
    assert step.agents["a"].observation.tolist() == [[1, 1]]
