"""Run any analysis: claim its folder, play what the journal lacks, and feed its outputs."""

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
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.executor import Executor
from visualizer.execution.journal import ROLLOUT, Journal
from visualizer.execution.play import SoFar
from visualizer.execution.scheduler import Scheduler, open_executor, progress_bar
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import AnalysisOptions, GridOptions, VideoOptions
from visualizer.portable.envs.layers import layers
from visualizer.storage.manifest import Writes
from visualizer.storage.output import Output, OutputSet
from visualizer.storage.run_file import RunInfo, write_run_file
from visualizer.storage.save_dir import JOURNAL, Claim, SaveDir, open_save_dir
from visualizer.storage.written import WrittenFiles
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
    info = analysis.info()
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
    _note_changed_sources(save_dir, journal)
    with (
        outputs.writing(save_dir, len(journal.values(ROLLOUT))),
        closing(executor),
        progress_bar(*analysis.size(), shown=analysis.options.progress) as advance,
    ):
        for evaluation, reduce in analysis.evaluations():
            takers = outputs.among(tables=evaluation.for_tables, pictures=evaluation.for_pictures)
            plan = analysis.plan(evaluation)
            save_dir.info.setdefault("plan", asdict(plan))
            scheduler = Scheduler(
                executor,
                journal,
                plan,
                analysis.options,
                save_dir.scratch,
                advance,
                takers.capture,
                takers.add_episodes,
                written.add,
                _step_callback(takers),
            )
            estimates = reduce(measured := scheduler.evaluate(evaluation))
            repeats += measured.repeats
            save_dir.info |= {"repeated_episodes": repeats, **estimates.info}
            outputs.add_estimates(estimates)


def _journal(save_dir: SaveDir, outputs: OutputSet) -> Journal:
    """Open the journal. It is cleared if the files of its episodes were changed or removed."""
    journal = Journal(save_dir.scratch / JOURNAL)
    finished = len(journal.values(ROLLOUT))
    if finished and (lost := outputs.recover(save_dir, finished)):
        warnings.warn(
            f"{listed(lost, 5)} was removed or changed since the run stopped, so all episodes are "
            "played again. A changed table is kept, under another name.",
            stacklevel=2,
        )
        journal.clear()
    return journal


def _note_changed_sources(save_dir: SaveDir, journal: Journal) -> None:
    """Warn if the episodes of a resumed run were played by other code, and note it in run.json."""
    if not (save_dir.changed_sources and (count := journal.count())):
        return
    played = f"{count} of its episodes"
    if count == len(journal.values(ROLLOUT)):
        played = f"episodes 0 to {count - 1}" if count > 1 else "episode 0"
    warnings.warn(
        f"{listed(save_dir.changed_sources)} changed since the run stopped, and the old code "
        f"played {played}. If the change affects play, the results mix two versions. To play all "
        f"with the new code, pass {Flag('overwrite', True)} instead of {Flag('resume', True)}.",
        stacklevel=2,
    )
    change = {"files": save_dir.changed_sources, "after_episodes": count}
    save_dir.info["source_changes"] = [*save_dir.info.get("source_changes", ()), change]
    write_run_file(save_dir.path, save_dir.info)


def _step_callback(outputs: OutputSet) -> Callable[..., None] | None:
    def show(transition: Transition, so_far: SoFar) -> None:
        outputs.show_step(transition, so_far(0))

    return show if outputs.is_live else None


def _frame_rate(run: LoadedRun) -> float | None:
    example = run.env.open().example
    return None if example is None else frame_rate(layers(example))
