"""Each episode has its own state of the global generators."""

import random

import numpy as np
import pytest
import torch
import toy_envs

import visualizer
from visualizer.portable import generator_memory
from visualizer.portable.randomness import IsolatedRandomState


def draws():
    # The odd number of normal draws leaves the generators with a spare one.
    python = [random.random() for _ in range(700)], random.gauss(0, 1)
    by_torch = [torch.randn(1, dtype=each).item() for each in (torch.float32, torch.float64)]
    return python, np.random.random(), np.random.normal(), by_torch, torch.rand(700).tolist()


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


@pytest.mark.parametrize("is_known", [True, False], ids=["its memory", "an unknown release"])
def test_all_the_state_of_a_torch_generator_is_copied(is_known, monkeypatch):
    if not is_known:
        monkeypatch.setattr(generator_memory, "_engine_start", lambda _: None)
    used, new = torch.Generator().manual_seed(3), torch.Generator()
    for dtype in (torch.float32, torch.float64):
        torch.randn(1, dtype=dtype, generator=used)
    engine = generator_memory.engine_of(torch, new)
    engine[:] = generator_memory.engine_of(torch, used).tobytes()
    assert isinstance(engine, memoryview) == is_known
    assert torch.equal(new.get_state(), used.get_state())


def test_memory_of_another_size_is_not_taken_for_a_torch_generator(monkeypatch):
    monkeypatch.setattr(generator_memory, "_TORCH_BYTES", generator_memory._TORCH_BYTES - 8)
    assert generator_memory._engine_start.__wrapped__(torch) is None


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
