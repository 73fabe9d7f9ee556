"""A long job in a light env is played in wider batches."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
from support import interrupted_after, run_file, tables, toy
from toy_envs import Counter

import visualizer
from visualizer.adapters.weight import is_light


def env_holding(make):
    class Holder(Counter):
        def reset(self, *, seed=None, options=None):
            self.held = make()
            return super().reset(seed=seed)

    return visualizer.load(env=Holder)._loaded.env


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: [np.zeros(100), np.random.default_rng(0), {"a": {1, 2}}], True),
        (lambda: {"prices": np.zeros(100_000)}, False),
        (lambda: [float(k) for k in range(50_000)], False),
        (lambda: socket.socket.__new__(socket.socket), False),
    ],
    ids=["plain", "a large array", "a long list", "a compiled object"],
)
def test_only_a_small_env_of_known_size_is_light(make, expected):
    assert is_light(env_holding(make)) is expected


def test_a_job_that_began_in_narrow_batches_resumes_in_wide_ones(command):
    play = [*toy("Counter", length=1, agents=["a"]), "--episodes", 1024, "--cores", 1]
    command(*play, "--save-dir", "whole")
    assert run_file("whole")["settings"]["batch_size"] == 64
    with interrupted_after(3):
        command(*play, "--batch-size", 32, "--save-dir", "out", status=130)
    info = {key: value for key, value in run_file("out").items() if key != "base_batch_size"}
    Path("out/run.json").write_text(json.dumps(info))  # as a release without wide batches wrote it
    command.refuses(*play, "--batch-size", 16, "--save-dir", "out", "--resume", saying="batch size")
    command(*play, "--save-dir", "out", "--resume")
    assert tables("out") == tables("whole")
