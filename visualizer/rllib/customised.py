"""Tell whether any of the user's code lies between a run's env and its actions."""

import dis
import inspect
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from visualizer.errors import UserError
from visualizer.rllib.checkpoints.facts import custom_models
from visualizer.rllib.checkpoints.read import CONSTRUCTOR, Checkpoint, constructor_of
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.overrides import has_users_code, is_users_module
from visualizer.rllib.rebuild import rebuild

_ON_THE_PATH = (
    *("class", "algo_class", "env_runner_cls", "sample_collector", "observation_fn", "policies"),
    *("exploration_config", "model", "_model_config", "_rl_module_spec"),
)
_NAMED_PARTS = ("custom_action_dist", "custom_preprocessor")


def is_customised(checkpoint: Checkpoint, modules: Sequence[ModuleType]) -> bool:
    """Tell whether the run has its own classes, callbacks or connectors, or maps by the episode."""
    config = checkpoint.config
    stored = [checkpoint.algorithm_class, *map(config.get, _ON_THE_PATH)]
    return (
        _has_own_callbacks(config)
        or any(map(has_users_code, stored))
        or any(_has_own_connectors(checkpoint, way) for way in ("env_to_module", "module_to_env"))
        or any(map(as_dict(config.get("model")).get, _NAMED_PARTS))
        or any(value is False for key, value in config.items() if "default_connectors" in key)
        or bool(custom_models(checkpoint))
        or _mapping_reads_episode(config.get("policy_mapping_fn"), modules)
    )


def _has_own_callbacks(config: Mapping[str, Any]) -> bool:
    """Tell whether the run has callbacks of the user's."""
    return any(has_users_code(each) for key, each in config.items() if key.startswith("callbacks"))


def _has_own_connectors(checkpoint: Checkpoint, way: str) -> bool:
    """Go by the stored pipeline, since the user's function may list only RLlib's own pieces."""
    homes = (checkpoint.root / home / f"{way}_connector" for home in ("env_runner", ""))
    if stored := [constructor_of(each) for each in homes if (each / CONSTRUCTOR).exists()]:
        return has_users_code(stored, only_classes=True)
    return has_users_code(checkpoint.config.get(f"_{way}_connector"))


def _mapping_reads_episode(stored: Any, modules: Sequence[ModuleType]) -> bool:
    if not (isinstance(stored, Pickled) and has_users_code(stored)):
        return False
    try:
        function = rebuild(stored, modules)
    except UserError:  # RLlib could not load it either.
        return False
    if not inspect.isfunction(function):
        return is_users_module(type(function).__module__)
    others = set(list(inspect.signature(function).parameters)[1:])
    used = {
        name
        for each in dis.get_instructions(function)
        if each.opname.startswith("LOAD_FAST")
        for name in (each.argval if isinstance(each.argval, tuple) else [each.argval])
    }
    return not others.isdisjoint([*used, *function.__code__.co_cellvars])
