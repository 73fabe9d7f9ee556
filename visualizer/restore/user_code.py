"""Import the user's modules, from the working directory too."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from visualizer.errors import UserError


def import_module(name: str, wanted_by: str) -> ModuleType:
    """Import a module by its name or its file's path. `wanted_by` starts an error message."""
    folder = Path.cwd()
    if name.endswith(".py"):
        file = Path(name).expanduser().resolve()
        folder, name = file.parent, file.stem
    for entry in (str(Path.cwd()), str(folder)):
        if entry not in sys.path:
            sys.path.insert(0, entry)
            importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise UserError(
                f"{wanted_by} needs module {name!r}, which imports {error.name!r}, which was not "
                "found. Install it, or pass --import with a module that does without."
            ) from error
        raise UserError(
            f"{wanted_by} needs module {name!r}, which was not found. Run from your project "
            "folder, or pass --import with the path of its .py file."
        ) from error


def import_name(reference: str, wanted_by: str) -> object:
    """Import the object that "module:name" refers to."""
    module, _, qualified = reference.rpartition(":")
    found: object = import_module(module, wanted_by)
    for part in qualified.split("."):
        if not hasattr(found, part):
            raise UserError(
                f"{wanted_by} needs {qualified!r} from module {module!r}, which has no such name. "
                "Put it back, or pass --env or --policy-map to do without."
            )
        found = getattr(found, part)
    return found
