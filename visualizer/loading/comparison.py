"""Compare the whole path: how the env is set up and stepped, and what the policies choose."""

import pickle
import warnings
from concurrent.futures import wait
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import UserEnvFactory
from visualizer.loading.bundle import Bundle
from visualizer.loading.hosting import creator_for_rllib
from visualizer.loading.run import LoadedRun
from visualizer.policies.fitted import FittedSource
from visualizer.policies.source import PolicySource
from visualizer.portable.guard.kernel import freely
from visualizer.portable.interpreter import is_own_process
from visualizer.portable.state.fresh import start_anew
from visualizer.rllib.comparison import Findings, Sample
from visualizer.rllib.comparison.envs import EnvComparison
from visualizer.rllib.comparison.judge import judged_episodes
from visualizer.rllib.comparison.policies import PolicyComparison, seated_as
from visualizer.rllib.config import soft_horizon_of
from visualizer.rllib.envs.action_order import ActionOrder
from visualizer.rllib.hosted.in_process import RLlibFailed, in_process_host
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.system.files import TemporaryFolder
from visualizer.user_code.imports import UserCode
from visualizer.user_code.workers import start_workers, submit

_REPEATS, _IDLE_SECONDS = 12, 20
_workers: WeakKeyDictionary[UserCode, Any] = WeakKeyDictionary()  # A sweep's checkpoints share one.


def compare_with_installed(run: LoadedRun, sample: Sample) -> Findings:
    """Compare a run with the installed RLlib, or raise `RLlibFailed`.

    Both sides play in one process, where the user's code goes through sets in the same order. Ray
    must be patched for that, so a process that is not ours leaves it to a worker.
    """
    assert run.policies
    if is_own_process():
        return _compare_here(run, sample)
    if run.code not in _workers:
        _workers[run.code] = start_workers(1, _IDLE_SECONDS)
    scratch, facts = TemporaryFolder(), (run.horizon, run.groups, run.policies.allows_batches)
    try:
        contents, code = [run.env, run.policies], run.code
        bundle = Bundle.pack(contents, code.imports, code.arguments, local=True)
    except (pickle.PicklingError, TypeError) as error:
        raise RLlibFailed(repr(error)) from error
    task = submit(_workers[code], _compare_in_worker, bundle, scratch.path, facts, sample)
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


def _compare_here(run: LoadedRun, sample: Sample) -> Findings:
    assert run.policies
    env, checkpoint, options = run.env, run.policies.checkpoint, run.policies.options
    start_anew()
    surroundings = env.surroundings if isinstance(env, UserEnvFactory) else nullcontext
    with in_process_host(surroundings) as host:
        creator = creator_for_rllib(env)
        judge = HostedPolicies(checkpoint, options, host, creator, run.policies.modules)
        return compare(run, judge, sample)


def compare(ours: LoadedRun, judge: HostedPolicies, sample: Sample) -> Findings:
    """Let RLlib play some episodes, and compare ours with those."""
    assert ours.policies
    findings, played = Findings(judge.ray_version), judged_episodes(judge, sample)
    policies, groups = seated_as(played, ours.policies), ours.groups
    if not judge.env_factory().groups:  # QMIX plays a built-in game as one team, with no wrapper.
        groups = {}
    judged = [each.by_members(groups) for each in played] if groups else played
    source: PolicySource = FittedSource(policies, groups) if groups else policies
    spec = (ours.env_if_loaded or judge.env_factory()).open()
    PolicyComparison(source, spec, sample.mode).add_to(findings, judged)
    if (env := ours.env_if_loaded) is None:
        findings.env_left_out = "it cannot be made in this Python"
        return findings
    # RLlib does not reset the env at a soft horizon, so we play on there too.
    horizon = None if soft_horizon_of(policies.config) else ours.horizon
    if isinstance(env, UserEnvFactory) and isinstance(order := env.action_order, ActionOrder):
        env = env.ordered_by(replace(order, mapping=policies.mapping))
    envs = EnvComparison(env, groups, horizon)
    findings.env_difference = envs.first_difference(judged)
    if findings.env_difference and sample.looks_for_chance:
        # An env may repeat itself by chance, as when a coin that no seed sets decides who begins.
        again = (envs.first_difference(judged) for _ in range(_REPEATS))
        if not all(each == findings.env_difference for each in again):
            findings.env_left_out = "it does not repeat itself for a seed"
    return findings
