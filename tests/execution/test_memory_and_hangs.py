"""A heavy env is played in smaller batches, and a hang or a crash is named with its place."""

import os
import re
import signal
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import finish, start, wait_until
from toy_envs import Counter

import visualizer
from visualizer.system import memory, whereabouts
from visualizer.user_code import guarded_call

MB = 10**6


def heavy_env(when):
    class Heavy(Counter):
        alive, most = weakref.WeakSet(), 0

        def __init__(self, config):
            super().__init__(config)
            self.itself = self
            self.grow("made")

        def step(self, actions):
            self.grow(self.time)
            return super().step(actions)

        def grow(self, now):
            if now == when:
                self.held = np.ones(40 * MB, np.uint8)
                Heavy.alive.add(self)
                Heavy.most = max(Heavy.most, len(Heavy.alive))

    return Heavy


@pytest.mark.parametrize("when", ["made", 0, 4])
def test_a_batch_stays_near_its_budget_whenever_the_env_grows(monkeypatch, when):
    monkeypatch.setattr(memory, "budget", lambda: 100 * MB)
    run = visualizer.load(env=(env := heavy_env(when)))
    with pytest.warns(UserWarning, match="fewer episodes are played at once"):
        returns = run.rollout(24, cores=1).returns
    assert env.most <= 14  # The trials leave a few copies to the garbage collector.
    assert returns.equals(visualizer.load(env=Counter).rollout(24).returns)


def test_the_users_batch_size_is_kept(monkeypatch):
    monkeypatch.setattr(memory, "budget", lambda: MB)
    visualizer.load(env=(env := heavy_env(4))).rollout(5, batch_size=5)
    assert env.most >= 5


class Stuck(Counter):
    # An Event is written in Python, so an interrupt could arrive while its inner lock is held.
    gate = None

    def step(self, actions):
        while self.episode_seed == 12 and not self.gate.acquire(timeout=self.config["pause"]):
            pass
        return super().step(actions)


@pytest.mark.parametrize("pause", [0.01, 60], ids=["busy", "blocked"])
def test_a_hang_is_named_after_a_while_and_at_ctrl_c(monkeypatch, capsys, pause):
    monkeypatch.setattr(whereabouts, "HANG_SECONDS", 0.2)
    monkeypatch.setattr(guarded_call, "_PATIENCE", 0.2)
    say, said = whereabouts.say_hung, []

    def interrupt(place):
        if "seed 12" in place and not said:  # On a busy machine, other calls take as long.
            say(place)
            said.append(capsys.readouterr().err)
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(whereabouts, "say_hung", interrupt)
    monkeypatch.setattr(Stuck, "gate", gate := threading.Lock())
    gate.acquire()
    with pytest.raises(KeyboardInterrupt) as caught:
        visualizer.load(env=Stuck, env_config={"pause": pause}).rollout(3, seed=10)
    gate.release()
    wait_until(lambda: type(os.mkdir) is type(os.getpid))  # The thread has cleaned up.
    line = Stuck.step.__code__.co_firstlineno + 1
    for text in (said[0], caught.value.__notes__[0]):
        assert re.search(rf"episode 2, seed 12, at {__file__}, line ({line}|{line + 1})\b", text)


FAULTY = """
import ctypes, os, time
from toy_envs import Counter

class Env(Counter):
    def step(self, actions):
        if self.episode_seed == 6:
            {fault}
        return super().step(actions)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status"), [("ctypes.string_at(0)", -signal.SIGSEGV), ("os._exit(0)", 1)]
)
def test_a_crash_is_named(fault, status):
    Path("faulty.py").write_text(FAULTY.format(fault=fault))
    process = start("--random", "--env", "faulty:Env", "--seed", 5, "--episodes", 2)
    printed = finish(process, status)
    assert "episode 1, seed 6" in printed
    assert re.search(r'faulty\.py", line 8', printed)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
def test_a_closed_terminal_stops_a_run_as_sigterm_does():
    Path("faulty.py").write_text(FAULTY.format(fault="time.sleep(100)"))
    play = ["--random", "--env", "faulty:Env", "--seed", 5, "--episodes", 2, "--batch-size", 1]
    process = start(*play, "--save-dir", "out")
    wait_until(Path("out/.unfinished/journal.jsonl").exists, process)
    time.sleep(0.5)
    process.send_signal(signal.SIGHUP)
    assert "Add --resume" in finish(process, 128 + signal.SIGHUP)
    assert visualizer.open("out").metrics["episode"].tolist() == [0]
