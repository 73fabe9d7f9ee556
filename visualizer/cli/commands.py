"""The commands. Each imports the API when it runs, so that --help is quick."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import visualizer
from visualizer.analyses.command import Command, keeps_results
from visualizer.analyses.rollout import ReplayOptions, RolloutOptions
from visualizer.api.head_start import give_workers_a_head_start
from visualizer.cli.flags import GROUPS, operands_signature, with_flags
from visualizer.cli.terminal import show
from visualizer.compat.options import OlderOptions, without_zero_limits
from visualizer.errors import LoadError, NotRegistered, UserError
from visualizer.options.declaration import Options
from visualizer.options.loading import LoadOptions, Purpose, can_rank_checkpoints
from visualizer.options.playing import (
    AnalysisOptions,
    MeasuringOptions,
    NewFolderIn,
    ReportOptions,
    SaveOptions,
)
from visualizer.options.project import project_options
from visualizer.system.tuning import without_collecting

Hidden = Annotated[str | None, Parameter(show=False)]
Random = Annotated[
    bool, Parameter(group=GROUPS["Play"], help="Play at random in --env, with no RESULT.")
]


@with_flags(LoadOptions, RolloutOptions, OlderOptions)
def rollout(
    result: Hidden = None, number: Hidden = None, /, *, random: Random = False, **given: Any
) -> None:
    """Play episodes."""
    playing, given = (
        without_zero_limits(given),
        _with_logged_metric(number, given, insists=not given.get("pick")),
    )
    older, keywords = OlderOptions(**OlderOptions.among(given)), _keywords(RolloutOptions, playing)
    given = given | {"purpose": Purpose.of(RolloutOptions(**keywords))}
    if older == OlderOptions():
        _show(_load(result, number, random, given).rollout(**keywords))
    else:
        from visualizer.compat.rollout import older_rollout

        older.check(RolloutOptions(**keywords))
        _show(older_rollout(_load(result, number, random, given), older, keywords))


def analysis_command(command: Command) -> Callable[..., int | None]:
    """Return the function behind the command of an analysis, with its arguments and flags."""

    def on_one_run(
        result: str | None = None, number: Hidden = None, /, *, random: Random = False, **given: Any
    ) -> int:
        keywords = _keywords(command.options, given)
        if (
            command.takes_recordings
            and result
            and _is_save_dir(folder := Path(result).expanduser())
        ):
            own = project_options()
            typed = [k for k, v in given.items() if k not in own or own[k] != v]
            return _show(command.part("recorded").perform_on_recordings(folder, keywords, typed))
        if issubclass(command.options, MeasuringOptions):
            given = _with_logged_metric(number, given)
        load, purpose = (
            partial(_load, result, number, random),
            Purpose.of(command.options(**keywords)),
        )
        given["purpose"] = purpose._replace(
            needs_our_loop=command.loading.get("self_check") is False
        )
        return _run(command, [_load_for(command, load, {**given, **command.loading})], keywords)

    def on_checkpoint(result: str, number: Hidden = None, /, **given: Any) -> int:
        return on_one_run(result, number, **given)

    def on_operands(*operands: str, **given: Any) -> int:
        return _run(command, operands, given | _keywords(command.options, given))

    function: Any = on_one_run if keeps_results(command.name) else on_checkpoint
    if command.takes != "run":
        function = on_operands
        function.__signature__ = operands_signature(command.operands)
    function.__name__, function.__doc__ = command.name, command.help
    return with_flags(LoadOptions, command.options, without=command.without)(function)


@with_flags(LoadOptions, only=["checkpoint", "trial", "metric"])
def inspect(result: str, /, **given: Any) -> None:
    """Show a run's trials, checkpoints, versions, env and policies, and what a replay will need."""
    from visualizer.api.inspection import inspect_run

    show(inspect_run(result, **given))


@with_flags(ReplayOptions)
def replay(path: Path, other: Path | None = None, /, **given: Any) -> None:
    """Turn recorded episodes into a player or videos.

    A video option that you leave out has the value that the rollout had.

    Args:
        path: One recording, or a save directory with recordings. The new files are written there.
        other: A second recording or directory, to show beside the first.
        **given: The flags.
    """
    from visualizer.api import from_files

    show([], from_files.replay(path, other, **given))


@with_flags(ReportOptions)
def report(folder: Path, /, *more: Path, **given: Any) -> None:
    """Turn stored results into one offline page, and their tables into LaTeX.

    Args:
        folder: The folder that a command wrote. If it is the only one, the report goes there.
        *more: More such folders.
        **given: The flags.
    """
    show([], visualizer.report(folder, *more, **given))


@with_flags(SaveOptions)
def metrics(table: Path, /, **given: Any) -> None:
    """Compute social metrics from a table of rewards by step: rewards.csv, or the older form."""
    from visualizer.api.from_files import metrics_from_table

    show(*metrics_from_table(table, **given))


def _is_save_dir(folder: Path) -> bool:
    """Tell whether a folder holds our results or recordings, and is not a run."""
    is_trial = any(folder.glob("checkpoint*")) or any(folder.glob("params.*"))
    return not is_trial and ((folder / "totals.csv").exists() or any(folder.glob("episode_*.npz")))


def _with_logged_metric(
    number: str | None, given: dict[str, Any], *, insists: bool = False
) -> dict[str, Any]:
    """Return the flags for loading. They keep --metric only if it chooses the best checkpoint.

    With `insists`, one that cannot do so is kept too, and then refused.
    """
    first = next(iter(given.get("metric") or ()), None)
    goes_by_best = "best" in (number, given.get("checkpoint"), given.get("trial"))
    return given | {
        "metric": first if goes_by_best and (insists or can_rank_checkpoints(first)) else None
    }


def _keywords(group: type[Options], given: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of an analysis. They are checked now, because loading is slow."""
    keywords = group.among({"save_dir": NewFolderIn(), "progress": True, **given})
    if isinstance(options := group(**keywords), AnalysisOptions):
        options.check_for_command_line()
    return keywords


def _load(
    result: str | None, number: str | None, random: bool, given: dict[str, Any]
) -> "visualizer.Run":
    if random and result is not None:
        raise UserError(f"--random plays without a checkpoint. Drop it, or drop {result}.")
    if not random and result is None:
        raise UserError(
            "Give a RESULT: a trial folder, a checkpoint, or `demo`. Or play with --random "
            "--env NAME."
        )
    keywords = LoadOptions.among(given)
    if number and keywords.setdefault("checkpoint", number) != number:
        raise UserError(
            f"The checkpoint is given twice, as {number} and as --checkpoint "
            f"{keywords['checkpoint']}. Drop one."
        )
    if result is not None:
        give_workers_a_head_start(given)
    with without_collecting():
        from visualizer.api.run import load_for

        return load_for(keywords.pop("purpose"), result, keywords)


def _load_for(
    command: Command, load: Callable[[dict[str, Any]], "visualizer.Run"], given: dict[str, Any]
) -> "visualizer.Run":
    """Load a run. A command that needs no env does without one that is not registered."""
    try:
        return load(given)
    except LoadError as error:
        lacks_env = any(isinstance(f, NotRegistered) and f.kind == "env" for f in error.faults)
        if command.needs_env or given.get("env") or given.get("imports") or not lacks_env:
            raise
        return load(given | {"env": False})


def _run(command: Command, operands: Sequence[Any], keywords: dict[str, Any]) -> int:
    from visualizer.api.commands import run_command

    if command.name == "check":  # It also writes a page, and with --watch gives many results.
        from visualizer.api.checking import checks

        return max(map(_show, checks(operands, keywords)))
    return _show(run_command(command, operands, keywords))


def _show(result: Any) -> int:
    """Print a result, and return the exit status."""
    show(result.summaries(), getattr(result, "folder", None))
    return 0 if getattr(result, "passed", True) else 1
