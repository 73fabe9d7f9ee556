"""Say what to do about an exception in the user's code, where its cause is plain to see."""

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from .errors import Flag
from .patching import is_installed


def advice_for(error: "BaseException | None") -> str:
    """Return the fix for a missing file or a changed library. For other causes it is empty."""
    if isinstance(error, FileNotFoundError):
        return (
            "Your code needs that file. Put it back, or start the replay in the folder that "
            f"training was started in. If a setting names it, use {Flag('env_config')}."
        )
    newer = newer_game(str(error))
    if newer or is_library_change(error):
        use = (
            f"{newer} is installed: use that, whose rules may differ, or pass" if newer else "Pass"
        )
        return (
            f"The code was written for other libraries than those installed here. {use} "
            f"{Flag('python')} with the interpreter that trained the run."
        )
    return ""


def is_library_change(error: "BaseException | None") -> bool:
    """Tell whether the code asked a library for something that it does not have."""
    if isinstance(error, ModuleNotFoundError):
        return True
    if isinstance(error, ImportError):
        return bool(error.path) and is_installed(Path(str(error.path)))
    if not isinstance(error, AttributeError):
        return False
    owner = getattr(error, "obj", None)
    if not isinstance(owner, ModuleType):
        owner = sys.modules.get(type(owner).__module__)
    # NumPy names no owner, but raises the error in a function of its own.
    last = traceback.extract_tb(error.__traceback__)[-1:]
    files = [getattr(owner, "__file__", ""), *(f.filename for f in last if f.name == "__getattr__")]
    return any("-packages" in str(file) for file in files)


@contextmanager
def advising() -> "Iterator[None]":
    """Add the advice, if there is any, as a note to an exception that leaves the block."""
    try:
        yield
    except Exception as error:
        advice = advice_for(error) or advice_for(error.__cause__)
        if advice and advice not in getattr(error, "__notes__", ()):
            error.add_note(advice)
        raise


def newer_game(text: str) -> "str | None":
    """Return the installed version of a PettingZoo game, if `text` names another version."""
    for stem, version in re.findall(r"([a-z]\w*)(_v\d+)\b", text):
        installed = installed_game(stem)
        if installed and not installed.endswith(version):
            return installed
    return None


def installed_game(stem: str) -> "str | None":
    """Return the module of a PettingZoo game, such as mpe2.simple_tag_v4 for "simple_tag"."""
    for package in ("mpe2", "pettingzoo"):
        spec = find_spec(package)
        for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
            for file in sorted([*folder.glob("*_v*.py"), *folder.glob("*/*_v*.py")], reverse=True):
                if file.stem.rpartition("_v")[0] == stem:
                    return ".".join(file.relative_to(folder.parent).with_suffix("").parts)
    return None
