"""Find the user's code in a run: which of RLlib's methods it overrides, and whether it has any."""

import dis
import inspect
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from visualizer.errors import UserError
from visualizer.portable.patching import is_users_module
from visualizer.portable.state.bytecode import texts_among
from visualizer.rllib.checkpoints.facts import custom_models
from visualizer.rllib.checkpoints.read import CONSTRUCTOR, Checkpoint, constructor_of
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.rebuild import rebuild

# Their classes are parts of stored values, and take no part in choosing actions.
_PLAIN_DATA = {*sys.stdlib_module_names, "gym", "gymnasium", "numpy", "cloudpickle", "visualizer"}
_ON_THE_PATH = (
    *("class", "algo_class", "env_runner_cls", "sample_collector", "observation_fn", "policies"),
    *("exploration_config", "model", "_model_config", "_rl_module_spec"),
)
_NAMED_PARTS = ("custom_action_dist", "custom_preprocessor")


class Overrides(NamedTuple):
    """What is known about a stored class."""

    methods: frozenset[str] = frozenset()
    unknown: str | None = None  # why the class, or one of its bases, could not be looked at


def overridden_in(cls: type, methods: Collection[str]) -> frozenset[str]:
    """Return those of `methods` that the user's code defines for a live class."""
    own = (base for base in cls.__mro__ if is_users_module(base.__module__))
    return frozenset(name for base in own for name in vars(base) if name in methods)


def find_overrides(
    stored: Any, methods: Collection[str], modules: Sequence[ModuleType]
) -> Overrides:
    """Return those of `methods` that the user's code defines for a stored class.

    A class that is stored by name is imported, as training imported it. One that is stored whole
    is only read, so it may come from any Python. That includes the classes that RLlib's
    `with_updates` and `make_multi_callbacks` build around the user's functions and classes.
    """
    found: set[str] = set()
    unknown = None
    for part in _parts(stored):
        if isinstance(part, dict):
            found.update(name for name in methods if _is_users_function(part.get(name)))
    for reference in _classes_by_name(stored):
        try:
            found |= overridden_in(rebuild(reference, modules), methods)
        except Exception as error:  # The user's module may fail in any way.
            unknown = f"{reference.name} cannot be imported ({error.__cause__ or error!r})"
    return Overrides(frozenset(found), unknown)


def has_users_code(stored: Any, *, only_classes: bool = False) -> bool:
    """Tell whether a stored value has a class or a function of the user's anywhere inside it."""
    return any(
        isinstance(part, Pickled)
        and not (
            only_classes and not part.is_class and not part.name.rpartition(":")[2][:1].isupper()
        )
        and re.split("[.:]", part.name)[0] not in _PLAIN_DATA
        and (_is_users_class(part) if part.is_class else _is_users_function(part))
        for part in _parts(stored)
    )


def _is_users_class(stored: Pickled) -> bool:
    """Tell whether a class that is stored whole is the user's. RLlib builds some classes itself."""
    homes = (each.get("__module__") for each in stored.args if isinstance(each, dict))
    home = str(next(filter(None, homes), "__main__"))
    return is_users_module(home) and home.partition(".")[0] not in _PLAIN_DATA


def names_and_bytecode(stored: Any, method: str) -> tuple[set[str], bytes]:
    """Return what a stored function, or a method of a stored class, names and does.

    The class's other functions that it names count too. Names of variables are left out.
    """
    members = {k: v for part in _parts(stored) if isinstance(part, dict) for k, v in part.items()}
    names, bytecode, due = set[str](), b"", [members.get(method) if method else stored]
    for function in due:
        for part in _parts(function):
            if isinstance(part, Pickled) and any(isinstance(each, bytes) for each in part.args):
                constants, used, *_ = (each for each in part.args if isinstance(each, tuple))
                new = texts_among((*constants, *used)) - names
                names |= new
                bytecode += next(each for each in part.args if isinstance(each, bytes))
                due += [members[name] for name in new if _is_users_function(members.get(name))]
    return names, bytecode


def _classes_by_name(stored: Any) -> Iterator[Pickled]:
    """Yield the user's classes that are stored by name.

    That is the class itself. If it is stored whole, it is its bases and any classes that it lists.
    """
    candidates = [stored]
    for part in _parts(stored):
        if isinstance(part, Pickled) and part.is_class:
            candidates += part.bases
        elif isinstance(part, list):
            candidates += [
                each for each in part if isinstance(each, Pickled) and each.kind[:1].isupper()
            ]
    for each in candidates:
        if isinstance(each, Pickled) and each.name and is_users_module(each.name.split(":")[0]):
            yield each


def _parts(stored: Any) -> Iterator[Any]:
    """Yield each value inside a pickled value once, apart from the globals of its functions."""
    seen, waiting = set(), [stored]
    while waiting:
        value = waiting.pop()
        if id(value) in seen or not isinstance(value, Pickled | dict | list | tuple):
            continue
        seen.add(id(value))
        yield value
        if isinstance(value, Pickled):
            waiting += [value.maker, value.args, value.state, *value.finishers]
        elif isinstance(value, dict):
            waiting += [
                part for key, part in value.items() if key not in ("globals", "__globals__")
            ]
        else:
            waiting += value


def _is_users_function(value: Any) -> bool:
    if not isinstance(value, Pickled):
        return False
    if value.name:
        return is_users_module(value.name.split(":")[0])
    # Users have folders called rllib too, so only the one inside Ray counts as RLlib's.
    file = (_source_file(value) or "/ray/rllib/").replace("\\", "/")
    return "/ray/rllib/" not in file or "/examples/" in file


def _source_file(value: Any, depth: int = 4) -> str | None:
    """Return the file name in the code of a function that is stored as bytecode."""
    if not isinstance(value, Pickled) or not depth:
        return None
    if any(isinstance(argument, bytes) for argument in value.args):  # a code object
        return next((argument for argument in value.args if isinstance(argument, str)), None)
    return next(filter(None, (_source_file(argument, depth - 1) for argument in value.args)), None)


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
        or "vector_entry_point" in repr(config.get("gym_env_vectorize_mode")).lower()
        or mapping_reads_episode(config.get("policy_mapping_fn"), modules)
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


def mapping_reads_episode(stored: Any, modules: Sequence[ModuleType]) -> bool:
    """Tell whether a stored mapping function looks at more than the agent's id."""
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
