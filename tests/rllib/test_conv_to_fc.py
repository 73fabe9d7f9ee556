"""The compiled kernels of conv_to_fc_net, against plain NumPy, in a run as Ray 0.6 saves it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from scipy.signal import correlate
from scipy.special import expit, softmax

import visualizer
from dilemmas.pettingzoo import DilemmaParallelEnv
from visualizer.rllib.old_stack.conv_to_fc import build_conv_to_fc
from visualizer.rllib.old_stack.weights import Weights

CELLS = 20
MODEL = {"custom_model": "conv_to_fc_net", "use_lstm": True, "lstm_cell_size": CELLS}


def random_weights(height=15, width=15):
    """Pairs of kernel and bias: five for the policy, and four for the value."""
    generator = np.random.default_rng(0)
    trunk = [(3, 3, 3, 6), (height * width * 6, 32), (32, 32)]
    shapes = [*trunk, (32 + CELLS, 4 * CELLS), (CELLS, 8), *trunk, (32, 1)]
    scales = [0.004, 0.05, 0.3, 0.8, 1, 0.004, 0.05, 0.3, 1]
    return [
        (generator.normal(0, scale, shape), generator.normal(0, 0.1, shape[-1]))
        for shape, scale in zip(shapes, scales, strict=True)
    ]


def flat_vector(layers):
    arrays = [array.ravel() for layer in layers for array in layer]
    return np.concatenate([*arrays[:10], [0.2], *arrays[10:]]).astype(np.float32)


def reference(layers, image, hidden, cell):
    """Logits, value and the new state."""

    def trunk(convolution, *dense):
        padded = np.pad(image.astype(float), [(1, 1), (1, 1), (0, 0)])
        maps = [correlate(padded, convolution[0][..., index], "valid") for index in range(6)]
        features = np.maximum(np.concatenate(maps, axis=2) + convolution[1], 0).ravel()
        for kernel, bias in dense:
            features = np.maximum(features @ kernel + bias, 0)
        return features

    gates = np.hstack([trunk(*layers[:3]), hidden]) @ layers[3][0] + layers[3][1]
    admit, candidate, forget, emit = np.split(gates, 4)
    cell = expit(forget + 1) * cell + expit(admit) * np.tanh(candidate)
    hidden = expit(emit) * np.tanh(cell)
    value = trunk(*layers[5:8]) @ layers[8][0] + layers[8][1]
    return hidden @ layers[4][0] + layers[4][1], value.item(), hidden, cell


def test_a_run_of_ray_0_6_gives_the_reference_probabilities_and_values():
    layers, checkpoint = random_weights(), Path("run/checkpoint_1/checkpoint-1")
    checkpoint.parent.mkdir(parents=True)
    worker = pickle.dumps({"filters": {}, "state": {"agent-0": flat_vector(layers)}})
    checkpoint.write_bytes(pickle.dumps({"evaluator": worker}))
    Path("run/params.json").write_text(json.dumps({"env": "harvest_env", "model": MODEL}))
    table = visualizer.load("run").rollout(horizon=25).episodes[0].table

    env, state = DilemmaParallelEnv({"num_agents": 1}), np.zeros((2, CELLS))
    seen = env.reset(seed=0)[0]
    for _, row in table.iterrows():
        logits, value, *state = reference(layers, seen["agent-0"], *state)
        found = row.filter(like="probability").astype(float)
        np.testing.assert_allclose(found, softmax(logits), atol=1e-4)
        assert row["value"] == pytest.approx(value, abs=1e-4)
        seen = env.step({"agent-0": row["action"]})[0]
    assert len(table) == 25


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_large_batch_of_oblong_images(dtype):
    layers, generator = random_weights(7, 12), np.random.default_rng(1)
    space, flat = Box(0, 255, (7, 12, 3)), flat_vector(layers)
    network = build_conv_to_fc(Weights({"flat": flat}, "", MODEL, space, Discrete(8)))
    images = generator.integers(0, 256, (100, 7, 12, 3)).astype(dtype)
    state = generator.normal(0, 3, (2, 100, CELLS)).astype(np.float32)
    logits, _ = network.forward(images, state)
    expected = [reference(layers, *row)[0] for row in zip(images, *state, strict=True)]
    np.testing.assert_allclose(logits, expected, atol=1e-4)


def test_a_row_gives_the_same_bits_alone_as_in_a_batch():
    space, generator = Box(0, 255, (15, 15, 3)), np.random.default_rng(2)
    flat = flat_vector(random_weights())
    network = build_conv_to_fc(Weights({"flat": flat}, "", MODEL, space, Discrete(8)))
    images = generator.integers(0, 256, (31, 15, 15, 3), np.uint8)
    state = generator.normal(0, 1, (2, 31, CELLS)).astype(np.float32)
    alone = [network.forward(images[[k]], state[:, [k]])[0][0] for k in range(31)]
    np.testing.assert_array_equal(network.forward(images, state)[0], alone)
