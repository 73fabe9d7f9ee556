"""What an analysis tells the command line and the API about itself. This imports nothing slow."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Literal, TypeVar

from visualizer.options.playing import AnalysisOptions

Kind = TypeVar("Kind")


@dataclass(frozen=True, kw_only=True)
class Command:
    """The declaration of an analysis, which stands as `COMMAND` in its package's `__init__`.

    The rest of the package is imported when it is needed. The module `analysis` defines its
    `Analysis`, the module `result` its `Result`, and `files` one or more subclasses of `Output`.

    Attributes:
        package: The name of the package. Its last part is the name of the command.
        help: A sentence for `--help`.
        options: The options that it takes, besides those of loading.
        takes: What its `Analysis` is given: one `LoadedRun`, a `Field` of entrants, or `Trial`s.
        operands: The name and help of each positional argument, unless it takes one run. A name
            that starts with a star stands for any number of arguments.
        without: The options of loading, or of its own base classes, that do not apply to it.
    """

    package: str
    help: str
    options: type[AnalysisOptions]
    takes: Literal["run", "entrants", "trials"] = "run"
    operands: Mapping[str, str] = field(default_factory=dict)
    without: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The name of the command, as users type it and as run.json stores it."""
        return self.package.rpartition(".")[2]

    def subclasses(self, part: str, base: type[Kind]) -> list[type[Kind]]:
        """Return the subclasses of `base` that one module or subpackage of the package defines."""
        modules = [import_module(name := f"{self.package}.{part}")]
        inner = pkgutil.iter_modules(getattr(modules[0], "__path__", []), f"{name}.")
        modules += [import_module(each.name) for each in inner]
        return [
            value
            for module in modules
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, base)
            if value.__module__ == module.__name__
        ]
