"""Play chunks as Ray tasks."""

import signal
import socket
import tempfile
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Chunk
from visualizer.execution.executor import Job, as_completed
from visualizer.execution.play import FinishedEpisode, play_for_real
from visualizer.loading.bundle import Bundle, dump_beside, load_beside
from visualizer.loading.plan import NotIndependent
from visualizer.portable.guard.guards import rules_now
from visualizer.portable.guard.kernel import freely
from visualizer.portable.guard.places import Rules, usual_temporary_folder
from visualizer.portable.inexact import PlayedAnyway, pass_on
from visualizer.portable.patching import environment_variables
from visualizer.rllib.local_ray import loopback_only, start_local_ray
from visualizer.rllib.ray_internals import running_cluster_address
from visualizer.system.tuning import one_thread
from visualizer.user_code.guarded_call import guarded
from visualizer.user_code.registrations import keeping_registrations

RETRIES = 5
_unpacked: dict[str, list[Any]] = {}  # in a worker: the contents of the latest bundle


@contextmanager
def connect(workers: int | None, address: str | None) -> Iterator[int]:
    """Connect to Ray, and give the number of chunks to play at once.

    The program's own Ray instance is used if it has one. Otherwise this joins the cluster at
    `address`, or starts a local instance.
    """
    if ray.is_initialized():
        yield workers or _cluster_cores()
        return
    with keeping_registrations():
        try:
            with _keeping_sigterm():
                freely(_start, workers, address)  # Each worker puts up a guard of its own.
            yield workers or _cluster_cores()
        finally:
            freely(ray.shutdown)


def _start(workers: int | None, address: str | None) -> None:
    with usual_temporary_folder():  # That is where Ray finds a running cluster.
        if address:
            _join(address)
        else:
            start_local_ray(num_cpus=workers, log_to_driver=False)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Put back the handler of SIGTERM, which Ray replaces by one that calls `sys.exit`."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _cluster_cores() -> int:
    return max(int(ray.cluster_resources().get("CPU", 1)), 1)


def _join(address: str) -> None:
    try:
        if address == "auto":
            address = running_cluster_address()
        place = urlsplit(address if "://" in address else f"//{address}")
        with socket.create_connection((place.hostname, place.port or 6379), timeout=10) as probe:
            is_loopback = probe.getpeername()[0].startswith(("127.", "::1"))
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at {Flag('ray_address', address)} ({error}). Give the "
            "HOST:PORT that `ray start --head` printed."
        ) from error
    # HOME is left as it is here, because the cluster's token lies in the user's home folder.
    with (
        loopback_only() if is_loopback else nullcontext(),
        environment_variables(RAY_USAGE_STATS_ENABLED="0"),
    ):
        try:
            ray.init(address, logging_level="ERROR", log_to_driver=False)
        except (ray.exceptions.RayError, ConnectionError) as error:
            raise UserError(f"Cannot join the Ray cluster at {address}. {error}") from error


class RayExecutor:
    """An `Executor` for the Ray instance that this process is connected to."""

    def __init__(self, at_once: int, imports: Sequence[str], import_args: str | None) -> None:
        """`imports` names the user's modules, which each worker imports first."""
        self._at_once, self._imports, self._import_args = at_once, imports, import_args
        self._warned: set[str] = set()
        self._contents: list[Any] = []
        self._bundle: Any = None  # a reference to the bundle of those contents

    def run(self, job: Job) -> Generator[list[FinishedEpisode], None, None]:
        """Yield each chunk's episodes, with their spool files copied to this machine."""
        remote = ray.remote(max_retries=RETRIES, name="visualize-rllib chunk")(_play_guarded)
        started: dict[Chunk, Any] = {}

        def start(chunk: Chunk) -> Any:
            if (contents := [chunk.env, *chunk.sources]) != self._contents:
                self._contents, self._bundle = (
                    contents,
                    ray.put(Bundle.pack(contents, self._imports, self._import_args)),
                )
            pickled = dump_beside(chunk, self._contents)
            started[chunk] = remote.remote(rules_now() or Rules(), self._bundle, pickled)
            return started[chunk].future()

        try:
            for chunk, (results, messages) in as_completed(start, job, self._at_once):
                for text in messages.keys() - self._warned:
                    pass_on(f"On a Ray worker: {text}", is_missing=messages[text])
                self._warned.update(messages)
                del started[chunk]
                job.advance(len(chunk.lanes))
                yield [_with_local_spool(each, spool, job.scratch) for each, spool in results]
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, NotIndependent):
                raise error.cause from None
            if isinstance(error.cause, UserError):
                raise UserError(f"On a Ray worker: {error.cause}") from error
            raise
        finally:
            for reference in started.values():
                ray.cancel(reference)

    def close(self) -> None:
        """Do nothing: each job cancels its own tasks."""


def _play_guarded(rules: Rules, bundle: Bundle, chunk: bytes) -> Any:
    return guarded(rules, _play_remotely, bundle, chunk)


def _play_remotely(
    bundle: Bundle, chunk: bytes
) -> tuple[list[tuple[FinishedEpisode, bytes | None]], dict[str, bool]]:
    """Return each episode with the content of its spool file, and the warnings.

    Each warning comes with whether it marks the outputs.
    """
    finished: list[FinishedEpisode] = []
    with warnings.catch_warnings(record=True) as caught, tempfile.TemporaryDirectory() as scratch:
        if bundle.name not in _unpacked:
            _unpacked.clear()
            _unpacked[bundle.name] = bundle.unpack()
        with one_thread():
            play_for_real(load_beside(chunk, _unpacked[bundle.name]), Path(scratch), finished)
        episodes = [(each, each.spool.read_bytes() if each.spool else None) for each in finished]
    return episodes, {str(each.message): each.category is PlayedAnyway for each in caught}


def _with_local_spool(
    episode: FinishedEpisode, spool: bytes | None, scratch: Path
) -> FinishedEpisode:
    if episode.spool is None or spool is None:
        return episode
    path = scratch / episode.spool.name
    path.write_bytes(spool)
    return episode._replace(spool=path)
