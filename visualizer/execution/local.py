"""Play chunks on this machine's cores, in threads where that is safe and otherwise in processes."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from visualizer.execution.chunks import Chunk
from visualizer.execution.executor import Job, ProgressReporter, as_completed, in_this_thread
from visualizer.execution.play import FinishedEpisode, play_chunk
from visualizer.system.tuning import collecting_rarely, one_thread
from visualizer.user_code.imports import UserCode

if TYPE_CHECKING:
    from visualizer.execution.processes import WorkerPool


class LocalExecutor:
    """An `Executor` that needs no Ray."""

    def __init__(self, code: UserCode) -> None:
        """`code` has the modules that a worker must import."""
        self._code = code
        self._pool: WorkerPool | None = None

    def run(self, job: Job) -> Generator[list[FinishedEpisode], None, None]:
        """Yield each chunk's episodes. A failed chunk yields those that ended, and then raises."""
        chunks = iter(job.chunks)
        if (first := next(chunks, None)) is None:
            return
        job = replace(job, chunks=chain([first], chunks))
        is_one_loop = first.plan.is_plain_loop and not first.ends_loop
        cores = 1 if job.on_step or job.count == 1 or is_one_loop else first.plan.cores or 1
        with one_thread(), collecting_rarely():
            if cores > 1 and first.is_thread_safe:
                yield from _on_threads(job, cores)
            elif cores > 1:
                yield from self._with_processes(job, first, cores)
            else:
                for chunk in job.chunks:
                    yield from in_this_thread(job, chunk)

    def close(self) -> None:
        """End the worker processes, if there are any."""
        if self._pool:
            self._pool.close()

    def _with_processes(
        self, job: Job, first: Chunk, cores: int
    ) -> Iterator[list[FinishedEpisode]]:
        from visualizer.execution.processes import SharedJob, WorkerPool  # slow to import

        self._pool = self._pool or WorkerPool(cores - 1, self._code)
        try:
            yield from SharedJob(job, first, self._pool).run()
        except BaseException:
            self._pool.close()
            raise


def _on_threads(job: Job, threads: int) -> Iterator[list[FinishedEpisode]]:
    stop = threading.Event()

    def play(chunk: Chunk) -> list[FinishedEpisode]:
        finished: list[FinishedEpisode] = []
        play_chunk(chunk, job.scratch, finished, ProgressReporter(job, chunk, stop))
        return finished

    with ThreadPoolExecutor(threads) as pool:
        try:
            for _, finished in as_completed(lambda chunk: pool.submit(play, chunk), job, threads):
                yield finished
        finally:
            stop.set()
