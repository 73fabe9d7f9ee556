"""Run any analysis: claim its folder, play what the journal lacks, and feed its outputs."""

import shutil
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from visualizer.adapters.suites import frame_rate
from visualizer.analyses.analysis import Analysis
from visualizer.analyses.command import Command, command_named, keeps_results
from visualizer.analyses.outputs import Tables, TiledVideo
from visualizer.analyses.result import result_class
from visualizer.core import Transition
from visualizer.errors import UserError, listed
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.execution.executor import Executor
from visualizer.execution.journal import ROLLOUT, Journal
from visualizer.execution.plain_loop import ending_plain_loop
from visualizer.execution.play import SoFar
from visualizer.execution.scheduler import Scheduler, open_executor, progress_bar
from visualizer.loading.plan import NotIndependent, Plan
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import AnalysisOptions, GridOptions, VideoOptions
from visualizer.portable.envs.layers import layers
from visualizer.portable.inexact import missing_so_far
from visualizer.storage.manifest import Writes
from visualizer.storage.output import Output, OutputSet
from visualizer.storage.run_file import RunInfo, write_run_file
from visualizer.storage.save_dir import JOURNAL, Claim, SaveDir, open_save_dir
from visualizer.storage.written import WRITTEN, WrittenFiles
from visualizer.system.files import TemporaryFolder


def perform(command: Command, subject: Any, options: Any) -> Any:
    """Carry a command out on what it takes, and return its result."""
    if not keeps_results(command.name):
        return command.part("analysis").perform(subject, options)
    kind: Any = command.subclasses("analysis", Analysis)[0]  # type: ignore[type-abstract]
    return result_class(command.name)(*run_analysis(kind(subject, options)))


def run_analysis(
    analysis: Analysis[Any], extra: Sequence[Output] = ()
) -> tuple[Path, TemporaryFolder | None]:
    """Play an analysis and write its outputs.

    Args:
        analysis: What to run.
        extra: Further outputs. An output whose class derives from a usual output replaces it.

    Returns:
        The result's folder, and a handle to keep if the folder is temporary.
    """
    options, temporary = analysis.options, None
    if (place := options.save_dir) is None:
        if options.resume:
            raise UserError("resume=True needs the save_dir of the run to complete.")
        place = (temporary := TemporaryFolder()).path
    info = analysis.info() | {"inexact": missing_so_far()}
    if isinstance(options, VideoOptions):
        options = options.at_frame_rate(_frame_rate(analysis.run))
        info["fps"] = options.fps
    analysis.size()  # Planning the work may refuse it, which must happen before a folder is made.
    usual = analysis.outputs(outputs_for(command_named(analysis.command), options))
    kept = [each for each in usual if not any(isinstance(other, type(each)) for other in extra)]
    outputs = OutputSet([*kept, *extra, written := WrittenFiles(options)])
    claim = Claim(
        info,
        outputs.writes,
        files_implied_by,
        options.overwrite,
        options.resume,
        is_resumable=outputs.is_resumable and options.save_dir is not None,
    )
    with (
        outputs.concluding(),
        open_executor(options, analysis.run.code) as executor,
        open_save_dir(place, claim) as save_dir,
    ):
        if not save_dir.is_complete:
            _evaluate(analysis, executor, outputs, written, save_dir)
    outputs.check()
    return save_dir.path.absolute(), temporary


def outputs_for(command: Command, options: AnalysisOptions) -> list[Output]:
    """Return those outputs of an analysis that the options ask for."""
    kinds = command.subclasses("files", Output)
    if command.tables and not any(issubclass(each, Tables) for each in kinds):
        kinds.append(Tables)
    outputs = [
        kind(options, command) if issubclass(kind, Tables) else kind(options)
        for kind in kinds
        if kind.is_wanted(options)
    ]
    if isinstance(options, GridOptions) and options.save_video:
        outputs.append(TiledVideo(options, command.name))
    return outputs


def files_implied_by(folder: Path, run: RunInfo) -> Writes:
    """Tell from its settings which files a run wrote, for a run.json that does not list them."""
    if not keeps_results(run["command"]):
        return lambda name: (run["command"], name) == ("metrics", "social_metrics.csv")
    command = command_named(run["command"])
    options: Any = command.options.from_settings(run["settings"])
    played = len(run.get("seeds", ())) if run["complete"] else 0
    options = replace(options, save_dir=folder, episodes=played or options.episodes)
    return OutputSet([*outputs_for(command, options), WrittenFiles(options)]).writes


def _evaluate(
    analysis: Analysis[Any],
    executor: Executor,
    outputs: OutputSet,
    written: WrittenFiles,
    save_dir: SaveDir,
) -> None:
    journal, repeats = _journal(save_dir, outputs), 0
    if earlier := save_dir.info.pop("plan", None):
        analysis.planner.go_on_with(earlier)
    with (
        outputs.writing(save_dir, len(journal.values(ROLLOUT))),
        closing(journal),
        closing(executor),
        ending_plain_loop(written.add),
        progress_bar(*analysis.size(), shown=analysis.options.progress) as advance,
    ):
        for evaluation, reduce in analysis.evaluations():
            takers = outputs.among(tables=evaluation.for_tables, pictures=evaluation.for_pictures)
            scheduler = Scheduler(
                executor,
                journal,
                analysis.plan(evaluation),
                analysis.options,
                save_dir.scratch,
                advance,
                takers.capture,
                takers.add_episodes,
                written.add,
                _step_callback(takers),
            )
            estimates = reduce(measured := _measure(analysis, evaluation, scheduler, save_dir))
            repeats += measured.repeats
            save_dir.info |= {"repeated_episodes": repeats, **estimates.info}
            outputs.add_estimates(estimates)
            save_dir.info["inexact"] = missing_so_far()
        save_dir.info |= (estimates := analysis.conclude()).info
        outputs.add_estimates(estimates)


def _measure(
    analysis: Analysis[Any], evaluation: Evaluation, scheduler: Scheduler, save_dir: SaveDir
) -> Measured:
    """Play an evaluation. From the first batch that is in doubt, a plain loop plays the rest."""
    if "plan" not in save_dir.info or analysis.planner.found:
        _note_plan(scheduler.plan, save_dir)
    shown: list[float] = [0]

    def advance(amount: float) -> None:
        shown[0] += amount
        scheduler.advance(amount)

    try:
        return replace(scheduler, advance=advance).evaluate(evaluation)
    except NotIndependent as found:
        analysis.planner.note(found)
    scheduler.advance(-shown[0])
    _note_plan(plan := analysis.plan(evaluation), save_dir)
    return replace(scheduler, plan=plan).evaluate(evaluation)


def _note_plan(plan: Plan, save_dir: SaveDir) -> None:
    """Write the plan to run.json at once, since a resumed run must keep to a plain loop."""
    if save_dir.info.get("plan") != asdict(plan):
        save_dir.info["plan"] = asdict(plan)
        if plan.is_plain_loop and save_dir.info["settings"].get("batch_size"):
            save_dir.info["settings"]["batch_size"] = 1
        write_run_file(save_dir.path, save_dir.info)


def _journal(save_dir: SaveDir, outputs: OutputSet) -> Journal:
    """Open the journal. It is cleared if the code or the files of its episodes have changed."""
    journal = Journal(save_dir.scratch / JOURNAL)
    finished = len(journal.values(ROLLOUT))
    if finished and (lost := outputs.recover(save_dir, finished)):
        warnings.warn(
            f"{listed(lost, 5)} was removed or changed since the run stopped, so all episodes are "
            "played again. A changed table is kept, under another name.",
            stacklevel=2,
        )
        journal.clear()
    if save_dir.changed_sources and journal.count():
        warnings.warn(
            f"{listed(save_dir.changed_sources)} changed since the run stopped, so all episodes "
            "are played again.",
            stacklevel=2,
        )
        journal.clear()
        shutil.rmtree(save_dir.path / WRITTEN, ignore_errors=True)
        for stale in [*save_dir.scratch.glob("*.rows"), *save_dir.scratch.glob("*.npz")]:
            stale.unlink()
    return journal


def _step_callback(outputs: OutputSet) -> Callable[..., None] | None:
    def show(transition: Transition, so_far: SoFar) -> None:
        outputs.show_step(transition, so_far(0))

    return show if outputs.is_live else None


def _frame_rate(run: LoadedRun) -> float | None:
    example = run.env.open().example
    return None if example is None else frame_rate(layers(example))
