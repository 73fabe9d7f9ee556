"""Compare the whole path: how the env is set up and stepped, and what the policies choose."""

import pickle
import warnings
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import UserEnvFactory
from visualizer.loading.bundle import Bundle
from visualizer.loading.hosting import creator_for_rllib
from visualizer.loading.probes import keeps_state
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import PlayOptions
from visualizer.policies.fitted import FittedSource
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.portable.guard.kernel import freely
from visualizer.portable.interpreter import is_own_process
from visualizer.rllib.comparison import Findings
from visualizer.rllib.comparison.envs import EnvComparison, is_same
from visualizer.rllib.comparison.judge import JudgedEpisode, judged_episodes
from visualizer.rllib.comparison.policies import PolicyComparison, seated_as
from visualizer.rllib.config import soft_horizon_of
from visualizer.rllib.envs.action_order import ActionOrder
from visualizer.rllib.hosted.in_process import RLlibFailed, in_process_host
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.system.files import TemporaryFolder
from visualizer.user_code.imports import UserCode
from visualizer.user_code.workers import start_workers, submit

# An env may repeat itself by chance, as when a coin that no seed sets decides who begins.
_OUR_REPEATS, _THEIR_REPEATS = 12, 2
_IDLE_SECONDS = 20
_workers: WeakKeyDictionary[UserCode, Any] = WeakKeyDictionary()  # A sweep's checkpoints share one.


def compare_with_installed(run: LoadedRun, seeds: Sequence[int], steps: int) -> Findings:
    """Compare a run with the installed RLlib, or raise `RLlibFailed`.

    Both sides play in one process, where the user's code goes through sets in the same order. Ray
    must be patched for that, so a process that is not ours leaves it to a worker.
    """
    assert run.policies
    if is_own_process():
        return _compare_here(run, seeds, steps)
    if run.code not in _workers:
        _workers[run.code] = start_workers(1, _IDLE_SECONDS)
    scratch, facts = TemporaryFolder(), (run.horizon, run.groups, run.policies.allows_batches)
    try:
        contents, code = [run.env, run.policies], run.code
        bundle = Bundle.pack(contents, code.imports, code.arguments, local=True)
    except (pickle.PicklingError, TypeError) as error:
        raise RLlibFailed(repr(error)) from error
    task = submit(_workers[code], _compare_in_worker, bundle, scratch.path, facts, seeds, steps)
    try:
        while not wait([task], 0.1).done:  # The timeout lets Ctrl-C through on every platform.
            pass
        findings: Findings = task.result()
        return findings
    except BaseException:
        freely(_workers.pop(code).shutdown, kill_workers=True)
        raise


def _compare_in_worker(bundle: Bundle, scratch: Path, facts: Any, *arguments: Any) -> Findings:
    with warnings.catch_warnings(action="ignore"):  # The main process has shown these.
        env, policies = bundle.unpack(scratch)
        horizon, groups, policies.allows_batches = facts
        run = LoadedRun(policies.options, policies, env, horizon, groups=groups)
        return _compare_here(run, *arguments)


def _compare_here(run: LoadedRun, seeds: Sequence[int], steps: int) -> Findings:
    assert run.policies
    env, checkpoint, options = run.env, run.policies.checkpoint, run.policies.options
    surroundings = env.surroundings if isinstance(env, UserEnvFactory) else nullcontext
    with in_process_host(surroundings) as host:
        judge = HostedPolicies(checkpoint, options, host, creator_for_rllib(env))
        return compare(run, judge, seeds, steps)


def compare(ours: LoadedRun, judge: HostedPolicies, seeds: Sequence[int], steps: int) -> Findings:
    """Let RLlib play an episode of at most `steps` for each seed, and compare ours with those."""
    assert ours.policies
    findings, played = Findings(judge.ray_version), judged_episodes(judge, seeds, steps)
    policies, groups = seated_as(played, ours.policies), ours.groups
    if not judge.env_factory().groups:  # QMIX plays a built-in game as one team, with no wrapper.
        groups = {}
    judged = [each.by_members(groups) for each in played] if groups else played
    source: PolicySource = FittedSource(policies, groups) if groups else policies
    spec = (ours.env_if_loaded or judge.env_factory()).open()
    PolicyComparison(source, spec).add_to(findings, judged)
    if (env := ours.env_if_loaded) is None:
        findings.env_left_out = "it cannot be made in this Python"
        return findings
    # RLlib does not reset the env at a soft horizon, so we play on there too.
    horizon = None if soft_horizon_of(policies.config) else ours.horizon
    is_series = not env.is_thread_safe and keeps_state(env, Lineup(source), horizon, PlayOptions())
    if isinstance(env, UserEnvFactory) and isinstance(order := env.action_order, ActionOrder):
        env = env.ordered_by(replace(order, mapping=policies.mapping))
    is_batched = env.allows_batches and source.allows_batches
    envs = EnvComparison(env, groups, horizon, is_series or not env.makes_copies, is_batched)
    if difference := envs.first_difference(judged):
        again = (envs.first_difference(judged) for _ in range(_OUR_REPEATS))
        if all(each == difference for each in again) and _repeats(judge, played, steps):
            findings.env_difference = difference
        else:
            findings.env_left_out = "it does not repeat itself for a seed"
    return findings


def _repeats(judge: HostedPolicies, played: Sequence[JudgedEpisode], steps: int) -> bool:
    """Tell whether RLlib's env gives the same observations and rewards when it is played again."""

    def results(judged: Sequence[JudgedEpisode]) -> list[object]:
        return [(step.observations, step.rewards) for each in judged for step in each.steps]

    seeds = [each.seed for each in played]
    again = (judged_episodes(judge, seeds, steps, played) for _ in range(_THEIR_REPEATS))
    return all(is_same(results(each), results(played)) for each in again)
