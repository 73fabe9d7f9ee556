"""The guard around a training script, and the lighter one around a run's callbacks."""

import glob
import os
import pathlib
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from ...system.patching import replaced
from . import audit, leftovers
from .files import FileSubstitutes
from .overlay import Overlay, scratch
from .programs import ProgramSubstitutes
from .scope import Scope

# Python's own import machinery calls these, and must see the real files.
_UNTOUCHED = (
    "posix",
    "nt",
    "_io",
    "_sqlite3",
    "importlib._bootstrap_external",
    "_frozen_importlib_external",
)


class Guard:
    """Redirects the writes and skips the programs of a scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self._overlay = scope, Overlay()
        self._programs = ProgramSubstitutes(scope)
        self._places: list[tuple[dict[Any, Any], Any, Any]] | None = None

    @contextmanager
    def active(self) -> "Iterator[None]":
        """Guard the code in the block."""
        if self._places is None:
            patches = [
                *FileSubstitutes(self.scope, self._overlay).patches(),
                *self._programs.patches(),
            ]
            self._places = list(_references_to(patches))
        for namespace, name, patch in self._places:
            namespace[name] = patch
        try:
            with self._programs.for_popen(), replaced(self.scope, is_open=True):
                audit.watch(self.scope)
                yield
        finally:
            for namespace, name, patch in self._places:
                namespace[name] = patch.__wrapped__

    @contextmanager
    def around_script(self, argv: "list[str]") -> "Iterator[None]":
        """Guard a script, which sees `argv`, and all that it leaves behind."""
        scope = self.scope
        contexts = (
            leftovers.own_streams(argv),
            leftovers.no_lasting_processes(scope),
            leftovers.no_lasting_threads(scope),
            leftovers.no_exit_handlers(scope),
            leftovers.no_lasting_logs(scope, self._overlay),
            replaced(tempfile, tempdir=str(scratch())),
            self.active(),
        )
        with ExitStack() as stack:
            stack.callback(os.chdir, Path.cwd())
            for context in contexts:
                stack.enter_context(context)
            yield


def _references_to(patches: "list[Any]") -> "Iterator[tuple[dict[Any, Any], Any, Any]]":
    """Yield each place that holds one of the real functions, since many modules keep their own."""
    by_id = {id(each.__wrapped__): each for each in patches}
    modules = (each for name, each in list(sys.modules.items()) if name not in _UNTOUCHED)
    namespaces: list[Any] = [vars(each) for each in modules if type(each) is ModuleType]
    openers = getattr(sys.modules.get("numpy.lib._datasource"), "_file_openers", None)
    namespaces.append(getattr(openers, "_file_openers", {}))
    # Each of these holds the functions in some versions of Python.
    holders = getattr(pathlib, "_normal_accessor", None), getattr(glob, "_StringGlobber", None)
    namespaces += [_Attributes(each) for each in holders if each]
    for namespace in namespaces:
        for name, value in list(namespace.items()):
            if id(value) in by_id:
                yield namespace, name, by_id[id(value)]


class _Attributes:
    """The attributes of a class or an object, as far as a namespace is used here."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def items(self) -> "list[tuple[str, Any]]":
        values = ((name, getattr(self._owner, name, None)) for name in dir(self._owner))
        # Python 3.6 wraps each function, only to turn a Path into text.
        return [(name, getattr(value, "__wrapped__", value)) for name, value in values]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._owner, name, value)
