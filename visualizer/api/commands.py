"""Run any analysis of the registry on what the user names. The command line goes through this."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any, Unpack, cast

from visualizer.analyses.command import Command
from visualizer.analyses.crossplay import COMMAND as CROSSPLAY
from visualizer.analyses.crossplay.result import CrossplayResult
from visualizer.analyses.evaluate import COMMAND as EVALUATE
from visualizer.analyses.evaluate.result import EvaluateResult
from visualizer.analyses.running import perform
from visualizer.analyses.schelling import COMMAND as SCHELLING
from visualizer.analyses.schelling.result import SchellingResult
from visualizer.analyses.sweep import COMMAND as SWEEP
from visualizer.analyses.sweep.result import SweepResult
from visualizer.api import keyword_types as types
from visualizer.api.keywords import takes
from visualizer.api.run import (
    Run,
    checked,
    in_its_directory,
    load_options,
    path_of,
    rules_of,
    unwrapped,
)
from visualizer.errors import UserError
from visualizer.loading.entrants import is_scripted
from visualizer.loading.field import load_field
from visualizer.loading.run import LoadedRun
from visualizer.loading.trials import load_trials
from visualizer.options.loading import LoadOptions, Purpose, can_rank_checkpoints
from visualizer.options.references import set_secrets_aside
from visualizer.portable.state.fresh import remember
from visualizer.user_code.guarded_call import guarded


def run_command(
    command: Command,
    operands: Sequence[Any],
    keywords: Mapping[str, Any],
    perform: Callable[[Command, Any, Any], Any] = perform,
) -> Any:
    """Load the operands as the command takes them, play the analysis, and return its result.

    A command that takes one run gets that `Run` as its operand, and no keywords of loading.
    """
    options = command.options(**command.options.among(keywords))
    if (reference := getattr(options, "not_worse_than", None)) and reference not in operands[1:]:
        operands = [*operands, reference]
    loading = LoadOptions.among(keywords)
    loading["metric"] = next(iter(getattr(options, "metric", ())), None)
    if not can_rank_checkpoints(loading["metric"]):
        del loading["metric"]
    if command.name != "verify":
        loading["purpose"] = Purpose.of(options)
        for each in operands:
            checked(each, loading["purpose"])
    given = [each if is_scripted(each) else _as_run_or_path(each) for each in operands]
    rules = rules_of([*operands, *given], load_options(loading)[0])

    def load_and_play() -> Any:
        subject: Any
        remember(*(part for e in given if isinstance(e, LoadedRun) for part in e.users_parts))
        if command.takes == "entrants":
            subject = load_field(given, *load_options(loading))
        elif command.takes == "trials":
            subject = load_trials(
                given, *load_options(loading), getattr(options, "checkpoints", ())
            )
        else:
            (subject,) = given
        # The env is that of the first run, which may have changed the directory when it was loaded.
        first = next((each for each in operands if not is_scripted(each)), None)
        with in_its_directory(first) if isinstance(first, Run) else nullcontext():
            return perform(command, subject, options)

    with chdir(Path.cwd()):  # The user's code may change the directory as it is loaded.
        return guarded(rules, load_and_play)


def _as_run_or_path(given: Any) -> str | LoadedRun:
    if isinstance(given, Run | str | Path):
        return unwrapped(given) if isinstance(given, Run) else set_secrets_aside(os.fspath(given))
    path, temporary = path_of(given)  # Tune's Result or ResultGrid
    if path is None or temporary:
        raise UserError(f"Cannot compare a {type(given).__name__}. Pass it to load() first.")
    return path


@takes(LoadOptions, EVALUATE.options, without=EVALUATE.without)
def evaluate(
    entrants: Any,
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.EvaluateKeywords]",
) -> EvaluateResult:
    """Play each entrant on the same seeds, and test the differences between their scores.

    Args:
        entrants: A list, in which each is a `Run`, a function or class, an experiment, or a
            reference such as "bot.py:act", "result_dir@120" or "random". Trials that differ only
            in their seed are one entrant. They play in the first run's env.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(EvaluateResult, run_command(EVALUATE, as_list(entrants), given))


@takes(LoadOptions, CROSSPLAY.options, without=CROSSPLAY.without)
def crossplay(
    entrants: Sequence[Any],
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.CrossplayKeywords]",
) -> CrossplayResult:
    """Play every entrant against every other on the same seeds, and rate them.

    Args:
        entrants: Each is a `Run`, a function or class, or a reference such as "bot.py:act",
            "result_dir@120::main", "random" or "idle". "@all" stands for each checkpoint, "::*"
            for each policy, and an experiment for each trial. They play in the first run's env.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(CrossplayResult, run_command(CROSSPLAY, as_list(entrants), given))


@takes(LoadOptions, SCHELLING.options, without=SCHELLING.without)
def schelling(
    cooperators: Any,
    defectors: Any,
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.SchellingKeywords]",
) -> SchellingResult:
    """Measure what cooperating and defecting pay, by how many of the others cooperate.

    Args:
        cooperators: What plays the agents that cooperate: a `Run`, a function or class, or a
            reference such as "result_dir@120::main", "bot.py:act", "random" or "idle".
        defectors: What plays the others. Both play in the first run's env.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(SchellingResult, run_command(SCHELLING, [cooperators, defectors], given))


@takes(LoadOptions, SWEEP.options, without=SWEEP.without)
def sweep(
    results: Any,
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.TrialSweepKeywords]",
) -> SweepResult:
    """Measure the checkpoints of several trials, with intervals over their training seeds.

    Args:
        results: An experiment's path or ResultGrid, or a list of paths and `Run`s.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(SweepResult, run_command(SWEEP, as_list(results), given))


def as_list(given: Any) -> list[Any]:
    """Return the operands of a command, which may have been given without a list."""
    return list(given) if isinstance(given, list | tuple) else [given]
