"""Compare a customised run with RLlib's own sampler, and let that play if ours would be wrong."""

import sys
import warnings
from contextlib import suppress
from dataclasses import replace

from visualizer.adapters.factory import EnvFactory
from visualizer.errors import DamagedFile, Flag, LoadError, NotRegistered, NotSupported, UserError
from visualizer.loading import verdicts
from visualizer.loading.fast_path import check_algorithm, load_fast
from visualizer.loading.hosting import creator_for_rllib, load_foreign_guest, load_hosted
from visualizer.loading.probes import try_to_play
from visualizer.loading.run import LoadedRun
from visualizer.loading.verdicts import Verdict
from visualizer.options.loading import LoadOptions, Purpose
from visualizer.options.playing import PlayOptions
from visualizer.portable.inexact import Inexact, refuse_inexact
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.comparison import Sample
from visualizer.rllib.config import config_for_play
from visualizer.rllib.envs.find import find_env
from visualizer.rllib.overrides import is_customised
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies, may_restore, with_own_rules
from visualizer.rllib.uncalled import uncalled_in_play
from visualizer.user_code.imports import UserCode

SEEDS = range(3)
_ENOUGH_STEPS = 1000  # No further episode is begun after so many.
_LONGEST = 10_000  # An episode with no limit is compared for so many steps.
PENDING = "pending"
# What is checked of a run whose use is not known, such as an actor or a guest in Python.
ANY_USE = Purpose(horizon=1000)


def load_checked(
    checkpoint: Checkpoint | None, options: LoadOptions, code: UserCode, *, plays_alone: bool
) -> LoadedRun:
    """Load a run with our own loader, unless RLlib's sampler has to play it."""
    if checkpoint is None:
        return load_fast(None, options, code, plays_alone=plays_alone)
    why_not = _why_not_checked(checkpoint, options, code)
    try:
        check_algorithm(checkpoint, options)
        run = load_fast(checkpoint, options, code, plays_alone=plays_alone)
    except Exception as error:
        if why_not or not _may_be_our_fault(error, checkpoint, options):
            raise
        with suppress(Exception):  # If RLlib fails too, our own error is the more helpful one.
            return _through_rllib(checkpoint, options, code, None, Verdict("refused", _gist(error)))
        raise
    assert run.policies
    if why_not != "not needed" and (part := _uncalled_part(run)):
        if not why_not:
            with suppress(UserError):
                verdict = Verdict("refused", f"its {part} may change the env or the actions")
                return _through_rllib(checkpoint, options, code, run.env, verdict)
        python = f"Pass {Flag('python')} with the interpreter that trained the run."
        refuse_inexact(
            f"The run's {part} may change the env or the actions, and only RLlib's sampler "
            "calls it.",
            f"Drop {Flag('self_check', False)}."
            if why_not == "off" and may_restore(checkpoint)
            else python,
        )
        why_not = why_not or "not possible"
    verdict = Verdict(why_not) if why_not else verdict_for(run)
    if verdict.outcome == "differed":
        return _through_rllib(checkpoint, options, code, run.env, verdict)
    run.policies.self_check = verdict.outcome
    return run


def _uncalled_part(run: LoadedRun) -> str:
    purpose = run.options.purpose
    if not (run.policies and run.env_if_loaded) or (purpose and purpose.needs_our_loop):
        return ""
    return uncalled_in_play(run.policies.config, run.code.modules, run.env.users_parts)


def load_guest(checkpoint: Checkpoint, options: LoadOptions, code: UserCode) -> PolicySet:
    """Load the policies of a run that takes seats in the env of another. They are checked too."""
    if options.python:
        return load_foreign_guest(checkpoint, options, code)
    options, why_not = (
        with_own_rules(options, checkpoint),
        _why_not_checked(checkpoint, options, code),
    )
    options = replace(options, purpose=options.purpose or ANY_USE)
    if not why_not:
        with suppress(UserError):  # Its own env may not be at hand.
            policies = load_checked(checkpoint, options, code, plays_alone=False).policies
            assert policies
            return policies.as_guest()
    policies = load_policies(checkpoint, options, code.modules)
    policies.self_check = why_not or "not possible"
    return policies


def _why_not_checked(checkpoint: Checkpoint, options: LoadOptions, code: UserCode) -> str:
    try:
        if not is_customised(checkpoint, code.modules):
            return "not needed"
    except UserError:  # Loading will report the damaged file.
        return "not possible"
    if not options.self_check:
        return "off"
    return "" if may_restore(checkpoint) and options.env is not False else "not possible"


def _may_be_our_fault(error: Exception, checkpoint: Checkpoint, options: LoadOptions) -> bool:
    """Tell whether RLlib may play rightly what we refuse. It passes over some faults in silence."""
    faults = error.faults if isinstance(error, LoadError) else [error]
    if any(isinstance(each, DamagedFile | NotRegistered | Inexact) for each in faults):
        return False
    is_changed = options.env or options.env_config or options.config or options.policy_map
    is_ours = all(isinstance(each, NotSupported) for each in faults)
    return (is_ours or not is_changed) and not checkpoint.missing_policies()


def _gist(error: Exception) -> str:
    fault = error.faults[0] if isinstance(error, LoadError) else error
    text = str(fault) if isinstance(fault, UserError) else repr(fault)
    return (
        f"our own loader cannot play it ({' '.join(text.split()).partition('. ')[0].rstrip('.')})"
    )


def verdict_for(run: LoadedRun) -> Verdict:
    """Return how the run compares with RLlib, in the episodes that it is loaded for."""
    assert run.policies
    if (purpose := run.options.purpose) is None:
        return Verdict(PENDING)
    mode = PlayOptions(deterministic=purpose.deterministic, sample=purpose.sample)
    steps = purpose.horizon or run.horizon or _LONGEST
    key = verdicts.key_of(run.policies, run.env, steps, sorted(run.policies.greedy_policies(mode)))
    if verdict := verdicts.recall(key):
        return verdict
    from visualizer.loading.comparison import compare_with_installed  # imports RLlib
    from visualizer.rllib.hosted.in_process import RLlibFailed

    number = run.policies.checkpoint.location.number
    which = "" if number is None else f", at checkpoint {number},"
    text = f"Comparing this customised run{which} with RLlib's own sampler..."
    print(text, file=sys.stderr, flush=True)
    # An error may come of this machine or of this moment, so it is not kept as a verdict.
    try:
        with warnings.catch_warnings(action="ignore"):  # Play will give the same warnings.
            found = compare_with_installed(run, Sample(SEEDS, steps, mode, _ENOUGH_STEPS))
    except RLlibFailed:
        return Verdict("not possible")
    except Exception as error:
        return Verdict("differed", _gist(error))
    verdict = Verdict("agreed")
    if first := found.env_difference:
        verdict = Verdict("differed", f"our own loop differs from it in {first.what}")
    elif other := found.first_disagreement:
        verdict = Verdict(
            "differed", f"our own loop differs from it in the action of {other.agent}"
        )
    verdicts.keep(key, verdict)
    return verdict


def _through_rllib(
    checkpoint: Checkpoint,
    options: LoadOptions,
    code: UserCode,
    env: EnvFactory | None,
    verdict: Verdict,
) -> LoadedRun:
    with warnings.catch_warnings(action="ignore"):  # The user's scripts have warned once already.
        config = config_for_play(checkpoint.config, options)
        # RLlib sets the env up itself, so the checkpoint's own steps for that are left out.
        found = env or find_env(config, options, code.modules, None)
        run = load_hosted(checkpoint, options, code, creator_for_rllib(found), found.name)
        assert run.policies
        if verdict.outcome == "refused":
            try_to_play(run.env, run.policies)
    run.policies.self_check = verdict.outcome
    warnings.warn(
        f"RLlib's own sampler plays this run, which is slower, since {verdict.reason}.",
        stacklevel=2,
    )
    return run
