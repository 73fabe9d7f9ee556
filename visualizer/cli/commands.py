"""The commands. Each imports the API when it runs, so that --help is quick."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import visualizer
from visualizer.analyses.command import Command
from visualizer.analyses.export.options import ExportOptions, require_onnx
from visualizer.analyses.rollout.options import ReplayOptions, RolloutOptions
from visualizer.analyses.verify.options import VerifyOptions
from visualizer.cli.flags import GROUPS, operands_signature, with_flags
from visualizer.cli.terminal import show
from visualizer.compat.options import OlderOptions, without_zero_limits
from visualizer.errors import LoadError, NotRegistered, UserError
from visualizer.options.loading import LoadOptions, can_rank_checkpoints
from visualizer.options.playing import AnalysisOptions, NewFolderIn, ReportOptions, SaveOptions
from visualizer.system.interrupts import finishing_imports
from visualizer.system.tuning import without_collecting

if TYPE_CHECKING:
    from visualizer.analyses.result import Result

_MANY_EPISODES = 256
# These play in threads. They are named again here, because importing the games is slow.
_GAMES = ("harvest", "cleanup")

Hidden = Annotated[str | None, Parameter(show=False)]
Random = Annotated[
    bool, Parameter(group=GROUPS["Play"], help="Play at random in --env, with no RESULT.")
]


@with_flags(LoadOptions, RolloutOptions, OlderOptions)
def rollout(
    result: Hidden = None, number: Hidden = None, /, *, random: Random = False, **given: Any
) -> None:
    """Play episodes."""
    playing = without_zero_limits(given)
    if _goes_by_best(number, given) and not given.get("pick"):
        playing = playing | {"metric": None}
    else:
        given = _with_logged_metric(number, given)
    older, keywords = OlderOptions(**OlderOptions.among(given)), _keywords(RolloutOptions, playing)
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
    ) -> None:
        keywords = _keywords(command.options, given)
        _run(command, [_load(result, number, random, _with_logged_metric(number, given))], keywords)

    def on_operands(*operands: str, **given: Any) -> None:
        _run(command, operands, given | _keywords(command.options, given))

    function: Any = on_one_run if command.takes == "run" else on_operands
    if command.takes != "run":
        function.__signature__ = operands_signature(command.operands)
    function.__name__, function.__doc__ = command.name, command.help
    return with_flags(LoadOptions, command.options, without=command.without)(function)


@with_flags(VerifyOptions, LoadOptions)
def verify(result: str, number: Hidden = None, /, **given: Any) -> int:
    """Compare our env and our policies with those of the installed RLlib.

    The exit status is 1 if they differ.
    """
    keywords = VerifyOptions.among(given)
    VerifyOptions(**keywords)
    verification = _load(result, number, False, given | {"self_check": False}).verify(**keywords)
    show(verification.summaries())
    return 0 if verification.passed else 1


@with_flags(ExportOptions, LoadOptions)
def export(result: str, number: Hidden = None, /, **given: Any) -> None:
    """Write each policy as an ONNX file that needs no Ray.

    Each file is checked against its policy. If one differs, the exit status is 1.
    """
    keywords = {"save_dir": NewFolderIn(), **ExportOptions.among(given)}
    ExportOptions(**keywords)
    require_onnx()
    try:
        run = _load(result, number, False, given)
    except LoadError as error:
        lacks_env = any(isinstance(f, NotRegistered) and f.kind == "env" for f in error.faults)
        if given.get("env") or given.get("imports") or not lacks_env:
            raise
        run = _load(result, number, False, given | {"env": False})
    exported = run.export(**keywords)
    show(exported.summaries(), exported.folder)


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


def _goes_by_best(number: str | None, given: dict[str, Any]) -> bool:
    return "best" in (number, given.get("checkpoint"), given.get("trial"))


def _with_logged_metric(number: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """Return the flags for loading. They keep --metric only if it chooses the best checkpoint."""
    is_for_best = _goes_by_best(number, given) and can_rank_checkpoints(given.get("metric"))
    return given if is_for_best else given | {"metric": None}


def _keywords(group: type[AnalysisOptions], given: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of an analysis. They are checked now, because loading is slow."""
    keywords = {"save_dir": NewFolderIn(), "progress": True, **group.among(given)}
    group(**keywords).check_for_command_line()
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
    if _is_likely_to_need_workers(given):
        from visualizer.system.fork_server import start_fork_server

        start_fork_server()
    with without_collecting():
        return visualizer.load(result, **keywords)


def _is_likely_to_need_workers(given: dict[str, Any]) -> bool:
    """Guess before loading whether many episodes will run the user's code on this machine."""
    is_elsewhere = any(given.get(name) for name in ("workers", "ray_address", "python"))
    has_own_code = bool(given.get("imports")) or given.get("env") not in (None, *_GAMES)
    is_long = (given.get("episodes") or 0) >= _MANY_EPISODES
    return is_long and has_own_code and given.get("cores") != 1 and not is_elsewhere


def _run(command: Command, operands: Sequence[Any], keywords: dict[str, Any]) -> None:
    with finishing_imports():
        from visualizer.api.commands import run_command
    _show(run_command(command, operands, keywords))


def _show(result: "Result") -> None:
    show(result.summaries(), result.folder)
