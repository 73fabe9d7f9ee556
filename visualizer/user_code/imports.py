"""Import the user's modules, and keep those of different projects apart.

Two projects may both have a train.py, and both register "my_env". Python's module cache and the
registries have only one place for each name, so a run's own modules and registrations are put there
before its code is used.
"""

import importlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from visualizer.portable.envs.camera import silence_pygame
from visualizer.portable.patching import is_installed
from visualizer.portable.scripts.imports import (
    REGISTRATIONS,
    folder_of,
    import_and_record,
    import_from_file,
    imported_file,
    registrations_of,
)
from visualizer.portable.scripts.run import RUNS
from visualizer.portable.scripts.source import (
    as_module,
    files_that_may_register,
    is_file_name,
)
from visualizer.portable.scripts.stops import TrainingBegins, is_script_running
from visualizer.user_code.registrations import BUILDERS, local_registrations

# Modules that made way for another project's modules of the same name, by their folder.
_set_aside: dict[Path, dict[str, ModuleType]] = defaultdict(dict)
# The content of each file at the time when `import_path` last gave its module.
_contents: WeakKeyDictionary[ModuleType, bytes] = WeakKeyDictionary()


class UserCode:
    """The modules that the user named for one run, and what they registered.

    Attributes:
        imports: What the user named.
        arguments: The command line of the last of those.
        modules: The imported modules.
    """

    def __init__(self, imports: Sequence[str] = (), arguments: str | None = None) -> None:
        """Import each of `imports`, which are names of modules or paths of files.

        A training script is run only as far as its registrations. The last import gets `arguments`.
        """
        # The training script that is being imported has begun to replay its own run.
        if is_script_running():
            raise TrainingBegins
        silence_pygame()
        self.imports, self.arguments = imports, arguments
        places = [locate(name) for name in imports]
        self._folders = list(dict.fromkeys([*(folder for folder, _ in places), Path.cwd()]))
        self._named = {name.partition(".")[0] for _, name in places}
        self._imports = [
            (*each, (arguments or "") if each is places[-1] else "") for each in places
        ]
        self.modules: list[ModuleType] = []
        self._registered: dict[object, object] = {}
        self.activate()
        for each in self._imports:
            self.modules.append(import_and_record(*each, BUILDERS))
        self.activate()

    def register_again(self) -> bool:
        """Run those modules again that the user imported themselves. Tell whether there are any.

        Ray loses all registrations when it shuts down, and an import does not run a main guard.
        """
        pairs = zip(self.modules, self._imports, strict=True)
        unseen = [(module, each) for module, each in pairs if module not in REGISTRATIONS]
        for module, each in unseen:
            REGISTRATIONS[module] = []
            if (file := getattr(module, "__file__", None)) and not is_installed(Path(file)):
                with _importing_anew([Path(file), *files_that_may_register(Path(file))]):
                    again = import_and_record(*each, BUILDERS)
                REGISTRATIONS[module] = REGISTRATIONS[again]
                if again in RUNS:
                    RUNS[module] = RUNS[again]
        return bool(unseen)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Activate this run's modules for a block, and again after it has imported others."""
        self.activate()
        try:
            yield
        finally:
            self.activate()

    def activate(self) -> None:
        """Put this run's modules and registrations in place of those of any other run."""
        for folder in reversed(self._folders):
            _bring_forward(folder, self._named)
        if not self.modules:
            return
        own = [each for each in list(REGISTRATIONS) if folder_of(each) in self._folders]
        loaded = [each for each in own if sys.modules.get(each.__name__) is each]
        latest = {each[:2]: each for e in [*loaded, *self.modules] for each in registrations_of(e)}
        held = local_registrations()
        for key, registration in latest.items():
            # Tune pickles whatever is registered, which is slow.
            if key not in held or self._registered.get(key) != (registration, held[key]):
                registration.repeat()
                self._registered[key] = registration, local_registrations().get(key)


@contextmanager
def _importing_anew(files: Sequence[Path]) -> Iterator[None]:
    """Let the block run these files again. The modules that the user holds stay as they are."""
    held = {
        name: module
        for name, module in list(sys.modules.items())
        if Path(getattr(module, "__dict__", {}).get("__file__") or "") in files
    }
    for name in held:
        del sys.modules[name]
    try:
        yield
    finally:
        for name, module in held.items():
            # A class that only the main guard defines must be found under the module's name.
            vars(module).update(vars(sys.modules.get(name, module)) | vars(module))
        sys.modules.update(held)


def module_name(name: str) -> str:
    """Return the name of the module that one of the user's imports stands for."""
    return as_module(Path(name).expanduser().resolve())[1] if is_file_name(name) else name


def locate(name: str) -> tuple[Path, str]:
    """Return the folder to import from, and the module's name."""
    return as_module(imported_file(name)) if is_file_name(name) else (Path.cwd(), name)


def import_path(file: Path, wanted_by: str) -> ModuleType:
    """Import a .py file from any folder. If it was edited since the last call, import it anew."""
    folder, name = as_module(file)
    _bring_forward(folder, {name.partition(".")[0]})
    content, known = file.read_bytes(), sys.modules.get(name)
    if known and _contents.get(known, content) != content:
        del sys.modules[name]
    module = import_from_file(file, wanted_by)
    _contents[module] = content
    return module


def _bring_forward(folder: Path, named: set[str]) -> None:
    """Make imports find the modules in `folder`, and not another project's with the same names."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    own = _set_aside[folder]
    provided = {name for name in _imported_names_in(folder) if not _comes_from(folder, name)}
    starts = tuple(provided)
    similar = [name for name in sys.modules if name.startswith(starts)] if starts else []
    for name in (each for each in similar if each.partition(".")[0] in provided):
        home = folder_of(sys.modules[name])
        is_named = name.partition(".")[0] in named
        if (
            home
            and home != folder
            and (home in _set_aside or (is_named and not is_installed(home)))
        ):
            _set_aside[home][name] = sys.modules.pop(name)
    for name in [name for name in own if name not in sys.modules]:
        sys.modules[name] = own.pop(name)


def _comes_from(folder: Path, name: str) -> bool:
    """Tell whether a module and all inside it are from `folder`. A namespace package may not be."""
    module = sys.modules.get(name)
    return bool(module and getattr(module, "__file__", None) and folder_of(module) == folder)


def _imported_names_in(folder: Path) -> set[str]:
    """Return the names of the modules and packages in `folder` that are already imported."""
    try:
        return {
            name
            for entry in folder.iterdir()
            if (name := module_name(str(entry)) if entry.suffix == ".ipynb" else entry.stem)
            in sys.modules
            and (is_file_name(entry.name) or any(entry.glob("*.py")))
        }
    except OSError:  # The folder was removed, but its modules are still imported.
        return {name.partition(".")[0] for name in _set_aside[folder]}
