"""Run any analysis of the registry on what the user names. The command line goes through this."""

import os
from collections.abc import Mapping, Sequence
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

from visualizer.analyses.analysis import Analysis
from visualizer.analyses.command import Command
from visualizer.analyses.result import Result, result_class
from visualizer.analyses.running import run_analysis
from visualizer.api.run import Run, in_its_directory, load_options, path_of, rules_of, unwrapped
from visualizer.errors import UserError
from visualizer.loading.entrants import is_scripted
from visualizer.loading.field import load_field
from visualizer.loading.run import LoadedRun
from visualizer.loading.trials import load_trials
from visualizer.options.loading import LoadOptions, can_rank_checkpoints
from visualizer.options.references import set_secrets_aside
from visualizer.system.interrupts import public
from visualizer.user_code.guarded_call import guarded


@public
def run_command(command: Command, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Result:
    """Load the operands as the command takes them, play the analysis, and return its result.

    A command that takes one run gets that `Run` as its operand, and no keywords of loading.
    """
    options = command.options(**command.options.among(keywords))
    loading = LoadOptions.among(keywords)
    loading["metric"] = next(iter(getattr(options, "metrics", ())), None)
    if not can_rank_checkpoints(loading["metric"]):
        del loading["metric"]
    given = [each if is_scripted(each) else _as_run_or_path(each) for each in operands]
    rules = rules_of([*operands, *given], load_options(loading)[0])

    def load_and_play() -> Result:
        subject: Any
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
            analysis: Any = command.subclasses("analysis", Analysis)[0]  # type: ignore[type-abstract]
            return result_class(command.name)(*run_analysis(analysis(subject, options)))

    with chdir(Path.cwd()):  # The user's code may change the directory as it is loaded.
        return guarded(rules, load_and_play)


def _as_run_or_path(given: Any) -> str | LoadedRun:
    if isinstance(given, Run | str | Path):
        return unwrapped(given) if isinstance(given, Run) else set_secrets_aside(os.fspath(given))
    path, temporary = path_of(given)  # Tune's Result or ResultGrid
    if path is None or temporary:
        raise UserError(f"Cannot compare a {type(given).__name__}. Pass it to load() first.")
    return path
