"""Let code that was written for an older Ray, or for training, get past its imports."""

import builtins
import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..patching import find, is_users
from .placeholders import TRACKERS, Placeholder, is_within
from .source import PROJECT_DEPTH, expects_failure

_MOVED_MODULES = {
    "gym": "gymnasium",
    "ray.rllib.agents": "ray.rllib.algorithms",
    "ray.rllib.env.atari_wrappers": "ray.rllib.env.wrappers.atari_wrappers",
    "ray.rllib.env.group_agents_wrapper": "ray.rllib.env.wrappers.group_agents_wrapper",
    "ray.rllib.env.pettingzoo_env": "ray.rllib.env.wrappers.pettingzoo_env",
    "ray.rllib.evaluation.sample_batch": "ray.rllib.policy.sample_batch",
    "ray.rllib.examples.env": "ray.rllib.examples.envs.classes",
    "ray.rllib.examples.models": "ray.rllib.examples._old_api_stack.models",
    "ray.rllib.examples.policy": "ray.rllib.examples._old_api_stack.policy",
    "ray.rllib.examples.rl_module": "ray.rllib.examples.rl_modules.classes",
    "ray.rllib.models.extra_spaces": "ray.rllib.utils.spaces.simplex",
    "ray.rllib.utils.space_utils": "ray.rllib.utils.spaces.space_utils",
    "ray.rllib.utils.tf_ops": "ray.rllib.utils.tf_utils",
    "ray.rllib.utils.torch_ops": "ray.rllib.utils.torch_utils",
    "ray.rllib.utils.types": "ray.rllib.utils.typing",
    "ray.tune.suggest": "ray.tune.search",
}
_MOVED_NAMES = {
    "MultiAgentRLModule": "ray.rllib.core.rl_module.multi_rl_module.MultiRLModule",
    "MultiAgentRLModuleSpec": "ray.rllib.core.rl_module.multi_rl_module.MultiRLModuleSpec",
    "ParallelPettingZooEnv": "ray.rllib.env.wrappers.pettingzoo_env.ParallelPettingZooEnv",
    "PettingZooEnv": "ray.rllib.env.wrappers.pettingzoo_env.PettingZooEnv",
    "SingleAgentRLModuleSpec": "ray.rllib.core.rl_module.rl_module.RLModuleSpec",
}


class ModuleView:
    """A module under its old name, with placeholders for the names that it no longer has."""

    def __init__(self, name: str) -> None:
        vars(self).update(_name=name, _module=_todays_module(name))

    def __reduce__(self) -> "tuple[Any, ...]":
        return ModuleView, (self._name,)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._module or Placeholder(self._name), name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            return getattr(self._module, name)
        full_name = f"{self._name}.{name}"
        if is_within(full_name, *TRACKERS):
            return Placeholder(full_name)
        # Ray raises many kinds of exception for names that it has retired.
        with suppress(Exception):
            found = getattr(self._module, name)
            return ModuleView(full_name) if _is_named(found, full_name) else found
        if name in _MOVED_NAMES:
            return find(":".join(_MOVED_NAMES[name].rsplit(".", 1)))
        is_module = _todays_module(full_name) or (self._module is None and name.islower())
        return ModuleView(full_name) if is_module else Placeholder(full_name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Act as a function, for a name in a removed module that turns out to be one."""
        return Placeholder(self._name)(*args, **kwargs)


def _is_named(value: Any, name: str) -> bool:
    return isinstance(value, ModuleType) and value.__name__ in (name, _new_name(name))


def _new_name(name: str) -> str:
    moved = (new + name[len(old) :] for old, new in _MOVED_MODULES.items() if is_within(name, old))
    return next(moved, name)


def _todays_module(name: str) -> "ModuleType | None":
    for each in (name, _new_name(name)):
        with suppress(Exception):
            return importlib.import_module(each)
    return None


class OldImports:
    """Provides a substitute for each import in the user's files that would fail.

    Attributes:
        missing: The packages other than Ray that were replaced by placeholders.
    """

    def __init__(self, file: Path, *, is_script: bool) -> None:
        """Serve `file` and what it imports.

        A plain module gets substitutes only for Ray and gym.
        """
        self.missing: list[str] = []
        self._file, self._is_script = file, is_script

    def __enter__(self) -> None:
        """Provide substitutes for the imports in the block."""
        self._real, vars(builtins)["__import__"] = builtins.__import__, self._import

    def __exit__(self, *exception: object) -> None:
        vars(builtins)["__import__"] = self._real

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: "Sequence[str] | None" = (),
        level: int = 0,
    ) -> Any:
        importer, top = sys._getframe(1), name.partition(".")[0]  # noqa: SLF001
        is_served = not level and (self._is_script or top in ("gym", "ray"))
        if not is_served or globals is None or not is_users(importer, self._file):
            return self._real(name, globals, locals, fromlist, level)
        bound, names = name if fromlist else top, set(fromlist or ()) - {"*"}
        if self._is_script and any(is_within(f"{name}.{n}", *TRACKERS) for n in names or [""]):
            return ModuleView(bound) if find_spec(top) and top not in TRACKERS else _none(bound)
        try:
            module = self._real(name, globals, locals, fromlist, level)
        except Exception as error:
            if expects_failure(Path(importer.f_code.co_filename), importer.f_lineno):
                raise
            return self._replacement(name, bound, fromlist or (), error)
        if top != "ray" or (fromlist and not names):
            return module
        if all(hasattr(module, each) for each in names):
            return ModuleView(bound) if self._is_script else module
        is_expected = expects_failure(Path(importer.f_code.co_filename), importer.f_lineno)
        return module if is_expected else ModuleView(bound)

    def _replacement(self, name: str, bound: str, names: "Sequence[str]", error: Exception) -> Any:
        top = name.partition(".")[0]
        absent = error.name if isinstance(error, ModuleNotFoundError) else None
        if top == "ray" or top == absent == "gym":
            return (_todays_module(name) or _none(name)) if "*" in names else ModuleView(bound)
        if not self._is_script or not absent:
            raise error
        if absent == top and self._find_in_project(top):
            return self._real(name, {}, {}, names, 0)
        if absent != top and not _is_library(top):
            raise error
        self.missing.append(absent)
        return _none(bound, absent)

    def _find_in_project(self, package: str) -> bool:
        """Look for `package` in the folders above the script, and add it to the search path."""
        for folder in list(self._file.parents)[1:PROJECT_DEPTH]:
            if (folder / f"{package}.py").is_file() or any((folder / package).glob("*.py")):
                sys.path.append(str(folder))
                return True
        return False


def _is_library(package: str) -> bool:
    spec = find_spec(package)
    return spec is not None and "-packages" in str(spec.origin or spec.submodule_search_locations)


def _none(name: str, missing: "str | None" = None) -> Any:
    """Return a placeholder that any import statement accepts, including `import *`."""
    placeholder = Placeholder(name, missing)
    vars(placeholder)["__all__"] = ()
    return placeholder
