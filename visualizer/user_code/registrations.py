"""Read and write Tune's registry of envs and models, which has no public API for this."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple


class Registration(NamedTuple):
    """A name that was registered, and a function that registers it again."""

    kind: str  # "env_creator" or "rllib_model" as in Tune's registry, or "gymnasium"
    name: str
    repeat: Callable[[], object]


def registered(category: str, name: str) -> Any:
    """Return what Tune's registry holds under "env_creator" or "rllib_model", or None."""
    # If the registry's module was never imported, nothing is registered.
    module = sys.modules.get("ray.tune.registry")
    if module and module._global_registry.contains(category, name):
        return module._global_registry.get(category, name)
    return None


@contextmanager
def recording_registrations() -> Iterator[list[Registration]]:
    """Give a list that gets each registration that is made with Tune."""
    from ray.tune.registry import _global_registry as registry

    made: list[Registration] = []
    register = registry.register

    def record(category: str, key: str, value: Any) -> None:
        register(category, key, value)
        made.append(Registration(category, key, partial(register, category, key, value)))

    registry.register = record
    try:
        yield made
    finally:
        registry.register = register


def local_registrations() -> dict[Any, bytes]:
    """Return the envs and models that are registered and not yet moved into a Ray instance."""
    module = sys.modules.get("ray.tune.registry")
    return dict(module._global_registry._to_flush) if module else {}


def add_registrations(entries: dict[Any, bytes]) -> None:
    """Register what `local_registrations` gave."""
    if entries:
        from ray.tune.registry import _global_registry as registry

        registry._to_flush.update(entries)


@contextmanager
def keeping_registrations() -> Iterator[None]:
    """Keep the registered envs and models.

    Ray moves them into a running instance, and loses them at shutdown.
    """
    entries = local_registrations()
    try:
        yield
    finally:
        add_registrations(entries)
        if module := sys.modules.get("ray.tune.registry"):
            module._global_registry._prefix = None
