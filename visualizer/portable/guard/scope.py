"""Tell whether a call is guarded, and whether it is the user's code that makes it or ours."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

from ..patching import OUR_PACKAGE, callers, is_installed, is_users
from .places import Rules

# These parts of the package read runs and write results, and call nothing of the user's.
_OURS = (
    *("analyses/", "api/", "cli/", "compat/", "episodes/", "execution/", "loading/", "render/"),
    *("storage/", "rllib/checkpoints/", "rllib/hosted/process.py", "system/files.py"),
    "system/text_table.py",
)
_CALLS_THE_USERS = "analyses/metric.py"
_PLUMBING = ("portable/guard/", "portable/patching.py")
_trust = threading.local()


@contextmanager
def trusted(is_given: bool = True) -> "Iterator[None]":
    """Let this thread do what the block says, since the guard itself has asked for it."""
    before, _trust.is_given = getattr(_trust, "is_given", False), is_given
    try:
        yield
    finally:
        _trust.is_given = before


class Scope:
    """A stretch of guarded work: a command, a call of the API or a script.

    A thread belongs to the scope in which it was started.

    Attributes:
        rules: What is allowed.
        caches: The folders that libraries may fill.
        script: The training script that is being run, or None.
        held_back: What the script tried to change or run.
        is_open: Whether the work goes on.
    """

    def __init__(self, rules: Rules, script: "Path | None" = None) -> None:
        with trusted():
            self.rules, self.caches, self.script = rules, rules.caches(), script
        self.held_back: list[str] = []
        self.is_open = False

    def note(self, what: str) -> None:
        """Add something to `held_back`, unless it or its folder is there already."""
        if self.script and not any(f"{what}/".startswith(f"{each}/") for each in self.held_back):
            self.held_back.append(what)


def scope_of(thread: threading.Thread) -> "Scope | None":
    """Return the scope that a thread belongs to."""
    return vars(thread).get("_guard_scope")


def assign(thread: threading.Thread, scope: "Scope | None") -> None:
    """Make a thread belong to a scope, or to none."""
    vars(thread)["_guard_scope"] = scope


def current() -> "Scope | None":
    """Return the scope of this thread, unless the guard itself is at work."""
    return None if getattr(_trust, "is_given", False) else scope_of(threading.current_thread())


def guards_files() -> bool:
    """Tell whether this thread's changes to files are guarded now.

    The threads that a script leaves behind get no substitutes, so that the audit hook ends them.
    """
    scope = current()
    return bool(scope and not scope.rules.allows_writes and (scope.is_open or not scope.script))


def is_ours() -> bool:
    """Tell whether a call is made for this package's own files.

    The nearest caller that is no library decides. So an installed env counts as the user's code,
    because an adapter calls it, and matplotlib counts as ours when it saves our chart.
    """
    part = nearest_caller()
    return part.startswith(_OURS) and part != _CALLS_THE_USERS


def nearest_caller() -> str:
    """Return the file in this package that is behind a call. It is empty for one of the user's."""
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame:
        part = _part_of(frame.f_code.co_filename)
        if part is not None:
            return part
        frame = frame.f_back
    return ""


@lru_cache(maxsize=8192)
def _part_of(name: str) -> "str | None":
    file = Path(name)
    if OUR_PACKAGE not in file.parents:
        return None if is_installed(file) else ""
    part = file.relative_to(OUR_PACKAGE).as_posix()
    return None if part.startswith(_PLUMBING) else part


def is_importing_library() -> bool:
    """Tell whether a library makes this call as it is imported."""
    script = getattr(current(), "script", None) or Path()
    for frame in callers():
        if is_users(frame, script):
            return False
        if frame.f_code.co_name == "<module>":
            return OUR_PACKAGE not in Path(frame.f_code.co_filename).parents
    return False


def in_script() -> bool:
    """Tell whether a running script is behind this call."""
    scope = current()
    return bool(scope and scope.script and scope.is_open) and not is_importing_library()


def is_direct() -> bool:
    """Tell whether the user's own code makes this guarded call, and not a library for it."""
    scope: Any = current()
    caller = next(callers(), None)
    return bool(scope and caller and is_users(caller, scope.script))


def note(what: str) -> None:
    """Add something to what the running script was kept from."""
    scope = scope_of(threading.current_thread())
    if scope:
        scope.note(what)
