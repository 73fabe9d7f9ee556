"""A long job in a light env is played in wider batches."""

import json
import socket
from pathlib import Path

import numpy as np
import pygame
import pytest
from support import interrupted_after, run_file, tables, toy
from toy_envs import Counter

import visualizer
from visualizer.loading.probes import copies_that_fit


def env_holding(make):
    class Holder(Counter):
        def reset(self, *, seed=None, options=None):
            self.held = make()
            return super().reset(seed=seed)

    return visualizer.load(env=Holder)._loaded.env


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: [np.zeros(100), np.random.default_rng(0), {"a": {1, 2}}], 256),
        (lambda: {"prices": np.zeros(159_000)}, 100),
        (lambda: [float(k) for k in range(200_000)], 32),
        (lambda: socket.socket.__new__(socket.socket), 32),
        (lambda: pygame.Surface((10, 10), depth=32), 64),
        (lambda: pygame.Surface((1000, 790), depth=32), 40),
    ],
    ids=["plain", "an array", "a long list", "a compiled object", "pygame", "a large surface"],
)
def test_the_number_of_copies_follows_the_size_of_one(make, expected):
    assert copies_that_fit(env_holding(make), 32) == expected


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
