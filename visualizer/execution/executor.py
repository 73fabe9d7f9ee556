"""What every way of playing chunks has in common, and the way that plays in the calling thread."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

from visualizer.core import Transition
from visualizer.errors import EpisodeError
from visualizer.execution.chunks import (
    Chunk,
)
from visualizer.execution.play import FinishedEpisode, SoFar, StepCallback, play_for_real

Result = TypeVar("Result")
Advance = Callable[[float], None]


@dataclass(frozen=True)
class Job:
    """Chunks to play."""

    chunks: Iterable[Chunk]
    scratch: Path  # for spool files
    advance: Advance = lambda _: None  # is called with the progress, in episodes
    in_order: bool = True
    on_step: StepCallback | None = None
    count: int = 1  # the number of chunks


class Executor(Protocol):
    """Plays chunks somewhere."""

    def run(self, job: Job) -> Generator[list[FinishedEpisode], None, None]:
        """Yield each chunk's episodes.

        A chunk that failed yields the episodes that ended, and then raises its error.
        """

    def close(self) -> None:
        """Stop all work. No more files are written after this."""


def as_completed(
    start: Callable[[Chunk], "Future[Result]"], job: Job, at_once: int
) -> Iterator[tuple[Chunk, Result]]:
    """Start the job's chunks, at most `at_once` at a time, and yield each with its result."""
    waiting = iter(job.chunks)
    running = {start(chunk): chunk for chunk in islice(waiting, at_once)}
    while running:
        candidates = list(running)[: 1 if job.in_order else None]
        # The timeout lets Ctrl-C through on every platform.
        for future in wait(candidates, 0.5, FIRST_COMPLETED).done:
            result = future.result()
            running.update({start(chunk): chunk for chunk in islice(waiting, 1)})
            yield running.pop(future), result


def in_this_thread(job: Job, chunk: Chunk) -> Iterator[list[FinishedEpisode]]:
    """Yield the chunk's episodes as one list.

    If the chunk fails, yield the episodes that ended, and then raise its error.
    """
    finished: list[FinishedEpisode] = []
    try:
        play_for_real(chunk, job.scratch, finished, ProgressReporter(job, chunk))
    except BaseException as error:
        if isinstance(error, EpisodeError) and job.in_order:
            _finish_earlier_episodes(job, chunk, error, finished)
        if finished:
            yield sorted(finished, key=lambda each: each.position)
        raise
    yield finished


def _finish_earlier_episodes(
    job: Job, chunk: Chunk, error: EpisodeError, finished: list[FinishedEpisode]
) -> None:
    """Finish the episodes before the one that failed.

    They stopped only because they shared its batch.
    """
    ended = {each.position for each in finished}
    # In a plain loop, the seed may be one of those that come before the chunk's.
    earlier = chunk.lanes[: chunk.seeds.index(error.seed)] if error.seed in chunk.seeds else ()
    if lanes := [lane for lane in earlier if lane.position not in ended]:
        with suppress(EpisodeError):
            play_for_real(replace(chunk, lanes=lanes), job.scratch, finished)


class ProgressReporter:
    """Reports progress in episodes, and in fractions of an episode if its length is known."""

    EVERY = 25  # steps

    def __init__(self, job: Job, chunk: Chunk, stop: threading.Event | None = None) -> None:
        self._job, self._stop, self._reported = job, stop, 0.0
        self._lanes, self._earlier, self._has_ended = len(chunk.lanes), 0.0, False
        self._length = chunk.horizon or chunk.env.episode_length or float("inf")

    def __call__(self, transition: Transition, so_far: SoFar) -> None:
        """Take one transition."""
        if self._stop and self._stop.is_set():
            raise CancelledError
        if self._job.on_step:
            self._job.on_step(transition, so_far)
        step = transition.after
        if transition.is_reset:  # A chunk may be played in several batches.
            self._earlier = self._reported if self._has_ended else 0.0
        self._has_ended = step.is_over
        if step.time % self.EVERY == 0 or self._has_ended:
            ended = step.done.tolist().count(True)
            own = ended + (len(step.done) - ended) * step.time / self._length
            reached = min(self._earlier + own, self._lanes)
            self._job.advance(reached - self._reported)
            self._reported = reached
