"""Uses of Ray's private API. When a new Ray version breaks something, look here first.

The other uses are in user_code/registrations.py and in portable/. Each function imports what it
needs, since many runs play without Ray.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


def trial_storage(algorithm: Any) -> tuple[Any, str]:
    """Return the file system and folder in which Tune keeps the trial.

    If there are none, return None and the logdir.
    """
    if storage := getattr(algorithm, "_storage", None):
        return storage.storage_filesystem, storage.trial_fs_path
    return None, algorithm.logdir


def algorithm_named(name: str) -> Any:
    """Return the class of an algorithm, or None if there is none of this name.

    Tune's own lookup imports all of RLlib's algorithms, and DreamerV3 then warns about an env.
    """
    from ray.rllib.algorithms.registry import ALGORITHMS
    from ray.tune import registry

    if registry._has_trainable(name):
        return registry.get_trainable_cls(name)
    return ALGORITHMS[name]()[0] if name in ALGORITHMS else None


@contextmanager
def cluster_mode_off() -> Iterator[None]:
    """Make Ray bind to loopback. It reads this switch from the environment only on import."""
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
    """Join RLModules without `add_module`, which needs specs that older versions cannot give."""
    from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

    multi_module = MultiRLModule(rl_module_specs={})
    multi_module._rl_modules.update(modules)
    multi_module.framework = "torch"
    return multi_module


def forwards_of(module: Any, *, are_inner: bool) -> tuple[Any, Any]:
    """Return an RLModule's methods for inference and exploration, or the ones that they call."""
    if are_inner:
        return module._forward_inference, module._forward_exploration
    return module.forward_inference, module.forward_exploration


def runner_pipeline(env_runner: Any, direction: str) -> Any:
    """Return an EnvRunner's "env_to_module" or "module_to_env" pipeline."""
    return getattr(env_runner, f"_{direction}")


def is_multi_agent(connector: Any) -> bool:
    """Tell whether one of RLlib's own connectors was made with `multi_agent=True`."""
    return bool(connector._multi_agent)


def flattening_exceptions(connector: Any) -> tuple[Any, Any]:
    """Return the agents that a FlattenObservations is limited to, if any, and the keys it drops."""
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


def bound_arguments(distribution: Any) -> tuple[Any, dict[str, Any]]:
    """Return a distribution's class and the arguments that `get_partial_dist_cls` has bound."""
    if "_merge_kwargs" not in getattr(distribution, "__dict__", ()):
        return distribution, {}
    return distribution.__base__, distribution._merge_kwargs()
