"""Send requests to a host, wherever it runs."""

import itertools
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from visualizer.core import Array

_keys = itertools.count()


class Connection(ABC):
    """A way to reach one host.

    Attributes:
        dropped: The keys of what the host may let go of. They travel with the next request.
        has_our_interpreter: Whether the host can unpickle what we pickle.
    """

    has_our_interpreter = True

    def __init__(self) -> None:
        self.dropped: list[int] = []

    def ask(self, kind: str, **values: Any) -> dict[str, Any]:
        """Send a request, and return the answer."""
        dropped = [self.dropped.pop() for _ in range(len(self.dropped))]
        return self._exchange(kind, {**values, "dropped": dropped})

    @abstractmethod
    def _exchange(self, kind: str, values: dict[str, Any]) -> dict[str, Any]: ...


class Served:
    """A run or a function that a host loads on first use, and holds as long as this object lives.

    A copy in a worker process loads it again, in that worker's own host.
    """

    def __init__(self, host: Connection, kind: str, what: Mapping[str, Any]) -> None:
        self.host, self._kind, self._what, self._key = host, kind, what, next(_keys)
        weakref.finalize(self, host.dropped.append, self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Served, (self.host, self._kind, self._what)

    def another(self) -> "Served":
        """Return a separate copy in the same host."""
        return Served(self.host, self._kind, self._what)

    @cached_property
    def description(self) -> dict[str, Any]:
        """What the host said as it loaded this."""
        return self.host.ask(self._kind, key=self._key, **self._what)

    def ask(self, kind: str, **values: Any) -> dict[str, Any]:
        """Send a request about this run or function, and return the answer."""
        _ = self.description
        return self.host.ask(kind, key=self._key, **values)


def pickled(value: Any) -> Array:
    """Return any object in a form that can be sent to a host that has our interpreter."""
    from ray import cloudpickle  # slow to import

    return np.frombuffer(cloudpickle.dumps(value), np.uint8)
