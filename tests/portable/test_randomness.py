"""Each episode has its own state of the global generators."""

import random

import numpy as np
import pytest
import torch
import toy_envs

import visualizer
from visualizer.portable.randomness import IsolatedRandomState


def draws():
    # The odd number of normal draws leaves the generators with a spare one.
    python = [random.random() for _ in range(700)], random.gauss(0, 1)
    return python, np.random.random(), np.random.normal(), torch.randn(1).item()


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed % 2**63)


@pytest.mark.parametrize("seed", [0, 7, 2**64 - 1])
def test_isolated_draws_are_those_of_seeded_generators_and_leave_the_outer_ones_alone(seed):
    seed_all(seed)
    inner = [draws(), draws()]
    seed_all(1)
    outer = [draws(), draws(), draws()]

    seed_all(1)
    state = IsolatedRandomState(seed)
    for expected_outer, expected_inner in zip(outer, inner, strict=False):
        assert draws() == expected_outer
        with state:
            assert draws() == expected_inner
    assert draws() == outer[2]


def test_an_env_gets_the_normal_numbers_that_it_would_get_in_a_plain_loop():
    class Market(toy_envs.Counter):
        def reset(self, *, seed=None, options=None):
            np.random.seed(seed)
            return super().reset(seed=seed)

        def step(self, actions):
            observations, _, *rest = super().step(actions)
            return observations, {"a": np.random.normal()}, *rest

    result = visualizer.load(env=Market, env_config={"agents": ["a"]}).rollout(3)
    expected = [np.random.RandomState(seed).normal(size=5).sum() for seed in range(3)]
    assert result.returns["return"].tolist() == pytest.approx(expected)
