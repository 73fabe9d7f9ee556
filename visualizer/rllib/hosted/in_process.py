"""A host in this process, for `verify` and the self-check. It patches Ray, so this must be ours."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from typing_extensions import override

from visualizer.adapters.vector_env import Surroundings
from visualizer.portable.patching import replaced
from visualizer.portable.sampler import wire
from visualizer.portable.sampler.host import Host
from visualizer.portable.sampler.restoring import without_instance
from visualizer.rllib.hosted.connection import Connection
from visualizer.rllib.local_ray import private_environment


class RLlibFailed(Exception):
    """The installed RLlib raised the exception that is the cause of this one."""


class InProcessHost(Connection):
    """Calls a host directly. Ray is patched only while the host is at work."""

    def __init__(self, folder: str, surroundings: Surroundings) -> None:
        super().__init__()
        self._host, self._surroundings, self._keys = Host(folder), surroundings, set[int]()

    @override
    def _exchange(self, kind: str, values: dict[str, Any]) -> dict[str, Any]:
        self._keys.add(values["key"])
        with ExitStack() as stack:
            for context in (without_instance(), self._surroundings(), _quiet()):
                stack.enter_context(context)
            if kind == "run":
                stack.enter_context(private_environment())
            try:
                return wire.carried(self._host.answer(kind, **values))  # type: ignore[no-any-return]
            except Exception as error:
                raise RLlibFailed(repr(error)) from error

    def close(self) -> None:
        """End every Algorithm."""
        with without_instance(), _quiet():
            self._host.answer("import", dropped=list(self._keys), imports=[], path=[])


@contextmanager
def in_process_host(surroundings: Surroundings) -> Iterator[InProcessHost]:
    """Give a host for the length of a block. The user's env runs in `surroundings`."""
    with tempfile.TemporaryDirectory() as folder:
        host = InProcessHost(folder, surroundings)
        try:
            yield host
        finally:
            host.close()


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide what RLlib and gymnasium say about how RLlib uses them."""
    with warnings.catch_warnings(action="ignore"), replaced(logging.Logger, handle=lambda *_: None):
        yield
