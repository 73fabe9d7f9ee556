"""Where chunks are played: in this thread, on this machine's cores, or on Ray."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from visualizer.core import EnvError, Transition, check_at_least
from visualizer.loading.setup import Setup
from visualizer.work.chunks import Chunk, Finished, Watcher, play_chunk
from visualizer.work.progress import Advance

MOST_THREADS = 8  # beyond this they mostly wait for the interpreter lock
Result = TypeVar("Result")


class Done(NamedTuple):
    chunk: Chunk
    episodes: list[Finished]  # fewer than its lanes if an exception is about to follow


@dataclass(frozen=True)
class Task:
    setup: Setup
    chunks: Iterable[Chunk]
    scratch: Path
    advance: Advance
    in_order: bool = True
    watch: Watcher | None = None


class Executor(Protocol):
    def run(self, task: Task) -> Generator[Done, None, None]: ...


@contextmanager
def open_executor(workers: int | None, ray_address: str | None) -> Iterator[Executor]:
    check_at_least("--workers", workers, 0)
    if workers or ray_address:
        from visualizer.work.cluster import connect

        with connect(workers, ray_address) as cluster:
            yield cluster
    else:
        yield Local()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Sums are rounded by how they are split among threads, so cores share chunks instead."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 1
    try:
        if torch:
            torch.set_num_threads(1)
        yield
    finally:
        if torch:
            torch.set_num_threads(before)


def as_they_end(
    start: Callable[[Chunk], "Future[Result]"],
    chunks: Iterable[Chunk],
    at_once: int,
    *,
    in_order: bool,
) -> Iterator[tuple[Chunk, Result]]:
    waiting = iter(chunks)
    running = {start(chunk): chunk for chunk in islice(waiting, at_once)}
    while running:
        candidates = list(running)[: 1 if in_order else None]
        # The timeout lets Ctrl-C through on every platform.
        for future in wait(candidates, 0.5, FIRST_COMPLETED).done:
            result = future.result()
            running.update({start(chunk): chunk for chunk in islice(waiting, 1)})
            yield running.pop(future), result


class Local:
    def run(self, task: Task) -> Generator[Done, None, None]:
        with one_torch_thread():
            if task.setup.is_thread_safe and not task.watch:
                yield from self._on_threads(task)
            else:
                for chunk in task.chunks:
                    yield from self._here(task, chunk)

    def _here(self, task: Task, chunk: Chunk) -> Iterator[Done]:
        finished: list[Finished] = []
        try:
            play_chunk(task.setup, chunk, task.scratch, finished, _Meter(task, chunk))
        except BaseException as error:
            if isinstance(error, EnvError) and task.in_order:
                finished = _salvage(task, chunk, error, finished)
            if finished:
                yield Done(chunk, finished)
            raise
        yield Done(chunk, finished)

    def _on_threads(self, task: Task) -> Iterator[Done]:
        stop = threading.Event()

        def work(chunk: Chunk) -> list[Finished]:
            finished: list[Finished] = []
            play_chunk(task.setup, chunk, task.scratch, finished, _Meter(task, chunk, stop))
            return finished

        threads = min(_cores(), MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            ended = as_they_end(
                lambda chunk: pool.submit(work, chunk), task.chunks, threads, in_order=task.in_order
            )
            try:
                yield from (Done(chunk, episodes) for chunk, episodes in ended)
            finally:
                stop.set()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _salvage(task: Task, chunk: Chunk, error: EnvError, finished: list[Finished]) -> list[Finished]:
    """The episodes before a failing one were only its neighbours in the batch: finish them."""
    ended = {each.totals.episode for each in finished}
    before = takewhile(lambda lane: lane.seed != error.seed, chunk.lanes)
    lanes = [lane for lane in before if lane.episode not in ended]
    if lanes:
        with suppress(EnvError):
            play_chunk(task.setup, Chunk(chunk.number, lanes, chunk.mode), task.scratch, finished)
    return sorted(finished, key=lambda each: each.totals.episode)


class _Meter:
    """Reports progress in episodes, and in parts of them where their length is known."""

    EVERY = 25  # steps

    def __init__(self, task: Task, chunk: Chunk, stop: threading.Event | None = None) -> None:
        self._task, self._stop, self._reported = task, stop, 0.0
        self._length = chunk.mode.horizon or task.setup.environment.length or float("inf")

    def __call__(self, transition: Transition, result: Callable[[int], Finished]) -> None:
        if self._stop and self._stop.is_set():
            raise CancelledError
        if self._task.watch:
            self._task.watch(transition, result)
        step = transition.after
        if step.time % self.EVERY == 0 or step.done.all():
            reached = float(step.done.sum() + (~step.done).sum() * step.time / self._length)
            self._task.advance(reached - self._reported)
            self._reported = reached
