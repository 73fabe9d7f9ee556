"""Put the guard up around a piece of work, or around a script."""

import atexit
import multiprocessing.spawn
import multiprocessing.util
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from ..interpreter import is_own_process, own_this_process
from ..patching import replaced
from . import audit, changes, files, kernel, leftovers, libraries, programs, refusals
from .overlay import OVERLAY
from .places import Rules, is_own_scratch, scratch, share_scratch, temporary_folder
from .scope import Scope, assign, current, guards_files, in_script, is_direct, is_ours, scope_of
from .substitution import Patched, PatchedMethod, Substitutes

# What a spawned Python process runs first. It may not be able to import this package by its name.
_GUARD_SPAWNED = """
import importlib, sys, types
if name == "_visualize_rllib":
    sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [folder]
importlib.import_module(name + ".guard.guards").guard_spawned(*arguments)
"""


class _Process:
    """The substitutes are in place for as long as any thread of this process is guarded."""

    def __init__(self) -> None:
        self.lock, self.scopes, self.patches = threading.RLock(), 0, ExitStack()


_process = _Process()


def rules_now() -> "Rules | None":
    """Return the rules under which this thread works, or None if it is not guarded."""
    scope = scope_of(threading.current_thread())
    return scope.rules if scope and scope.is_open else None


def guard_for_good(rules: Rules) -> None:
    """Guard this thread and all that it starts until the process ends. The process is ours."""
    places = prepare(rules)
    if places:
        kernel.bind_this_thread(places)
    _enter(Scope(rules))
    # It removes a temporary folder that may be older than the guard.
    atexit.register(kernel.freely, vars(multiprocessing.util)["_exit_function"])
    atexit.register(_process.patches.close)  # The audit hook and the kernel see to the rest.


def prepare(rules: Rules) -> "tuple[Path, ...]":
    """Get ready to bind a thread, and return its open places. There are none if it is left free."""
    _prepare_process()
    if sys.platform == "linux":
        kernel.start_free_thread()
    return () if rules.allows_writes or not kernel.landlock_version() else kernel.open_places(rules)


@lru_cache(maxsize=1)
def _prepare_process() -> Substitutes:
    folder = str(scratch())
    atexit.register(lambda: is_own_scratch() and kernel.freely(shutil.rmtree, folder, True))
    OVERLAY.prepare()
    audit.install()
    return Substitutes([*files.patches(), *programs.patches()])


def _enter(scope: Scope) -> None:
    with _process.lock:
        if not _process.scopes:
            _process.patches = _substitutes()
            changes.show_newer_files()
        _process.scopes += 1
    scope.is_open = True
    assign(threading.current_thread(), scope)


@contextmanager
def guarding(scope: Scope) -> "Iterator[None]":
    """Use the substitutes for what this thread does in the block, and the threads it starts."""
    outer = scope_of(threading.current_thread())
    _enter(scope)
    try:
        yield
    finally:
        scope.is_open = False
        assign(threading.current_thread(), outer)
        with _process.lock:
            _process.scopes -= 1
            if not _process.scopes:
                _process.patches.close()


@contextmanager
def naming_stopped_writes() -> "Iterator[None]":
    """Raise `WriteStopped` if a write in the block was stopped, in place of any other error."""
    try:
        yield
    except Exception as error:
        if guards_files():
            refusals.check_cause(error)
        raise
    refusals.check()


@contextmanager
def around_script(scope: Scope, argv: "list[str]") -> "Iterator[None]":
    """Guard a script, which sees `argv`, and all that it leaves behind."""
    contexts = (
        guarding(scope),
        leftovers.own_streams(argv),
        leftovers.no_lasting_processes(),
        leftovers.no_lasting_threads(scope),
        leftovers.no_exit_handlers(),
        leftovers.no_lasting_logs(),
        Substitutes(programs.ScriptSubstitutes().patches()).in_place(),
    )
    with ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        for context in contexts:
            stack.enter_context(context)
        yield


def _substitutes() -> ExitStack:
    functions = _prepare_process()
    spawn, prepare_spawn = multiprocessing.util.spawnv_passfds, multiprocessing.spawn
    with ExitStack() as stack:
        for context in (
            functions.in_place(),
            programs.method_substitutes(),
            libraries.substitutes(),
            temporary_folder(scratch() / "tmp"),
            replaced(
                threading.Thread,
                start=PatchedMethod(threading.Thread.start, _start_thread, current),
            ),
            # Without this, a library that has no bytecode yet would be compiled at every start.
            replaced(
                SourceFileLoader,
                set_data=PatchedMethod(SourceFileLoader.set_data, kernel.freely, guards_files),
            ),
            # A spawned process guards itself.
            replaced(multiprocessing.util, spawnv_passfds=Patched(spawn, kernel.freely, current)),
            replaced(
                prepare_spawn,
                get_preparation_data=Patched(
                    prepare_spawn.get_preparation_data, _prepare_spawned, current
                ),
            ),
        ):
            stack.enter_context(context)
        return stack.pop_all()


def _start_thread(start: "Callable[[Any], None]", thread: threading.Thread) -> None:
    assign(thread, current())
    if in_script():
        thread.daemon = True
    is_pooled = thread.name.startswith("ThreadPoolExecutor")
    if is_own_process() or is_ours() or (is_direct() and not is_pooled):
        start(thread)
    else:  # It may go on to serve the notebook, so the kernel must not bind it.
        kernel.freely(start, thread)


class _GuardSpawned:
    """Puts the guard up in the process that unpickles it."""

    def __init__(self, scope: Scope) -> None:
        script = scope.script and str(scope.script)
        self._arguments = tuple(scope.rules), script, str(OVERLAY.root), dict(OVERLAY.removed)

    def __reduce__(self) -> "tuple[Any, ...]":
        package = {"name": __name__.rsplit(".", 2)[0], "folder": str(Path(__file__).parents[1])}
        return exec, (_GUARD_SPAWNED, {**package, "arguments": self._arguments})


def _prepare_spawned(real: "Callable[[str], dict[str, Any]]", name: str) -> "dict[str, Any]":
    data, scope = real(name), current()
    if scope is None or is_ours():
        return data
    if scope.script:  # The main module is the one that has imported the script.
        data = {key: value for key, value in data.items() if not key.startswith("init_main")}
    OVERLAY.is_used = True
    return {**data, "guard": _GuardSpawned(scope)}


def guard_spawned(rules: Any, script: "str | None", root: str, removed: "dict[Path, Any]") -> None:
    """Guard a process that guarded code has spawned. It shares the overlay of its parent."""
    own_this_process()
    share_scratch(Path(root).parent)
    OVERLAY.removed, OVERLAY.is_used = removed, True
    guard_for_good(Rules(*rules))
    if script:
        _enter(Scope(Rules(*rules), Path(script)))
