"""Substitutes for the functions that start a program, end this one or ask the user.

A script's programs are skipped. Those of any other code, such as a simulator, run in the overlay.
Each substitute takes the real function, and then that function's arguments.
"""

import builtins
import getpass
import inspect
import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ..patching import replaced
from . import mirror, refusals
from .files import is_covered
from .kernel import freely, landlock_version
from .overlay import OVERLAY
from .places import is_path, scratch
from .scope import (
    current,
    guards_files,
    in_script,
    is_direct,
    is_importing_library,
    is_ours,
    note,
    trusted,
)
from .substitution import Patched, PatchedMethod

_MOST_QUESTIONS = 100  # A script that asks this often does not accept our answer.
_YES_OR_NO = re.compile(r"(?i)\by(es)?\W{1,4}n(o)?\b|\bno?\W{1,4}y(es)?\b")
# These parts of Python ask other programs about the machine, and change nothing.
_ONLY_ASK = ("platform", "ctypes.util", "uuid")
_POPEN = inspect.signature(subprocess.Popen.__init__)


def patches() -> "list[Patched]":
    """Return the substitutes for functions that hold for all guarded code."""
    return [
        Patched(os.system, _system, lambda: in_script() or guards_files()),
        Patched(os._exit, partial(_exit, os.getpid()), lambda: in_script() or is_direct()),
    ]


@contextmanager
def method_substitutes() -> "Iterator[None]":
    """Use the substitutes for the methods of `Popen` and of sockets."""
    popen, plug = subprocess.Popen, socket.socket
    with ExitStack() as stack:
        for owner, name, instead, applies in (
            (popen, "__init__", _start, current),
            (popen, "communicate", _communicate, guards_files),
            (plug, "connect", _connect, guards_files),
            (plug, "connect_ex", _connect, guards_files),
        ):
            patch = PatchedMethod(getattr(owner, name), instead, applies)
            stack.enter_context(replaced(owner, **{name: patch}))
        yield


def _start(real: Any, *args: Any, **kwargs: Any) -> None:
    if is_ours():
        return freely(real, *args, **kwargs)  # type: ignore[no-any-return]
    given = dict(_POPEN.bind(*args, **kwargs).arguments)
    process, is_harmless = given.pop("self"), _is_asked_by_python() or is_importing_library()
    if in_script() and not is_harmless:
        # A script that notes its commit expects some hash.
        answer = "print('0' * 40)" if re.search(r"\bgit\b", _note(given["args"])) else ""
        command = [sys.executable, "-S", "-c", answer]
        given.update(args=command, shell=False, executable=None, cwd=None, env=None)
    elif guards_files() and not is_harmless and os.name != "nt":
        refusals.check()
        _move_into_overlay(given, getattr(current(), "caches", []))
    with trusted():
        real(process, **given)
    return None


def _move_into_overlay(given: "dict[str, Any]", caches: "list[Any]") -> None:
    with trusted():
        if is_covered(given.get("cwd") or "."):
            given["cwd"] = mirror.working_place(given.get("cwd") or ".")
        if is_path(given["args"]):
            given["args"] = mirror.in_layer(given["args"], caches)
        else:
            given["args"] = [mirror.in_layer(each, caches) for each in given["args"]]
        mirror.link_the_rest()
        if given.get("env") is not None:
            given["env"] = {"TMPDIR": str(scratch() / "tmp"), **given["env"]}
        errors = given.get("stdout" if given.get("stderr") == subprocess.STDOUT else "stderr")
        if landlock_version() and errors in (None, subprocess.DEVNULL):
            given["stderr"] = refusals.error_log(is_shown=errors is None)


def _communicate(real: Any, *args: Any, **kwargs: Any) -> Any:
    printed = real(*args, **kwargs)
    for each in printed if landlock_version() and not is_ours() else ():
        refusals.read_errors(each)
    return printed


def _connect(real: Any, plug: Any, address: Any) -> Any:
    """Connect to a local socket, also if a program has made it in the overlay."""
    if not (isinstance(address, str) and OVERLAY.is_used) or address.startswith("\0"):
        return real(plug, address)
    with trusted():
        folder, name = os.path.split(OVERLAY.to_read(address))
        if not folder.startswith(str(OVERLAY.root)):
            return real(plug, address)
        if sys.platform != "linux" or not os.path.isdir(folder):  # noqa: PTH112
            return real(plug, f"{folder}/{name}")
        handle = os.open(folder, os.O_RDONLY)  # The whole path may be too long for an address.
    try:
        return real(plug, f"/proc/self/fd/{handle}/{name}")
    finally:
        os.close(handle)


def _system(_: Any, command: Any) -> int:
    status = subprocess.call(command, shell=True)
    if os.name == "nt":
        return status
    return status << 8 if status >= 0 else -status


def _exit(process: int, real: Any, status: int) -> None:
    """Turn an exit that would leave no trace into an exception, except in a forked process."""
    if os.getpid() != process:
        real(status)
    raise SystemExit(status)


def _note(command: Any) -> str:
    text = " ".join(map(os.fsdecode, [command] if is_path(command) else command))
    note(f"`{text}`")
    return text


def _is_asked_by_python() -> bool:
    frame = sys._getframe(1)  # noqa: SLF001
    passed = ("subprocess", "os", __name__, Patched.__module__)
    while frame.f_back and frame.f_globals.get("__name__") in passed:
        frame = frame.f_back
    return frame.f_globals.get("__name__") in _ONLY_ASK


class ScriptSubstitutes:
    """Keeps a script from replacing this process, and from waiting for an answer."""

    def __init__(self) -> None:
        self._process, self._questions = os.getpid(), 0

    def patches(self) -> "list[Patched]":
        """Return a substitute for each function."""
        substitutes = {
            **dict.fromkeys((os.execv, os.execve, os.execvp, os.execvpe), self._exec),
            builtins.input: self._ask,
            getpass.getpass: self._ask,
        }
        return [Patched(real, each, in_script) for real, each in substitutes.items()]

    def _exec(self, _: Any, path: Any, args: Any, *__: Any) -> None:
        """Go on, as a script would that has started itself anew with other variables."""
        _note(args or [path])
        if os.getpid() != self._process:
            with trusted():
                os._exit(0)

    def _ask(self, _: Any, prompt: object = "", *__: Any, **___: Any) -> str:
        self._questions += 1
        if self._questions > _MOST_QUESTIONS:
            raise EOFError(f"It keeps asking {str(prompt).strip()!r}, and a replay cannot answer")
        answer = "y" if _YES_OR_NO.search(str(prompt)) else ""
        note(f"the question {str(prompt).strip()!r}, which got the answer {answer!r}")
        return answer
