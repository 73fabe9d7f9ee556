"""How scripts/benchmark.py times this tool and its baselines."""

import json
import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import loky
import pandas as pd
import torch

import visualizer
from visualizer.portable.scripts.imports import registered
from visualizer.rllib.checkpoints.locate import find_result
from visualizer.rllib.checkpoints.read import CONSTRUCTOR
from visualizer.rllib.ray_internals import runner_pipeline
from visualizer.user_code.imports import UserCode

COMMAND = [sys.executable, "-m", "visualizer"]


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(command: list[str]) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak megabytes."""
    # A child's peak starts from its parent's size, so a small process stands in between.
    report = (
        "import resource, subprocess as s, sys, time; start = time.perf_counter();"
        "s.run(sys.argv[1:], check=True, capture_output=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with tempfile.TemporaryDirectory() as folder:
        took, peak = subprocess.check_output(
            [sys.executable, "-c", report, *command], cwd=folder
        ).split()
    return float(took), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def best_matrix_rate() -> float:
    """Operations a second of the fastest float32 matrix multiply that NumPy or torch can do."""
    trials = [("numpy", os.environ.copy()), ("torch", os.environ.copy())]
    # OpenBLAS takes some new processors for old ones, and then runs at half their speed.
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        trials.append(("numpy", os.environ | {"OPENBLAS_CORETYPE": "SkylakeX"}))
    script = (
        "import timeit, {} as library; m = library.ones((3072, 3072), dtype=library.float32);"
        "print(2 * len(m) ** 3 / min(timeit.repeat(lambda: m @ m, number=1)))"
    )
    return max(
        float(subprocess.check_output([sys.executable, "-c", script.format(library)], env=env))
        for library, env in trials
    )


def our_rate(run: visualizer.Run, episodes: int, repeats: int = 3, **keywords: Any) -> float:
    """Env steps a second, tables and the start of any workers included."""
    with tempfile.TemporaryDirectory() as folder:
        run.rollout(2, horizon=2, save_dir=folder)
        play = partial(run.rollout, episodes, save_dir=folder, overwrite=True, **keywords)
        took = seconds(play, repeats)
        return float(pd.read_csv(Path(folder, "social_metrics.csv"))["steps"].sum() / took)


def rates_in_turns(
    result: Path, code: str, episodes: int, name: str, config: dict[str, Any]
) -> tuple[float, float]:
    """Env steps a second of a whole command, and of its env stepped bare on every core.

    The command is stopped after each second, and the bare env runs for a quarter of one. So both
    meet the same load from other users of the machine, which changes within seconds.
    """
    cores, bare = loky.cpu_count(), []
    step_bare = partial(_bare_rate, code, name, json.dumps(config))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        pools = [stack.enter_context(loky.ProcessPoolExecutor(1)) for _ in range(cores)]

        def on_all_cores() -> float:
            return float(sum(each.result() for each in [pool.submit(step_bare) for pool in pools]))

        on_all_cores()  # This imports the env.
        flags = ["--import", code, "--episodes", str(episodes), "--save-dir", "out"]
        took = _in_turns(
            [*COMMAND, str(result), *flags], folder, lambda: bare.append(on_all_cores())
        )
        steps = pd.read_csv(Path(folder, "out/social_metrics.csv"))["steps"].sum()
    return float(steps / took), statistics.mean(bare)


def _in_turns(command: list[str], folder: str, between: Callable[[], object]) -> float:
    """Run a command a second at a time, and return for how long it ran."""
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    took, start = 0.0, time.perf_counter()
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **quiet) as running:
        while True:
            with suppress(subprocess.TimeoutExpired):
                if running.wait(1):
                    raise subprocess.CalledProcessError(running.returncode, command)
                return took + time.perf_counter() - start
            os.killpg(running.pid, signal.SIGSTOP)
            took += time.perf_counter() - start
            try:
                between()
            finally:
                start = time.perf_counter()
                os.killpg(running.pid, signal.SIGCONT)


@cache
def _bare_env(code: str, name: str, config: str) -> tuple[Any, Iterator[dict[Any, Any]]]:
    """Return the env that `code` registers, after its reset, and actions that are drawn already."""
    UserCode([code], None)
    env = registered("env_creator", name)(json.loads(config))
    spaces = getattr(env, "action_spaces", None) or env.action_space
    moves = [{agent: space.sample() for agent, space in spaces.items()} for _ in range(500)]
    env.reset()
    return env, cycle(moves)


def _bare_rate(code: str, name: str, config: str) -> float:
    """Steps a second of an env, over a quarter of a second in this process."""
    env, moves = _bare_env(code, name, config)
    start, steps = time.perf_counter(), 0
    while (took := time.perf_counter() - start) < 0.25:
        steps += 25
        for actions in islice(moves, 25):
            if any(flags["__all__"] for flags in env.step(actions)[2:4]):
                env.reset()
    return steps / took


def env_runner(result: Path, envs: int) -> Any:
    """Return RLlib's own EnvRunner for a run, with its weights and connectors restored."""
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
    from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

    root = find_result(result).checkpoints[-1].path
    (state, *_), _ = pickle.loads((root / CONSTRUCTOR).read_bytes())["ctor_args_and_kwargs"]
    config = AlgorithmConfig.from_state(state)
    runner = MultiAgentEnvRunner(
        config.env_runners(num_env_runners=0, num_envs_per_env_runner=envs)
    )
    runner.module.restore_from_path(root / "learner_group/learner/rl_module")
    runner_pipeline(runner, "env_to_module").restore_from_path(
        root / "env_runner/env_to_module_connector"
    )
    return runner


def rllib_rate(result: Path) -> tuple[float, int]:
    """Env steps a second of RLlib's EnvRunner at its best number of envs, and that number."""
    tried = []
    for envs in (8, 16, 32, 64, 128):
        runner = env_runner(result, envs)
        runner.sample(num_timesteps=envs)
        tried.append((seconds(partial(runner.sample, num_timesteps=3840)), envs, runner))
    # The best of several short runs is partly luck, so the winner is timed anew, for longer.
    _, envs, runner = min(tried)
    return 15360 / seconds(lambda: [runner.sample(num_timesteps=3840) for _ in range(4)]), envs
