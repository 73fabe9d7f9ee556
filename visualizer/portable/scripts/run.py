"""Import a file of the user's: a training script up to its training, and a plain module whole."""

import __future__

import ast
import importlib
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..errors import Flag, UserError, listed
from ..guard.changes import lasting
from ..guard.guards import around_script, rules_now
from ..guard.places import Rules
from ..guard.refusals import check_cause
from ..guard.scope import Scope
from ..patching import is_installed, replaced
from . import notebooks
from .failures import describe, expected_folder, naming_if_slow, place_in
from .old_imports import ModuleView, OldImports
from .placeholders import Placeholder
from .source import (
    code_of,
    files_of,
    is_main_guard,
    is_main_test,
    is_training_script,
    module_of,
    only_checks,
)
from .stops import Handed, TrainingBegins, stopping_at_training

_CHECKING = "__checking__"


class ScriptRun(NamedTuple):
    """What running a script has shown."""

    arguments: "str | None"  # None if its main guard was not entered
    folder: "Path | None"  # the folder that it must run in, if the working directory will not do
    handed: Handed


RUNS: "WeakKeyDictionary[ModuleType, ScriptRun]" = WeakKeyDictionary()


def import_file(
    name: str, arguments: "str | None", has_registered: "Callable[[], bool]"
) -> ModuleType:
    """Import the module `name`.

    Args:
        name: The module's dotted name.
        arguments: The command line of a module that the user named, with which a script's main
            guard is run. It is None for a module that a checkpoint or a reference names.
        has_registered: Tells whether the script has registered anything, so that a failure after
            that point is only a warning.
    """
    known = sys.modules.get(name)
    if known is not None:
        if arguments is None or known not in RUNS or RUNS[known].arguments == arguments:
            return known
        del sys.modules[name]
    with replaced(sys, dont_write_bytecode=True), lasting():
        files = files_of(name)
        if not files or (arguments is None and is_installed(files[-1])):
            return importlib.import_module(name)
        own = [each for each in files[:-1] if not is_installed(each)]
        if not (arguments or any(map(is_training_script, [files[-1], *own]))):
            with OldImports(files[-1], is_script=False):
                return importlib.import_module(name)
        parts = name.split(".")
        for package in (".".join(parts[:length]) for length in range(1, len(parts))):
            if package not in sys.modules:
                _run(package, None, has_registered)
        return _run(name, arguments, has_registered)


def _run(name: str, arguments: "str | None", has_registered: "Callable[[], bool]") -> ModuleType:
    """Run a script under guard. If it misses a file that lies near it, run it again from there."""
    spec = notebooks.find_notebook(name) or find_spec(name)
    if spec is None or not str(spec.origin).endswith((".py", notebooks.SUFFIX)):
        return importlib.import_module(name)
    file, imported = Path(str(spec.origin)), set(sys.modules)
    if arguments is None and is_installed(file):
        return importlib.import_module(name)
    script = _Script(spec, arguments, has_registered)
    folder = next(filter(None, (expected_folder(each, file) for each in script.errors)), None)
    if folder:
        # Its own modules may have worked out paths from the wrong folder.
        for new in set(sys.modules) - imported:
            if not is_installed(Path(vars(sys.modules[new]).get("__file__") or "<none>")):
                del sys.modules[new]
        again = _Script(spec, arguments, has_registered, folder)
        script = script if again.is_fatal and not script.is_fatal else again
    return script.conclude()


class _Script:
    """One attempt to run a script.

    Attributes:
        errors: What its statements raised.
        is_fatal: Whether the last of them came too early for the script to be of any use.
    """

    def __init__(
        self,
        spec: ModuleSpec,
        arguments: "str | None",
        has_registered: "Callable[[], bool]",
        folder: "Path | None" = None,
    ) -> None:
        self._has_registered, self._folder = has_registered, folder
        self._file, self._arguments = Path(str(spec.origin)), arguments
        self._module, self._handed = module_from_spec(spec), Handed(None, {}, None)
        self._scope = Scope(rules_now() or Rules(), self._file)
        self._imports = OldImports(self._file, is_script=True)
        self.errors: list[BaseException] = []
        self.is_fatal = False
        self._failed_checks: list[str] = []
        argv, code = [str(self._file), *self._words()], code_of(self._file)
        if isinstance(code, str):
            self._scope.held_back += notebooks.held_back(code)
            vars(self._module).update(display=print, get_ipython=Placeholder("IPython"))
        sys.modules[spec.name] = self._module
        try:
            guarded, imports = around_script(self._scope, argv), self._imports
            with stopping_at_training(), naming_if_slow(self._file), guarded, imports:
                os.chdir(str(folder or "."))
                self._run_statements(code)
        finally:
            sys.modules.pop(spec.name, None)

    def conclude(self) -> ModuleType:
        """Return the script's module and warn of what it could not do, or raise its error."""
        for error in self.errors:
            check_cause(error)
        if self.is_fatal:
            raise UserError(describe(self.errors[-1], self._file)) from self.errors[-1]
        module = self._module
        sys.modules[module.__name__] = module
        RUNS[module] = ScriptRun(self._arguments, self._folder, self._handed)
        package, _, last_part = module.__name__.rpartition(".")
        if package:
            setattr(sys.modules[package], last_part, module)
        for note in self._notes(self._scope.held_back, self._imports.missing):
            warnings.warn(note, stacklevel=2)
        return module

    def _words(self) -> "list[str]":
        try:
            return shlex.split(self._arguments or "")
        except ValueError as error:
            raise UserError(
                f"{Flag('import_args', self._arguments)} cannot be split into words: {error}. "
                "Quote them as in a shell."
            ) from error

    def _run_statements(self, code: "bytes | str") -> None:
        """Run the top-level statements one by one.

        This way, an exit inside a main guard ends only that statement.
        """
        try:
            tree = ast.parse(code, str(self._file))
            whole = compile(tree, self._file, "exec", dont_inherit=True)
        except SyntaxError as error:
            self.errors, self.is_fatal = [error], True
            return
        annotations = getattr(__future__, "annotations", None)
        flags = whole.co_flags & (annotations.compiler_flag if annotations else 0)
        vars(self._module)[_CHECKING] = self._checking
        for statement in tree.body:
            is_main = self._arguments is not None and is_main_guard(statement)
            part = _Rewriter(is_main).visit(_with_checks_marked(statement))
            part = ast.fix_missing_locations(module_of([part]))
            try:
                exec(compile(part, str(self._file), "exec", flags, True), vars(self._module))
                continue
            except TrainingBegins as training:
                self._handed = training.handed
            except (Exception, SystemExit) as error:
                if not isinstance(error, SystemExit) or error.code:
                    self.errors.append(error)
                    self.is_fatal = not (is_main or self._has_registered())
            if not is_main:
                return

    @contextmanager
    def _checking(self, line: int, names: "Sequence[str]") -> "Iterator[None]":
        """Go on after a check that fails for a reason that is ours, or that only training minds.

        That is so if we have skipped a command, or if the check reads no value of the script's own,
        as in `assert torch.cuda.is_available()`.
        """
        try:
            yield
        except (Exception, SystemExit) as error:
            check_cause(error)
            values = [vars(self._module)[name] for name in names if name in vars(self._module)]
            is_own = not values or not all(map(_is_library, values))
            has_skipped = any(each.startswith("`") for each in self._scope.held_back)
            if is_own and not has_skipped:
                raise
            self._failed_checks.append(place_in(self._file, line, self._file))

    def _notes(self, skipped: "list[str]", missing: "list[str]") -> "list[str]":
        failures = (describe(each, self._file) for each in self.errors)
        notes = [f"{each} Only what it had registered by then is used." for each in failures]
        if skipped:
            what = listed(list(dict.fromkeys(skipped)))
            notes.append(f"{self._file.name} was kept from changing or running: {what}.")
        if self._failed_checks:
            places = listed(list(dict.fromkeys(self._failed_checks)))
            notes.append(f"{self._file.name} went on after its check failed at {places}.")
        if missing:
            what = listed(list(dict.fromkeys(missing)))
            notes.append(
                f"{self._file.name} ran without these packages, which are not installed: {what}."
            )
        return notes


def _is_library(value: Any) -> bool:
    """Tell whether a name of the script stands for a library."""
    if isinstance(value, (ModuleView, Placeholder)):
        return True
    file = vars(value).get("__file__") if isinstance(value, ModuleType) else "."
    return file is None or is_installed(Path(file))


def _with_checks_marked(statement: Any) -> Any:
    """Put a statement that only checks something, or those in its blocks, under `_checking`."""
    if only_checks(statement):
        names = [each.id for each in ast.walk(statement) if isinstance(each, ast.Name)]
        marked: Any = ast.parse(f"with {_CHECKING}({statement.lineno}, {names}): pass").body[0]
        for node in ast.walk(marked):
            ast.copy_location(node, statement)
        marked.body = [statement]
        return marked
    if isinstance(statement, (ast.If, ast.With)):
        statement.body = list(map(_with_checks_marked, statement.body))
    return statement


class _Rewriter(ast.NodeTransformer):
    """Makes a main guard true, and keeps a bare `except` from swallowing `TrainingBegins`."""

    def __init__(self, opens_guard: bool) -> None:
        self._opens_guard = opens_guard

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        is_opened = self._opens_guard and is_main_test(node)
        return ast.Constant(True) if is_opened else self.generic_visit(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        if node.type is None or getattr(node.type, "id", "") == "BaseException":
            node.type = ast.parse("Exception, SystemExit", mode="eval").body
        return self.generic_visit(node)


def folder_for(modules: "Sequence[ModuleType]", error: "Exception | None" = None) -> "Path | None":
    """Return the folder that these scripts had to run in, or the one that would avoid `error`."""
    files = [Path(str(each.__file__)) for each in modules if getattr(each, "__file__", None)]
    folders = [expected_folder(error, file) for file in files]
    folders += [RUNS[module].folder for module in modules if module in RUNS]
    return next(filter(None, folders), None)
