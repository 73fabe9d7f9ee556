"""Import a file of the user's: a training script under guard, and a plain module as it is."""

import __future__

import ast
import importlib
import shlex
import sys
import traceback
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from ...errors import Flag, UserError, listed
from ...system.patching import is_installed, replaced
from .old_imports import OldImports
from .side_effects import SideEffectGuard
from .source import (
    is_main_guard,
    is_main_test,
    is_training_script,
    module_of,
)
from .stops import TrainingBegins, stopping_at_training

# The arguments that each script was run with, or None if its main guard was not entered.
_arguments: "WeakKeyDictionary[ModuleType, str | None]" = WeakKeyDictionary()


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
        if arguments is None or _arguments.get(known, arguments) == arguments:
            return known
        del sys.modules[name]
    with replaced(sys, dont_write_bytecode=True):
        spec = find_spec(name)
        if spec is None or not str(spec.origin).endswith(".py"):
            return importlib.import_module(name)
        file = Path(str(spec.origin))
        if arguments is None and is_installed(file):
            return importlib.import_module(name)
        if arguments or is_training_script(file):
            return _Script(spec, arguments, has_registered).run()
        with OldImports(file, is_script=False).active():
            return importlib.import_module(name)


class _Script:
    def __init__(
        self, spec: ModuleSpec, arguments: "str | None", has_registered: "Callable[[], bool]"
    ) -> None:
        self._has_registered = has_registered
        self._file, self._arguments = Path(str(spec.origin)), arguments
        self._module = module_from_spec(spec)
        self._failures: list[str] = []

    def run(self) -> ModuleType:
        guard, imports = SideEffectGuard(self._file), OldImports(self._file, is_script=True)
        name, argv = self._module.__name__, [str(self._file), *self._words()]
        sys.modules[name] = self._module
        try:
            with stopping_at_training(), guard.active(argv), imports.active():
                self._run_statements()
        except BaseException:
            sys.modules.pop(name, None)
            raise
        _arguments[self._module] = self._arguments
        package, _, last_part = name.rpartition(".")
        if package:
            setattr(sys.modules[package], last_part, self._module)
        for note in self._notes(guard.skipped, imports.missing):
            warnings.warn(note, stacklevel=2)
        return self._module

    def _words(self) -> "list[str]":
        try:
            return shlex.split(self._arguments or "")
        except ValueError as error:
            raise UserError(
                f"{Flag('import_args', self._arguments)} cannot be split into words: {error}. "
                "Quote them as in a shell."
            ) from error

    def _run_statements(self) -> None:
        """Run the top-level statements one by one.

        This way, an exit inside a main guard ends only that statement.
        """
        tree = ast.parse(self._file.read_bytes(), str(self._file))
        whole = compile(tree, self._file, "exec", dont_inherit=True)
        annotations = getattr(__future__, "annotations", None)
        flags = whole.co_flags & (annotations.compiler_flag if annotations else 0)
        for statement in tree.body:
            is_main = self._arguments is not None and is_main_guard(statement)
            part = ast.fix_missing_locations(module_of([_Rewriter(is_main).visit(statement)]))
            try:
                exec(compile(part, str(self._file), "exec", flags, True), vars(self._module))
                continue
            except TrainingBegins:
                pass
            except (Exception, SystemExit) as error:
                failure = self._describe(error)
                if failure and not (is_main or self._has_registered()):
                    raise UserError(failure) from error
                self._failures += [failure] if failure else []
            if not is_main:
                return

    def _describe(self, error: BaseException) -> "str | None":
        """Return where and why the script ended early, or None if it ended normally."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if Path(f.filename) == self._file or not _is_installed(f)]
        place = f"line {own[-1].lineno}" if own else "its start"
        if own and Path(own[-1].filename) != self._file:
            place += f" of {Path(own[-1].filename).name}"
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, UserError):
            cause = str(error)
        elif isinstance(error, SystemExit):
            if not error.code:
                return None
            cause = f"it exited with {error.code!r}"
        return (
            f"{self._file.name} stopped at {place}: {cause.rstrip('.')}. If it takes arguments, "
            f"pass those that it was trained with, as in {Flag('import_args', '--agents 3')}."
        )

    def _notes(self, skipped: "list[str]", missing: "list[str]") -> "list[str]":
        notes = [f"{each} Only what it had registered by then is used." for each in self._failures]
        if skipped:
            what = listed(list(dict.fromkeys(skipped)))
            notes.append(f"{self._file.name} was kept from changing or running: {what}.")
        if missing:
            what = listed(list(dict.fromkeys(missing)))
            notes.append(
                f"{self._file.name} ran without these packages, which are not installed: {what}."
            )
        return notes


def _is_installed(frame: traceback.FrameSummary) -> bool:
    return is_installed(Path(frame.filename))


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
