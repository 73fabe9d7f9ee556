"""How scripts/benchmark.py times this tool and its baselines."""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import loky
import pandas as pd

import visualizer
from visualizer.rllib.checkpoints.locate import find_result
from visualizer.rllib.checkpoints.read import CONSTRUCTOR
from visualizer.rllib.ray_internals import runner_pipeline
from visualizer.user_code.imports import UserCode
from visualizer.user_code.registrations import registered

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


def our_rate(run: visualizer.Run, episodes: int, repeats: int = 3) -> float:
    """Env steps a second, tables and the start of any workers included."""
    with tempfile.TemporaryDirectory() as folder:
        run.rollout(2, horizon=2, save_dir=folder)
        took = seconds(lambda: run.rollout(episodes, save_dir=folder, overwrite=True), repeats)
        return float(pd.read_csv(Path(folder, "social_metrics.csv"))["steps"].sum() / took)


def command_rate(result: Path, code: str, episodes: int) -> float:
    """Env steps a second of a whole command, from its start to its exit."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--import", code, "--episodes", str(episodes), "--save-dir", folder, "--overwrite"]
        took = min(process([*COMMAND, str(result), *flags])[0] for _ in range(3))
        return float(pd.read_csv(Path(folder, "social_metrics.csv"))["steps"].sum() / took)


def bare_rate(code: str, name: str, config: dict[str, Any]) -> float:
    """Steps a second of the env that `code` registers, over five seconds in this process.

    The actions are drawn beforehand.
    """
    UserCode([code], None)
    env = registered("env_creator", name)(config)
    spaces = getattr(env, "action_spaces", None) or env.action_space
    moves = [{agent: space.sample() for agent, space in spaces.items()} for _ in range(500)]
    env.reset()
    start, steps = time.perf_counter(), 0
    while (took := time.perf_counter() - start) < 5:
        steps += len(moves)
        for actions in moves:
            if any(flags["__all__"] for flags in env.step(actions)[2:4]):
                env.reset()
    return steps / took


def bare_rate_on_all_cores(code: str, name: str, config: dict[str, Any]) -> float:
    """The best of three sums of `bare_rate`, with a process on each core."""
    cores = loky.cpu_count()
    with loky.ProcessPoolExecutor(cores) as pool:
        rounds = (
            [pool.submit(bare_rate, code, name, config) for _ in range(cores)] for _ in range(4)
        )
        _warm_up, *sums = (sum(each.result() for each in tasks) for tasks in rounds)
    return float(max(sums))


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
