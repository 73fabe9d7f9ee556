"""What an analysis is, and the one function that runs any of them."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from visualizer.adapters.env_layers import layers
from visualizer.adapters.scenery import frame_rate
from visualizer.core import Transition
from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import UserError, listed
from visualizer.execution.conditions import Condition, Evaluation
from visualizer.execution.executor import Executor
from visualizer.execution.journal import ROLLOUT, Journal
from visualizer.execution.play import FinishedEpisode
from visualizer.execution.progress import progress_bar
from visualizer.execution.scheduler import Scheduler, open_executor
from visualizer.loading.load import LoadedRun
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import AnalysisOptions
from visualizer.options.video import VideoOptions
from visualizer.policies.stand_ins import StandIn
from visualizer.storage.output import Output, OutputSet, Report, outputs_for
from visualizer.storage.save_dir import JOURNAL, Claim, Place, SaveDir, open_save_dir

Options = TypeVar("Options", bound=AnalysisOptions)
Reduction = Callable[[list[list[Any]]], Report]  # of the values by condition and episode


class Analysis(ABC, Generic[Options]):
    """Says what to play, and how the measured values become rows of tables."""

    command: ClassVar[str]

    def __init__(self, run: LoadedRun, options: Options) -> None:
        self.run, self.options = run, options
        self.stand_in = StandIn(options.missing_agents_behaviour)

    @abstractmethod
    def info(self) -> dict[str, Any]:
        """Return what run.json says before any play. Its "settings" decide the results."""

    @abstractmethod
    def size(self) -> tuple[int, str]:
        """Return the amount of work and its unit, for the progress bar."""

    @abstractmethod
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        """Yield what to play, each with the pure function that reduces its values."""

    def condition(
        self, label: str, episodes: range, absent: Sequence[str] = (), run: LoadedRun | None = None
    ) -> Condition:
        """Return a run's lineup in its env, without the agents that match `absent`."""
        run = run or self.run
        lineup = run.lineup.without(absent, self.stand_in)
        return Condition(label, run.env, lineup, self.options.horizon or run.horizon, episodes)


def run_analysis(analysis: Analysis[Any], place: Place, extra: Sequence[Output] = ()) -> Path:
    """Play an analysis and write its outputs. Return their folder.

    Args:
        analysis: What to run.
        place: Where to write.
        extra: More outputs. One that subclasses a usual output takes its place.
    """
    options, info = analysis.options, analysis.info()
    if isinstance(options, VideoOptions):
        options = options.at_frame_rate(_frame_rate(analysis.run))
        info["fps"] = options.fps
    analysis.size()  # Planning the work may refuse it.
    usual = outputs_for(analysis.command, options)
    kept = [each for each in usual if not any(isinstance(other, type(each)) for other in extra)]
    outputs = OutputSet([*kept, *extra])
    claim = Claim(
        info,
        outputs.writes,
        options.overwrite,
        options.resume,
        is_resumable=outputs.is_resumable and options.save_dir is not None,
        # A run from before an option existed had its default.
        defaults=LoadOptions().settings() | type(options)().settings(),
    )
    with (
        open_executor(options, analysis.run.options) as executor,
        open_save_dir(place, claim) as save_dir,
    ):
        if not save_dir.is_complete:
            _evaluate(analysis, executor, outputs, save_dir)
    outputs.check()
    return save_dir.path


def _evaluate(
    analysis: Analysis[Any], executor: Executor, outputs: OutputSet, save_dir: SaveDir
) -> None:
    journal = _journal(save_dir, outputs)
    with (
        outputs.writing(save_dir, len(journal.values(ROLLOUT))),
        closing(executor),
        progress_bar(*analysis.size(), shown=analysis.options.progress) as advance,
    ):
        for evaluation, reduce in analysis.evaluations():
            takers = outputs.among(tables=evaluation.for_tables, pictures=evaluation.for_pictures)
            scheduler = Scheduler(
                executor,
                journal,
                analysis.options,
                save_dir.scratch,
                advance,
                takers.capture,
                takers.add_episodes,
                _step_callback(takers),
            )
            report = reduce(scheduler.evaluate(evaluation))
            save_dir.info |= report.info
            outputs.add_report(report)


def _journal(save_dir: SaveDir, outputs: OutputSet) -> Journal:
    """The episodes that are finished, and whose files are still as they were written."""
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


def _step_callback(outputs: OutputSet) -> Callable[..., None] | None:
    def show(transition: Transition, episode: Callable[[int], FinishedEpisode]) -> None:
        outputs.show_step(transition.frame(0), episode(0).data())

    return show if outputs.is_live else None


def _frame_rate(run: LoadedRun) -> float | None:
    example = run.env.open().example
    return None if example is None else frame_rate(layers(example))


def check_finite_returns(totals: EpisodeTotals) -> None:
    """Refuse a return that is NaN or infinite. Later it would pass for an undefined metric."""
    for agent in totals.agents:
        if not math.isfinite(agent.reward):
            raise UserError(
                f"The return of agent {agent.agent!r} is {agent.reward} with seed {totals.seed}, "
                "so no mean can be taken. Make the env give finite rewards."
            )
