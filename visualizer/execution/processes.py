"""Share the chunks of a job with worker processes on this machine, as those become ready."""

import pickle
import shutil
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from visualizer.core import Transition
from visualizer.errors import Flag
from visualizer.execution import worker
from visualizer.execution.chunks import Chunk
from visualizer.execution.executor import Job, in_this_thread
from visualizer.execution.play import FinishedEpisode, SoFar
from visualizer.execution.worker import StartChecksum
from visualizer.loading.bundle import Bundle, dump_beside
from visualizer.loading.plan import NotIndependent
from visualizer.portable.guard.kernel import freely
from visualizer.system.memory import budget
from visualizer.user_code import fork_server
from visualizer.user_code.imports import UserCode
from visualizer.user_code.workers import start_workers, submit

# About how long a worker takes to be ready, as a fresh interpreter and as a fork.
START_SECONDS, FORK_SECONDS = 5.0, 1.5
_WORTH_A_START = 1.4  # A job must last so many times that long for a worker to save time.
_AHEAD = 4  # Each process may finish this many chunks before it is their turn to be handed on.


class WorkerPool:
    """Starts workers when a job is long enough, and checks that they play as this process does.

    Attributes:
        is_usable: False once anything has gone wrong with the workers.
    """

    def __init__(self, most: int, code: UserCode) -> None:
        """`most` limits the number of workers, which import the modules of `code`."""
        self.is_usable, self._most, self._code = True, most, code
        self._executor: Any = None
        self._size, self._expected = 0, worker.StartChecksum()
        self._contents: list[Any] = []
        self._bundle = Path()
        self._checks: list[Future[int]] = []
        self._warned: set[str] = set()

    def offer(
        self,
        first: Chunk,
        start_checksum: worker.StartChecksum,
        left: int,
        seconds: float,
        scratch: Path,
    ) -> None:
        """Start workers for a job if that saves time.

        The job has `left` chunks to go, which would take at least `seconds` in this process alone.
        `start_checksum` is that of its first chunk, and need not be complete yet.
        """
        contents = [first.env, *first.sources]
        to_start = FORK_SECONDS if fork_server.context() else START_SECONDS
        is_short = seconds < _WORTH_A_START * to_start
        if is_short or not self.is_usable or contents == self._contents:
            return
        self._contents, self._expected = contents, start_checksum
        try:
            self._start(min(self._most, left))
            self._bundle = self._write_bundle(scratch)
            task = worker.start_checksum, self._bundle, dump_beside(first, contents)
            self._checks = [submit(self._executor, *task) for _ in range(self._size)]
        except Exception as error:
            self.give_up(f"it cannot be sent to another process ({error!r})")

    def ready_for(self, chunk: Chunk) -> int:
        """Return how many workers can play chunks like this one."""
        if not (self.is_usable and {chunk.env, *chunk.sources} <= set(self._contents)):
            return 0
        done = [check for check in self._checks if check.done() and self._expected.is_complete]
        for check in done:
            if error := check.exception():
                self.give_up(f"it fails in another process ({error!r})")
            elif check.result() != self._expected.value:
                self.give_up(
                    "it plays the same seeds differently in another process. It has randomness "
                    "that its seed does not set, or state outside the env object"
                )
        return len(done) if self.is_usable else 0

    def submit(self, chunk: Chunk) -> Future[Any]:
        """Have a worker play `chunk`."""
        try:
            future = submit(
                self._executor, worker.play, self._bundle, dump_beside(chunk, self._contents)
            )
        except Exception as error:
            (future := Future()).set_exception(error)
        return future

    def episodes(self, future: Future[Any]) -> list[FinishedEpisode]:
        """Return the result of a finished task, and pass its warnings on."""
        finished, messages = future.result()
        for message in messages - self._warned:
            warnings.warn(message, stacklevel=2)
        self._warned |= messages
        return list(finished)

    def give_up(self, reason: str) -> None:
        """Start no more work on the workers, and say why."""
        if self.is_usable:
            self.is_usable = False
            warnings.warn(
                f"The run goes on with one core, since {reason}. Pass {Flag('cores', 1)} to skip "
                "the attempt to use more.",
                stacklevel=2,
            )

    def close(self) -> None:
        """End the workers, whatever they are doing, and remove their files."""
        if self._executor:
            freely(self._executor.shutdown, kill_workers=True)
        self._executor, self._contents = None, []
        self._remove_bundle()

    def _start(self, wanted: int) -> None:
        if self._executor is None:
            each = psutil.Process().memory_info().rss + budget()
            fitting = psutil.virtual_memory().available // each
            self._size = max(min(wanted, fitting), 1)
            self._executor = start_workers(self._size)

    def _write_bundle(self, scratch: Path) -> Path:
        self._remove_bundle()
        imports, arguments = self._code.imports, self._code.arguments
        path = Path(tempfile.mkdtemp(prefix="workers-", dir=scratch), "bundle")
        path.write_bytes(pickle.dumps(Bundle.pack(self._contents, imports, arguments, local=True)))
        return path

    def _remove_bundle(self) -> None:
        if self._bundle.name:
            shutil.rmtree(self._bundle.parent, ignore_errors=True)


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
        self._start_checksum, self._workers = StartChecksum(), 0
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
        if isinstance(error := future.exception(), NotIndependent):
            raise error
        if error:
            yield from in_this_thread(replace(self._job, on_step=None), chunk)
            self._pool.give_up(f"some episodes failed at the first attempt only ({error!r})")
        elif is_remote:
            self._job.advance(len(chunk.lanes))
            yield self._pool.episodes(future)
        else:
            yield future.result()

    def _on_step(self, transition: Transition, so_far: SoFar) -> None:
        self._start_checksum(transition, so_far)
        now = time.monotonic()
        self._seconds, self._clock = self._seconds + now - self._clock, now
        seconds = self._left * self._seconds / self._played
        self._pool.offer(self._first, self._start_checksum, self._left, seconds, self._job.scratch)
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
