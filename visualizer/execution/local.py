"""Play chunks in this process: on its cores where that is safe, else in this thread."""

import os
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from visualizer.core import Transition
from visualizer.errors import EnvError
from visualizer.execution.chunks import Chunk
from visualizer.execution.executor import Job, as_completed, one_torch_thread
from visualizer.execution.play import FinishedEpisode, play_chunk

MAX_THREADS = 8  # beyond this they mostly wait for the interpreter lock


class LocalExecutor:
    """An `Executor` that needs no Ray."""

    def run(self, job: Job) -> Generator[list[FinishedEpisode], None, None]:
        """Yield each chunk's episodes. Some are missing if an exception is about to follow."""
        chunks = iter(job.chunks)
        if (first := next(chunks, None)) is None:
            return
        job = replace(job, chunks=chain([first], chunks))
        with one_torch_thread():
            if first.is_thread_safe and not job.on_step:
                yield from _on_threads(job)
            else:
                for chunk in job.chunks:
                    yield from _in_this_thread(job, chunk)


def _in_this_thread(job: Job, chunk: Chunk) -> Iterator[list[FinishedEpisode]]:
    finished: list[FinishedEpisode] = []
    try:
        play_chunk(chunk, job.scratch, finished, _ProgressReporter(job, chunk))
    except BaseException as error:
        if isinstance(error, EnvError) and job.in_order:
            _finish_earlier_episodes(job, chunk, error, finished)
        if finished:
            yield sorted(finished, key=lambda each: each.position)
        raise
    yield finished


def _on_threads(job: Job) -> Iterator[list[FinishedEpisode]]:
    stop = threading.Event()

    def play(chunk: Chunk) -> list[FinishedEpisode]:
        finished: list[FinishedEpisode] = []
        play_chunk(chunk, job.scratch, finished, _ProgressReporter(job, chunk, stop))
        return finished

    threads = min(_cores(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        try:
            for _, finished in as_completed(lambda chunk: pool.submit(play, chunk), job, threads):
                yield finished
        finally:
            stop.set()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _finish_earlier_episodes(
    job: Job, chunk: Chunk, error: EnvError, finished: list[FinishedEpisode]
) -> None:
    """The episodes before a failing one were only its neighbours in the batch."""
    ended = {each.position for each in finished}
    earlier = chunk.lanes[: chunk.seeds.index(error.seed)]
    if lanes := [lane for lane in earlier if lane.position not in ended]:
        with suppress(EnvError):
            play_chunk(replace(chunk, lanes=lanes), job.scratch, finished)


class _ProgressReporter:
    """Reports progress in episodes, and in parts of them where their length is known."""

    EVERY = 25  # steps

    def __init__(self, job: Job, chunk: Chunk, stop: threading.Event | None = None) -> None:
        self._job, self._stop, self._reported = job, stop, 0.0
        self._length = chunk.horizon or chunk.env.episode_length or float("inf")

    def __call__(self, transition: Transition, episode: Callable[[int], FinishedEpisode]) -> None:
        if self._stop and self._stop.is_set():
            raise CancelledError
        if self._job.on_step:
            self._job.on_step(transition, episode)
        step = transition.after
        if step.time % self.EVERY == 0 or step.done.all():
            reached = float(step.done.sum() + (~step.done).sum() * step.time / self._length)
            self._job.advance(reached - self._reported)
            self._reported = reached
