"""The declaration of an analysis, and the list of them all. This imports nothing slow."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal, TypeVar

from visualizer.options.declaration import Options
from visualizer.options.playing import AnalysisOptions

# A line here gives an analysis its command, and lets `open` read its results.
ANALYSES = [
    "rollout",
    "check",
    "find",
    "evaluate",
    "explain",
    "shapley",
    "sweep",
    "crossplay",
    "schelling",
    "verify",
    "export",
]
ESTIMATE = ("value", "ci_low", "ci_high")  # the columns of a number with its interval
Kind = TypeVar("Kind")


@dataclass(frozen=True, kw_only=True)
class Command:
    """The declaration of an analysis, which stands as `COMMAND` in its module or package.

    A small analysis is one module. A larger one is a package, whose parts are imported only when
    they are needed: `analysis` has its `Analysis`, `result` its `Result`, `chart` its charts, and
    `files` any `Output` beyond the declared tables. If it keeps no results to resume or open, a
    function `perform(run, options)` takes the place of the `Analysis`.

    Attributes:
        package: The name of the module or package. Its last part is the name of the command.
        help: A sentence for `--help`.
        options: The options that it takes, besides those of loading.
        takes: What it is given: one `LoadedRun`, a `Field` of entrants, or a run for each trial.
        operands: The name and help of each positional argument, unless it takes one run. A name
            that starts with a star stands for any number of arguments.
        without: The options of loading, or of its own base classes, that do not apply to it.
        loading: The options of loading that its command line sets by itself.
        needs_env: Whether its command line fails for a run whose env is not registered.
        takes_recordings: Whether its command line also takes a save directory. Its part `recorded`
            then has the function `perform_on_recordings`.
        tables: The columns of each table that it writes, by the table's name.
        charts: For each chart, the tables that the function `NAME_chart` takes before run.json.
    """

    package: str
    help: str
    options: type[Options]
    takes: Literal["run", "entrants", "trials"] = "run"
    operands: Mapping[str, str] = field(default_factory=dict)
    without: tuple[str, ...] = ()
    loading: Mapping[str, Any] = field(default_factory=dict)
    needs_env: bool = True
    takes_recordings: bool = False
    tables: Mapping[str, Sequence[str]] = field(default_factory=dict)
    charts: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of the command, as users type it and as run.json stores it."""
        return self.package.rpartition(".")[2]

    def part(self, name: str) -> ModuleType:
        """Return one module of the package. If there is none, return that of the declaration."""
        home = import_module(self.package)
        has_part = hasattr(home, "__path__") and find_spec(f"{self.package}.{name}")
        return import_module(f"{self.package}.{name}") if has_part else home

    def subclasses(self, part: str, base: type[Kind]) -> list[type[Kind]]:
        """Return the subclasses of `base` that a part defines. The part may be a package."""
        modules = [home := self.part(part)]
        folders = getattr(home, "__path__", []) if home.__name__ != self.package else []
        modules += [
            import_module(e.name) for e in pkgutil.iter_modules(folders, f"{home.__name__}.")
        ]
        return [
            value
            for module in modules
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, base)
            if value.__module__ == module.__name__
        ]

    def draw(self, name: str, read: Callable[[str], Any], info: Mapping[str, Any]) -> Any:
        """Draw one of `charts`. `read` gives the table in a file, and `info` is run.json."""
        tables = (read(f"{table}.csv") for table in self.charts[name])
        return getattr(self.part("chart"), f"{name}_chart")(*tables, info)


def command_named(name: str) -> Command:
    """Return the declaration of one of `ANALYSES`."""
    command: Command = import_module(f"{__package__}.{name}").COMMAND
    return command


def keeps_results(name: str) -> bool:
    """Tell whether a command is an analysis whose folder can be resumed and opened."""
    return name in ANALYSES and issubclass(command_named(name).options, AnalysisOptions)
