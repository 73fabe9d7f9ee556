"""What every way of playing chunks has in common."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

from visualizer.execution.chunks import Chunk
from visualizer.execution.play import FinishedEpisode, StepCallback
from visualizer.execution.progress import Advance

Result = TypeVar("Result")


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
