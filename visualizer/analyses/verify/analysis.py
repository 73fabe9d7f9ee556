"""Compare a loaded run with RLlib's own sampler."""

import warnings
from contextlib import closing
from dataclasses import replace

from visualizer.analyses.verify.options import VerifyOptions
from visualizer.analyses.verify.result import Verification
from visualizer.errors import UserError
from visualizer.loading.fast_path import load_fast
from visualizer.loading.load import without_self_check
from visualizer.loading.run import LoadedRun
from visualizer.policies.groups import GroupedSource
from visualizer.rllib.checkpoints.facts import custom_models
from visualizer.rllib.comparison.whole_path import OurSide, compare, installed_judge
from visualizer.rllib.full_algorithm import cannot_restore, restorable
from visualizer.rllib.hosted.in_process import RLlibFailed
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.rllib.restore import load_policies
from visualizer.user_code.imports import UserCode


def verify(run: LoadedRun, options: VerifyOptions) -> Verification:
    """Let RLlib play episodes, play the same with our own env and policies, and compare."""
    seeds, run = range(options.seed, options.seed + options.episodes), without_self_check(run)
    if isinstance(run.policies, HostedPolicies):
        findings = compare(_loaded_here(run), run.policies.as_judge(), seeds, options.horizon)
    else:
        policies = restorable(run.policies)
        groups = run.own_source.groups if isinstance(run.own_source, GroupedSource) else {}
        try:
            with installed_judge(policies, run.env) as judge:
                ours = OurSide(policies, run.env, groups, run.horizon)
                findings = compare(ours, judge, seeds, options.horizon)
        except RLlibFailed as error:
            raise cannot_restore(policies.checkpoint, str(error)) from error
    if not findings.actions:
        raise UserError("No action could be compared: every agent acts at random, or none acts.")
    return Verification(**vars(findings))


def _loaded_here(run: LoadedRun) -> OurSide:
    """Load a run of another interpreter with our own loader. Its env may not work here."""
    assert run.policies
    checkpoint, options = run.policies.checkpoint, replace(run.options, python=None)
    try:
        with warnings.catch_warnings(action="ignore"):
            code = UserCode(options.imports, options.import_args)
            env, policies, groups, horizon = load_fast(checkpoint, options, code, plays_alone=False)
            assert env and policies
            with closing(env.open()) as batch:
                batch.reset([0])
        return OurSide(policies, env, groups, horizon)
    except Exception:  # The user's code may need their own Python in any way.
        code = UserCode(options.imports if custom_models(checkpoint) else (), options.import_args)
        return OurSide(load_policies(checkpoint, options, code.modules))
