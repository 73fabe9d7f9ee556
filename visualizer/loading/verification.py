"""Compare a loaded run with the sampler of the Ray that should play it."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from visualizer.loading.comparison import compare, compare_with_installed
from visualizer.loading.fast_path import load_fast
from visualizer.loading.load import without_self_check
from visualizer.loading.run import LoadedRun
from visualizer.rllib.checkpoints.facts import custom_models
from visualizer.rllib.comparison import Findings, Sample
from visualizer.rllib.full_algorithm import cannot_restore, restorable
from visualizer.rllib.hosted.in_process import RLlibFailed
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.rllib.restore import load_policies
from visualizer.rllib.uncalled import uncalled_in_play
from visualizer.user_code.imports import UserCode


def verify(run: LoadedRun, seeds: Sequence[int], steps: int) -> Findings:
    """Let RLlib play episodes, play the same with our own env and policies, and compare."""
    run, sample = without_self_check(run), Sample(seeds, steps, looks_for_chance=True)
    if isinstance(run.policies, HostedPolicies):
        ours = _loaded_here(run)
        found = compare(ours, run.policies.as_judge(), sample)
    else:
        ours, checkpoint = run, restorable(run.policies).checkpoint
        try:
            found = compare_with_installed(run, sample)
        except RLlibFailed as error:
            raise cannot_restore(checkpoint, str(error)) from error
    # Chance excuses a difference only if RLlib calls nothing that could be its cause.
    if found.env_difference and found.env_left_out and ours.policies:
        if uncalled_in_play(ours.policies.config, ours.code.modules, ours.env.users_parts):
            found.env_left_out = ""
        else:
            found.env_difference = None
    return found


def _loaded_here(run: LoadedRun) -> LoadedRun:
    """Load a run of another interpreter with our own loader. Its env may not work here."""
    assert run.policies
    checkpoint, options = run.policies.checkpoint, replace(run.options, python=None)
    try:
        with warnings.catch_warnings(action="ignore"):
            code = UserCode(options.imports, options.import_args)
            ours = load_fast(checkpoint, options, code, plays_alone=False)
            with closing(ours.env.open()) as batch:
                batch.reset([0])
        return ours
    except Exception:  # The user's code may need their own Python in any way.
        code = UserCode(options.imports if custom_models(checkpoint) else (), options.import_args)
        return LoadedRun(options, load_policies(checkpoint, options, code.modules), None)
