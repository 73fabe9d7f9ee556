"""The plan says how episodes are played. A long job in a light env gets wider batches."""

import socket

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


def test_a_long_job_gets_wide_batches_and_resumes_only_in_those(command):
    play = [*toy("Counter", length=1, agents=["a"]), "--episodes", 1024, "--cores", 1]
    command(*play, "--save-dir", "whole")
    assert run_file("whole")["settings"]["batch_size"] == 64
    with interrupted_after(3):
        command(*play, "--save-dir", "out", status=130)
    command.refuses(*play, "--batch-size", 16, "--save-dir", "out", "--resume", saying="batch size")
    command(*play, "--save-dir", "out", "--resume")
    assert tables("out") == tables("whole")


class Remembers(Counter):
    resets = 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        self.config = {"length": 2 + self.resets % 2}
        return super().reset(seed=seed)


@pytest.mark.filterwarnings("ignore:Episodes were played")
@pytest.mark.parametrize(
    ("env", "keywords", "plan", "words"),
    [
        (Counter, {"cores": 1}, (20, None, 1), "No sign"),
        (Counter, {"batch_size": 1}, (1, 0, 1), "was given"),
        (Remembers, {"seed": 105, "cores": 1}, (1, 100, 1), "Remembers."),
    ],
)
def test_run_json_has_the_plan_and_its_reason(env, keywords, plan, words):
    found = visualizer.load(env=env).rollout(40, **keywords).info["plan"]
    assert (found["batch_size"], found["one_copy_from"], found["cores"]) == plan
    assert words in found["reason"]
