"""Import a module of the user's, and note what it registers."""

import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import setitem
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..advice import advice_for, newer_game
from ..errors import Flag, UserError
from ..patching import find, replaced
from .run import import_file
from .source import as_module, is_file_name

# What was registered while each module was first imported.
REGISTRATIONS: "WeakKeyDictionary[ModuleType, list[Registration]]" = WeakKeyDictionary()


class Registration(NamedTuple):
    """A name that was registered, and a function that registers it again."""

    kind: str  # "env_creator" or "rllib_model" as in Tune's registry, or "gymnasium"
    name: str
    repeat: "Callable[[], object]"


def registered(category: str, name: str) -> Any:
    """Return what Tune's registry holds under "env_creator" or "rllib_model", or None."""
    # If the registry's module was never imported, nothing is registered.
    module = sys.modules.get("ray.tune.registry")
    if module and module._global_registry.contains(category, name):
        return module._global_registry.get(category, name)
    return None


def import_and_record(
    folder: Path, name: str, arguments: str, models: "dict[str, Any] | None" = None
) -> ModuleType:
    """Import a module that the user named. It may also register models by adding to `models`."""
    before, made = dict(sys.modules), []  # type: ignore[var-annotated]
    ids = find("gymnasium.envs:registry", "gym.envs:registry")
    with ExitStack() as stack:
        stack.enter_context(_recording_tune(made))
        stack.enter_context(_recording({} if models is None else models, "rllib_model", made))
        stack.enter_context(_recording(getattr(ids, "env_specs", ids or {}), "gymnasium", made))
        module = import_users_module(name, f"{Flag('imports')}", arguments, made)
    for new in [key for key, each in list(sys.modules.items()) if before.get(key) is not each]:
        if new == name or folder_of(sys.modules[new]) == folder:
            REGISTRATIONS[sys.modules[new]] = made
    return module


def _recording_tune(made: "list[Registration]") -> Any:
    from ray.tune.registry import _global_registry as registry

    register = registry.register

    def record(category: str, key: str, value: Any) -> None:
        register(category, key, value)
        made.append(Registration(category, key, partial(register, category, key, value)))

    return replaced(registry, register=record)


@contextmanager
def _recording(registry: Any, kind: str, made: "list[Registration]") -> "Iterator[None]":
    before = dict(registry)
    yield
    changed = (item for item in registry.items() if before.get(item[0]) is not item[1])
    made += [Registration(kind, item[0], partial(setitem, registry, *item)) for item in changed]


def registrations_of(module: ModuleType) -> "list[Registration]":
    """Return what was registered while a module of the user's was imported."""
    return REGISTRATIONS.get(module, [])


def folder_of(module: ModuleType) -> "Path | None":
    """Return the entry of the search path that a module came from."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return None
    locations = spec.submodule_search_locations
    # A namespace package would recompute its folders from the current search path.
    path = spec.origin if spec.has_location else next(iter(vars(locations).get("_path", ())), None)
    levels = spec.name.count(".") + bool(locations and spec.has_location)
    parents = Path(path).parents if path else ()
    return parents[levels] if levels < len(parents) else None


def import_users_module(
    name: str, wanted_by: str, arguments: "str | None" = None, made: "Sequence[Registration]" = ()
) -> ModuleType:
    """Import a module, from the working directory too. `wanted_by` starts an error message."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
        importlib.invalidate_caches()
    try:
        return import_file(name, arguments, lambda: bool(made))
    except ModuleNotFoundError as error:
        if newer_game(str(error.name)):
            raise UserError(f"{wanted_by} needs {error.name}. {advice_for(error)}") from error
        if not f"{name}.".startswith(f"{error.name}."):
            raise UserError(
                f"{wanted_by} needs module {name!r}, which imports {error.name!r}, which was not "
                f"found. Install it, or pass {Flag('python')} with an interpreter that has it."
            ) from error
        raise UserError(
            f"{wanted_by} needs module {name!r}, which was not found. Run from your project "
            f"folder, or pass {Flag('imports')} with the path of its .py file."
        ) from error


def import_from_file(file: Path, wanted_by: str) -> ModuleType:
    """Import a file from any folder."""
    folder, name = as_module(file)
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    module = import_users_module(name, wanted_by)
    if Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise UserError(
            f"{wanted_by} needs {file}, but the name {name!r} belongs to another module that "
            "is imported already. Rename the file."
        )
    return module


def imported_file(name: str, wanted_by: str = "") -> Path:
    """Return the full path of a file that the user named, or refuse one that is missing."""
    file = Path(name).expanduser().resolve()
    if not file.is_file():
        raise UserError(
            f"{wanted_by or Flag('imports', name)}: there is no file {file}. Check the path."
        )
    return file


def import_name(reference: str, wanted_by: str, from_file: Any = import_from_file) -> Any:
    """Import the object that "module:name" or "file.py:name" refers to."""
    module, _, qualified = reference.rpartition(":")
    if is_file_name(module):
        found: object = from_file(imported_file(module, wanted_by), wanted_by)
    else:
        found = import_users_module(module, wanted_by)
    for part in qualified.split("."):
        if not hasattr(found, part):
            raise UserError(
                f"{wanted_by} needs {qualified!r} from module {module!r}, which has no such name. "
                f"Restore that name, or pass {Flag('env')} or {Flag('policy_map')} so that it is "
                "not needed."
            )
        found = getattr(found, part)
    return found
