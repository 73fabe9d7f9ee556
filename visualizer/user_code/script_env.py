"""What the user's scripts say about their env: which one it is, and how its code must be run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from visualizer.portable.scripts.failures import expected_folder
from visualizer.portable.scripts.old_imports import OldImports
from visualizer.portable.scripts.run import RUNS
from visualizer.user_code.imports import registrations_of


class ScriptEnv(NamedTuple):
    """The env of a script."""

    env: Any  # a name or a class
    config: dict[str, Any]
    origin: str  # how we know, in words that continue "the env that"


def env_of(modules: Sequence[ModuleType]) -> ScriptEnv | None:
    """Return the env that a script hands to training, or else the only one that is registered."""
    for module in reversed(modules):
        if (run := RUNS.get(module)) and run.env:
            return ScriptEnv(run.env, run.env_config, f"{file_name(module)} trains on")
    for kind in ("env_creator", "gymnasium"):
        found = {each.name: m for m in modules for each in registrations_of(m) if each.kind == kind}
        if len(found) == 1:
            ((name, module),) = found.items()
            config = RUNS[module].env_config if module in RUNS else {}
            return ScriptEnv(name, config, f"{file_name(module)} registers")
        if found:
            break
    return None


def file_name(module: ModuleType) -> str:
    """Return the name by which a message mentions a module of the user's."""
    name = os.path.basename(getattr(module, "__file__", None) or "__init__.py")  # noqa: PTH119
    return module.__name__ if name == "__init__.py" else name


@dataclass(frozen=True)
class Surroundings:
    """Runs an env's code as its script was run: with imports such as `gym`, and in its folder."""

    folder: Path | None = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Run a block in these surroundings."""
        with (
            OldImports(Path(), is_script=False).active(),
            chdir(self.folder) if self.folder else nullcontext(),
        ):
            yield

    @classmethod
    def of(cls, modules: Sequence[ModuleType], error: Exception | None = None) -> "Surroundings":
        """Return the surroundings that the scripts needed, or those that would avoid `error`."""
        files = [Path(str(each.__file__)) for each in modules if getattr(each, "__file__", None)]
        folders = [expected_folder(error, file) for file in files]
        folders += [RUNS[module].folder for module in modules if module in RUNS]
        return cls(next(filter(None, folders), None))
