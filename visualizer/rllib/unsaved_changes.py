"""Warn of what training may have changed in its workers, which no checkpoint keeps."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

from visualizer.errors import Flag, UserError
from visualizer.portable.patching import is_users_module
from visualizer.rllib.checkpoints.run_config import callback_classes, stored_objects
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.overrides import find_overrides, texts_in
from visualizer.rllib.rebuild import rebuild
from visualizer.user_code.digest import names_in_code

# The names through which code reaches the envs or the mapping, with the most telling first.
_REACHES_WORKERS = (
    *("set_task", "foreach_env", "foreach_env_with_context", "make_env", "set_policy_mapping_fn"),
    *("foreach_env_runner", "foreach_worker", "foreach_worker_with_index", "foreach_evaluator"),
)
_ALGORITHM_METHODS = ("training_step", "step", "train")


def warn_of_unsaved_changes(
    config: Mapping[str, Any], modules: Sequence[ModuleType] | None
) -> None:
    """Warn of a curriculum or a league that the user's code ran between training iterations.

    If `modules` is None, nothing may be imported, so only code that is stored whole is read.
    """
    for label, names in _code_between_iterations(config, modules):
        if used := [name for name in _REACHES_WORKERS if name in names]:
            warnings.warn(
                f"The run's {label} uses {used[0]}, so it may have changed the env or the policy "
                "mapping during training, as a curriculum or a league does. A checkpoint may not "
                "keep that, and play then uses the settings that training began with. Set later "
                f"ones with {Flag('env_config')} or {Flag('policy_map')}.",
                stacklevel=2,
            )


def _code_between_iterations(
    config: Mapping[str, Any], modules: Sequence[ModuleType] | None
) -> Iterator[tuple[str, set[str]]]:
    """Yield a label for each piece of such code, and the names that it uses."""
    hook = "on_train_result"
    owners = [(each, [hook]) for each in callback_classes(config)]
    owners += [(each, [*_ALGORITHM_METHODS]) for each in stored_objects(config.get("algo_class"))]
    for stored, methods in owners:
        if modules is not None or not stored.name:
            for method in sorted(find_overrides(stored, methods, modules or ()).methods):
                label = f"{method} callback" if method == hook else method
                yield f"{label}, in {stored.kind},", _names_used(stored, method, modules)
    for stored in stored_objects(config.get(f"callbacks_{hook}")):
        yield f"{hook} callback", _names_used(stored, "", modules)


def _names_used(stored: Pickled, method: str, modules: Sequence[ModuleType] | None) -> set[str]:
    if modules is not None:
        with suppress(UserError, AttributeError):
            owner = rebuild(stored, modules)
            return _names_reached(getattr(owner, method) if method else owner, owner) | (
                set() if stored.name else texts_in(stored)
            )
    return texts_in(stored)


def _names_reached(function: Any, owner: Any) -> set[str]:
    """Return the names in a function, and in the user's functions and methods that it calls."""
    names, functions = set[str](), [function]
    for each in functions:
        if inspect.isfunction(each := getattr(each, "func", each)):
            new = set(names_in_code(each.__code__)) - names
            names |= new
            found = (each.__globals__.get(name) or getattr(owner, name, None) for name in new)
            functions += [f for f in found if is_users_module(getattr(f, "__module__", "") or "")]
    return names
