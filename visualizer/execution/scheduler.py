"""The scheduler plays those episodes of an evaluation that the journal does not have yet."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import groupby, islice, takewhile
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console

from visualizer.episodes.data import EpisodeData
from visualizer.execution.chunks import (
    CaptureFor,
    Chunk,
    Evaluation,
    Lane,
    Measured,
    empty_chunk,
    lanes_of,
    split,
)
from visualizer.execution.executor import Advance, Executor, Job
from visualizer.execution.journal import Journal
from visualizer.execution.local import LocalExecutor
from visualizer.execution.plain_loop import ending_plain_loop, playing
from visualizer.execution.play import FinishedEpisode, StepCallback
from visualizer.loading.plan import Plan
from visualizer.options.playing import PlayOptions, WorkerOptions
from visualizer.portable.guard.changes import Change
from visualizer.user_code.imports import UserCode

Batches = Generator[list[FinishedEpisode], None, None]


@contextmanager
def open_executor(options: WorkerOptions, code: UserCode) -> Iterator[Executor]:
    """Give the executor that the options ask for. Its workers import the modules of `code`."""
    if not (options.workers or options.ray_address):
        yield LocalExecutor(code)
        return
    from visualizer.execution.cluster import RayExecutor, connect  # imports Ray

    with connect(options.workers, options.ray_address) as at_once:
        yield RayExecutor(at_once, code.imports, code.arguments)


@dataclass(frozen=True)
class Scheduler:
    """Plays evaluations, hands their episodes on, and journals each once it is handled."""

    executor: Executor
    journal: Journal
    plan: Plan
    options: PlayOptions
    scratch: Path
    advance: Advance  # counts steps if there is a step limit, and otherwise episodes
    capture: CaptureFor
    on_episodes: Callable[[Sequence[EpisodeData]], None]
    on_written: Callable[[Sequence[Change]], None]  # takes what the user's code wrote
    on_step: StepCallback | None = None

    def evaluate(self, evaluation: Evaluation) -> Measured:
        """Play what is missing, and return what was measured of all episodes."""
        if evaluation.kept:
            self.on_episodes(list(map(evaluation.kept, sorted(evaluation.only or ()))))
            return Measured([])
        if evaluation.only is not None:
            return Measured([self._show_again(evaluation)])
        values = self.journal.values(evaluation.name)
        play = self._play_within_steps if evaluation.step_limit else self._play_all
        ending = nullcontext() if evaluation.goes_on else ending_plain_loop(self.on_written)
        with playing(evaluation, self.plan), ending:
            self._handle_all(evaluation, play(evaluation))
        positions, known = iter(range(len(values))), self.journal.fingerprints(evaluation.name)
        own = [list(islice(positions, len(each.episodes))) for each in evaluation.conditions]
        return Measured(
            ([values[k] for k in each] for each in own),
            [[known[k] for k in each] for each in own],
        )

    def _handle_all(self, evaluation: Evaluation, batches: Batches) -> None:
        known = self.journal.values(evaluation.name)
        try:
            with closing(batches):
                for batch in batches:
                    self._handle(evaluation, [each for each in batch if each.position not in known])
        except BaseException as error:
            self.on_written(vars(error).pop("written", ()))
            raise
        finally:
            for spool in self.scratch.rglob("*.spool"):
                spool.unlink()

    def _show_again(self, evaluation: Evaluation) -> list[Any]:
        measured = []
        episodes = play_again(
            evaluation, self.plan, self.executor, self.capture, self.options, self.scratch
        )
        with closing(episodes):
            for each in episodes:
                measured.append(evaluation.measure(each.totals))
                self.on_episodes([each.data()])
        return measured

    def _handle(self, evaluation: Evaluation, batch: Sequence[FinishedEpisode]) -> None:
        """Hand new episodes to the outputs, and then note them in the journal."""
        measured = {each.position: evaluation.measure(each.totals) for each in batch}
        evaluation.conditions[0].lineup.warn_if_too_short(
            e.totals.steps for e in batch if not e.totals.is_cut
        )
        self.on_episodes([each.data() for each in batch])
        for written in {id(each.written): each.written for each in batch}.values():
            self.on_written(written)
        for each in batch:
            if each.spool:
                each.spool.unlink()
        # A batch has gaps if its chunk failed, or if some of its episodes were journalled earlier.
        for stretch in _consecutive(batch):
            first = stretch[0].position
            if evaluation.in_order and first != len(self.journal.values(evaluation.name)):
                return  # A rollout resumes from its first missing episode.
            values = [measured[each.position] for each in stretch]
            self.journal.add(evaluation.name, first, values, [each.totals for each in stretch])

    def _play_all(self, evaluation: Evaluation) -> Batches:
        """Play all unfinished chunks.

        A partly finished one is played whole, to round sums as before.
        """
        finished = self.journal.values(evaluation.name)

        def unfinished() -> Iterator[Chunk]:
            for chunk in split(evaluation, self.plan, self.capture, self.options):
                if all(lane.position in finished for lane in chunk.lanes):
                    self.advance(len(chunk.lanes))
                else:
                    yield chunk

        count = math.ceil((evaluation.episode_count - len(finished)) / self.plan.batch_size)
        if empty_chunk(evaluation, self.plan, self.options).ends_loop:
            count = len(evaluation.conditions)
        # A batch is that of a plain loop only if all before it have passed the watch too.
        in_order = evaluation.in_order or self.plan.is_watched
        job = Job(unfinished(), self.scratch, self.advance, in_order, self.on_step, count)
        return self.executor.run(job)

    def _play_within_steps(self, evaluation: Evaluation) -> Batches:
        """Play episodes in order until the step limit is reached.

        The mean length of the episodes so far decides how many the next chunk holds.
        """
        condition, limit = evaluation.conditions[0], evaluation.step_limit or 0
        done, spent = len(self.journal.values(evaluation.name)), self.journal.steps(evaluation.name)
        upcoming = islice(lanes_of(evaluation.conditions, self.capture), done, None)
        lanes, size, must_cut = list[Lane](), self.plan.batch_size, False
        empty = empty_chunk(evaluation, self.plan, self.options)
        self.advance(spent)
        while spent < limit and done < evaluation.episode_count:
            fitting = 1 if must_cut or not spent else (limit - spent) * done // spent
            count = max(min(fitting, size), 1)
            lanes += islice(upcoming, max(count - len(lanes), 0))
            horizon = min(condition.horizon or condition.env.episode_length or limit, limit - spent)
            chunk = replace(empty, lanes=lanes[:count], horizon=horizon)
            for batch in self.executor.run(Job([chunk], self.scratch, on_step=self.on_step)):
                kept = []
                for each in batch:
                    if must_cut := spent + each.totals.steps > limit:
                        break
                    kept.append(each)
                    done, spent = done + 1, spent + max(each.totals.steps, 1)
                    self.advance(each.totals.steps)
                del lanes[: len(kept)]
                yield kept


def play_again(
    evaluation: Evaluation,
    plan: Plan,
    executor: Executor,
    capture: CaptureFor,
    options: PlayOptions,
    scratch: Path,
) -> Generator[FinishedEpisode, None, None]:
    """Play the episodes in `evaluation.only` a second time, now with their steps captured.

    Each is played in the same batch as before, because the batch decides how sums are rounded.
    """
    wanted, plan = evaluation.only or (), replace(plan, is_watched=False)
    plan = replace(plan, cores=1) if plan.is_plain_loop and plan.cores else plan
    chunks = split(evaluation, plan, lambda k: capture(k) if k in wanted else None, options)
    last = max(wanted, default=-1)
    chunks = takewhile(lambda chunk: chunk.lanes[0].episode <= last, chunks)
    needed = [each for each in chunks if any(lane.episode in wanted for lane in each.lanes)]
    if evaluation.regroups and needed:
        lanes, size = (
            [e for each in needed for e in each.lanes if e.episode in wanted],
            len(needed[0].lanes),
        )
        needed = [replace(needed[0], lanes=lanes[k : k + size]) for k in range(0, len(lanes), size)]
    job = Job(needed, scratch, count=len(needed))
    with playing(evaluation, plan), closing(executor.run(job)) as batches:
        yield from (each for batch in batches for each in batch if each.totals.episode in wanted)


def _consecutive(batch: Sequence[FinishedEpisode]) -> Iterator[list[FinishedEpisode]]:
    """Split a batch wherever a position is missing."""
    for _, stretch in groupby(enumerate(batch), lambda pair: pair[1].position - pair[0]):
        yield [episode for _, episode in stretch]


@contextmanager
def progress_bar(total: int, unit: str, *, shown: bool) -> Iterator[Advance]:
    """Show a bar on standard error, and give the function that advances it."""
    # In a notebook, rich's usual bar would need ipywidgets, so the bar is drawn as in a terminal.
    is_notebook = Console().is_jupyter
    console = Console(
        stderr=not is_notebook, force_jupyter=False, force_terminal=is_notebook or None
    )
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn(unit),
        progress.TimeElapsedColumn(),
        progress.TextColumn("time left"),
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(
        *columns,
        console=console,
        disable=not shown,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=not is_notebook,
    )
    with bar:
        task = bar.add_task("", total=total)
        yield lambda amount: bar.advance(task, amount)
        bar.update(task, completed=total)
