"""Find out which of RLlib's methods a user's class overrides."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.rebuild import rebuild

_LIBRARIES = ("ray", "torch", "builtins", "abc", "typing", "tensorflow", "keras")
# Their classes are parts of stored values, and take no part in choosing actions.
_PLAIN_DATA = {*sys.stdlib_module_names, "gym", "gymnasium", "numpy", "cloudpickle", "visualizer"}


class Overrides(NamedTuple):
    """What is known about a stored class."""

    methods: frozenset[str] = frozenset()
    unknown: str | None = None  # why the class, or one of its bases, could not be looked at


def is_users_module(name: str) -> bool:
    """Tell a user's module from a library's. RLlib's examples count as the user's."""
    return name.partition(".")[0] not in _LIBRARIES or ".examples." in name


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


def texts_in(stored: Any) -> set[str]:
    """Return the names and other texts in the bytecode of a stored function or class."""
    tuples = (part for part in _parts(stored) if isinstance(part, tuple))
    return {each for part in tuples for each in part if isinstance(each, str)}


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
