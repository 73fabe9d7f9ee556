"""A job that this process plays, and shares with worker processes as they become ready."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any, NamedTuple

from visualizer.core import Transition
from visualizer.execution.chunks import Chunk
from visualizer.execution.executor import Job
from visualizer.execution.in_thread import in_this_thread
from visualizer.execution.play import FinishedEpisode, SoFar
from visualizer.execution.processes import WorkerPool
from visualizer.execution.worker import Fingerprint

_AHEAD = 4  # Each process may finish this many chunks before it is their turn to be handed on.


class _Pending(NamedTuple):
    chunk: Chunk
    future: Future[Any]
    is_remote: bool


class SharedJob:
    """Yields the chunks in order, wherever they were played.

    A chunk that fails ahead of its turn is played again in this process when its turn comes. So an
    error, and the episodes that are kept before it, are the same as on one core.
    """

    def __init__(self, job: Job, first: Chunk, pool: WorkerPool) -> None:
        """`first` is the first of the job's chunks."""
        self._job, self._first, self._pool = replace(job, on_step=self._on_step), first, pool
        self._waiting, self._left = iter(job.chunks), job.count
        self._pending: deque[_Pending] = deque()
        self._fingerprint, self._workers = Fingerprint(), 0
        # These count only the chunks played here.
        self._played, self._seconds, self._clock = 0, 0.0, 0.0

    def run(self) -> Iterator[list[FinishedEpisode]]:
        """Yield each chunk's episodes. A failed chunk yields those that ended, and then raises."""
        while True:
            self._hand_out()
            is_full = len(self._pending) >= _AHEAD * (self._workers + 1)
            must_collect = self._pending and (is_full or self._pending[0].future.done())
            if not must_collect and (chunk := self._take()):
                yield from self._play_here(chunk)
            elif self._pending:
                yield from self._collect(self._pending.popleft())
            else:
                return

    def _take(self) -> Chunk | None:
        self._left = max(self._left - 1, 0)
        return next(self._waiting, None)

    def _play_here(self, chunk: Chunk) -> Iterator[list[FinishedEpisode]]:
        self._played, self._clock = self._played + 1, time.monotonic()
        if not self._pending:
            yield from in_this_thread(self._job, chunk)
            return
        self._pending.append(_Pending(chunk, future := Future[Any](), is_remote=False))
        try:
            (finished,) = in_this_thread(self._job, chunk)
            future.set_result(finished)
        except Exception as error:
            future.set_exception(error)

    def _collect(self, pending: _Pending) -> Iterator[list[FinishedEpisode]]:
        chunk, future, is_remote = pending
        while not wait([future], 0.1).done:  # The timeout lets Ctrl-C through on every platform.
            self._hand_out()
        if error := future.exception():
            yield from in_this_thread(replace(self._job, on_step=None), chunk)
            self._pool.give_up(f"some episodes failed at the first attempt only ({error!r})")
        elif is_remote:
            self._job.advance(len(chunk.lanes))
            yield self._pool.episodes(future)
        else:
            yield future.result()

    def _on_step(self, transition: Transition, so_far: SoFar) -> None:
        self._fingerprint(transition, so_far)
        now = time.monotonic()
        self._seconds, self._clock = self._seconds + now - self._clock, now
        seconds = self._left * self._seconds / self._played
        self._pool.offer(self._first, self._fingerprint, self._left, seconds, self._job.scratch)
        self._hand_out()

    def _hand_out(self) -> None:
        self._workers = workers = self._pool.ready_for(self._first)
        busy = sum(each.is_remote and not each.future.done() for each in self._pending)
        # A spare chunk in the queue keeps workers busy. Near the end it would only delay the
        # finish.
        wanted = workers + (0 < workers < self._left - 1) - busy
        for _ in range(min(wanted, _AHEAD * (workers + 1) - len(self._pending))):
            if chunk := self._take():
                self._pending.append(_Pending(chunk, self._pool.submit(chunk), is_remote=True))
