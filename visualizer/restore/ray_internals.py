"""Every use of Ray's private API. When a new Ray version breaks something, look here first.

Each function imports what it needs, since many runs play without Ray.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any


def registered(category: str, name: str) -> Any:
    """Return what Tune's registry holds under "env_creator" or "rllib_model", or None."""
    module = sys.modules.get("ray.tune.registry")  # Unless it is imported, it is empty.
    if module and module._global_registry.contains(category, name):
        return module._global_registry.get(category, name)
    return None


def trial_storage(algorithm: Any) -> tuple[Any, str]:
    """Return the file system and the folder in which Tune keeps the trial; else its own logdir."""
    if storage := getattr(algorithm, "_storage", None):
        return storage.storage_filesystem, storage.trial_fs_path
    return None, algorithm.logdir


@contextmanager
def recording_registrations() -> Iterator[list[Callable[[], object]]]:
    """Give a list that gains, for each registration with Tune, a function that makes it again."""
    from ray.tune.registry import _global_registry as registry

    made: list[Callable[[], object]] = []
    register = registry.register

    def record(*args: Any, **kwargs: Any) -> None:
        register(*args, **kwargs)
        made.append(partial(register, *args, **kwargs))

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
    """Keep registered envs and models, which Ray moves into an instance and would end with it."""
    entries = local_registrations()
    try:
        yield
    finally:
        add_registrations(entries)
        if module := sys.modules.get("ray.tune.registry"):
            module._global_registry._prefix = None


@contextmanager
def cluster_mode_off() -> Iterator[None]:
    """Bind to loopback. Ray reads this switch from the environment only when it is imported."""
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def running_cluster_address() -> str:
    """Return the address that "auto" stands for."""
    from ray._private import services

    return str(services.get_ray_address_from_environment("auto", None))


def multi_module_of(modules: Mapping[str, Any]) -> Any:
    """Join RLModules. `add_module` would want a spec for each, which older versions cannot give."""
    from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

    multi_module = MultiRLModule(rl_module_specs={})
    multi_module._rl_modules.update(modules)
    multi_module.framework = "torch"
    return multi_module


def runner_pipeline(env_runner: Any, direction: str) -> Any:
    """Return an EnvRunner's "env_to_module" or "module_to_env" pipeline."""
    return getattr(env_runner, f"_{direction}")


def child_distributions(distribution: Any) -> list[Any]:
    """Return the parts of a TorchMultiDistribution."""
    return list(distribution._flat_child_distributions)


def is_multi_agent(connector: Any) -> bool:
    """Tell whether one of RLlib's own connectors was made with `multi_agent=True`."""
    return bool(connector._multi_agent)


def flattening_exceptions(connector: Any) -> tuple[Any, Any]:
    """Return the only agents that a FlattenObservations serves, or None, and the keys it drops."""
    return connector._agent_ids, connector._keys_to_remove


def stop_updating(connector: Any) -> None:
    """Keep a MeanStdFilter connector's statistics as they are."""
    connector._update_stats = False


def freeze_filter(connector: Any) -> None:
    """Give a MeanStdFilter connector its filters, and stop it from updating them."""
    stop_updating(connector)
    connector._init_new_filters()


def filters_of(connector: Any) -> Mapping[Any, Any]:
    """Return a MeanStdFilter connector's filters by agent. A single agent's key is None."""
    return dict(connector._filters)
