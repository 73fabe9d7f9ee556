"""Chunks as Ray tasks."""

import os
import socket
import sys
import tempfile
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from visualizer.core import UserError
from visualizer.loading.setup import Setup
from visualizer.local_ray import loopback_only, start_local_ray
from visualizer.work.chunks import Chunk, Finished, play_chunk
from visualizer.work.executors import Done, Task, as_they_end, one_torch_thread
from visualizer.work.shipment import Shipment

RETRIES = 5
_unpacked: dict[str, Setup] = {}  # in a worker: the latest shipment


@contextmanager
def connect(workers: int | None, address: str | None) -> Iterator["Cluster"]:
    """Use the program's own Ray instance if it has one; else join `address`, or start one."""
    if ray.is_initialized():
        yield Cluster(workers)
        return
    with keeping_registrations():
        try:
            if address:
                _join(address)
            else:
                start_local_ray(num_cpus=workers, log_to_driver=False)
            yield Cluster(workers)
        finally:
            ray.shutdown()


@contextmanager
def keeping_registrations() -> Iterator[None]:
    """Ray moves registered envs and models into the instance, and they would end with it."""
    module = sys.modules.get("ray.tune.registry")
    entries = dict(module._global_registry._to_flush) if module else {}
    try:
        yield
    finally:
        if module:
            module._global_registry._to_flush.update(entries)
            module._global_registry._prefix = None


def _join(address: str) -> None:
    try:
        if address == "auto":
            address = ray._private.services.get_ray_address_from_environment(address, None)
        place = urlsplit(address if "://" in address else f"//{address}")
        with socket.create_connection((place.hostname, place.port or 6379), timeout=10) as probe:
            is_loopback = probe.getpeername()[0].startswith(("127.", "::1"))
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at --ray-address {address} ({error}). Give the HOST:PORT that "
            "`ray start --head` printed."
        ) from error
    # The home folder stays the user's: the cluster's token lies there.
    with (
        loopback_only() if is_loopback else nullcontext(),
        patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"),
    ):
        try:
            ray.init(address, logging_level="ERROR", log_to_driver=False)
        except (ray.exceptions.RayError, ConnectionError) as error:
            raise UserError(f"Cannot join the Ray cluster at {address}. {error}") from error


class Cluster:
    def __init__(self, workers: int | None) -> None:
        self._at_once = workers or max(int(ray.cluster_resources().get("CPU", 1)), 1)
        self._packed: tuple[Setup | None, Any] = (None, None)

    def run(self, task: Task) -> Generator[Done, None, None]:
        if self._packed[0] is not task.setup:
            self._packed = task.setup, ray.put(Shipment.pack(task.setup))
        remote = ray.remote(max_retries=RETRIES, name="visualize-rllib chunk")(_play_remotely)
        started: dict[int, Any] = {}

        def start(chunk: Chunk) -> Any:
            started[chunk.number] = remote.remote(self._packed[1], chunk)
            return started[chunk.number].future()

        try:
            ended = as_they_end(start, task.chunks, self._at_once, in_order=task.in_order)
            for chunk, results in ended:
                del started[chunk.number]
                task.advance(len(chunk.lanes))
                episodes = [_with_local_tape(each, tape, task.scratch) for each, tape in results]
                yield Done(chunk, episodes)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, UserError):
                raise UserError(f"On a Ray worker: {error.cause}") from error
            raise
        finally:
            for reference in started.values():
                ray.cancel(reference)


def _play_remotely(shipment: Shipment, chunk: Chunk) -> list[tuple[Finished, bytes | None]]:
    if shipment.name not in _unpacked:
        _unpacked.clear()
        with warnings.catch_warnings(action="ignore"):  # The driver has shown them.
            _unpacked[shipment.name] = shipment.unpack()
    finished: list[Finished] = []
    with tempfile.TemporaryDirectory() as scratch, one_torch_thread():
        play_chunk(_unpacked[shipment.name], chunk, Path(scratch), finished)
        return [(each, each.tape.read_bytes() if each.tape else None) for each in finished]


def _with_local_tape(finished: Finished, tape: bytes | None, scratch: Path) -> Finished:
    if finished.tape is None or tape is None:
        return finished
    path = scratch / finished.tape.name
    path.write_bytes(tape)
    return finished._replace(tape=path)
