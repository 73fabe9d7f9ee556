"""Find the files that a run has lost, in the user's project."""

import os
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath
from types import ModuleType
from typing import Any

from .errors import Flag, listed
from .project_folders import exists, folders_under
from .scripts.run import RUNS

_ABSOLUTE = re.compile(r"(/|~/|[A-Za-z]:[/\\]|\\\\)[^\n\0]+")


def moved_paths(
    env_config: "Mapping[str, Any]", scripts: "Sequence[ModuleType]", given: "Collection[str]" = ()
) -> "dict[str, Any]":
    """Return new values for the settings that hold paths of the machine that trained the run.

    Args:
        env_config: The env config to play with.
        scripts: The user's imported modules.
        given: The keys that the user has set, which stay as they are.
    """
    files = [getattr(each, "__file__", None) for each in scripts]
    homes = [Path(each).parent for each in files if each and "-packages" not in each]
    finder = _Finder(list(dict.fromkeys([Path.cwd(), *homes])))
    scripts_own = next((RUNS[e].handed.env_config for e in reversed(scripts) if e in RUNS), {})
    found = {
        key: finder.mended(value, scripts_own.get(key), str(key))
        for key, value in env_config.items()
        if key not in given
    }
    return {key: value for key, value in found.items() if value is not env_config[key]}


class _Finder:
    def __init__(self, tops: "list[Path]") -> None:
        self._tops = tops

    def mended(self, value: Any, scripts_own: Any, key: str) -> Any:
        """Return `value` with the paths in it replaced. If none is, return that very object."""
        if type(value) in (dict, list, tuple):
            parts, own = _parts(value), _parts(scripts_own)
            new = {k: self.mended(part, own.get(k), f"{key}.{k}") for k, part in parts.items()}
            if all(new[k] is parts[k] for k in parts):
                return value
            return new if isinstance(value, dict) else type(value)(new.values())
        text = str(value) if isinstance(value, (str, PurePath)) else ""
        if not _ABSOLUTE.fullmatch(text) or exists(text):
            return value
        path = self._from_script(text, scripts_own) or self._from_project(text, key)
        if path is None:
            return value
        warnings.warn(
            f"The run's {key} is {text}, which is not here, so {os.path.relpath(path)} is used.",
            stacklevel=2,
        )
        ending = os.sep if text.endswith(("/", "\\")) else ""
        return f"{path}{ending}" if isinstance(value, str) else path

    def _from_script(self, text: str, scripts_own: Any) -> "Path | None":
        if not (isinstance(scripts_own, (str, PurePath)) and exists(str(scripts_own))):
            return None
        path = Path(scripts_own).expanduser().absolute()
        # The script may name another file by now. The project's own folder often has a new name.
        return path if _shared_ending(text, path) or path.resolve() in self._tops else None

    def _from_project(self, text: str, key: str) -> "Path | None":
        name = PureWindowsPath(text).name  # It understands both kinds of separator.
        folders = (folder for top in self._tops for folder in folders_under(top)) if name else ()
        found = {(each / name).resolve(): each / name for each in folders if exists(each / name)}
        longest = max((_shared_ending(text, each) for each in found.values()), default=0)
        best = [each for each in found.values() if _shared_ending(text, each) == longest]
        if len(best) > 1:  # This is no error, since the env may only write there.
            warnings.warn(
                f"The run's {key} is {text}, which is not here. Several files end in the same way: "
                f"{listed([os.path.relpath(each) for each in best], 5)}. If the env needs one, "
                f"choose it with {Flag('env_config')}.",
                stacklevel=2,
            )
        return best[0] if len(best) == 1 else None


def _parts(value: Any) -> "dict[Any, Any]":
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def _shared_ending(text: str, path: Path) -> int:
    """Return how many of their last parts two paths have in common."""
    pairs = zip(PureWindowsPath(text).parts[::-1], path.parts[::-1])
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
