"""Substitutes for the functions that start a program, replace this one or ask the user."""

import builtins
import getpass
import os
import re
import subprocess
import sys
from typing import Any

from ...system.patching import replaced
from .scope import Patched, Scope, trusted

_MOST_QUESTIONS = 100  # A script that asks this often does not accept our answer.
_YES_OR_NO = re.compile(r"(?i)\by(es)?\W{1,4}n(o)?\b|\bno?\W{1,4}y(es)?\b")
# These parts of Python ask other programs about the machine, and change nothing.
_ONLY_ASK = ("platform", "ctypes.util", "uuid")


class ProgramSubstitutes:
    """Each method takes the real function, and then that function's arguments."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._process, self._questions = scope, os.getpid(), 0

    def patches(self) -> "list[Patched]":
        """Return a substitute for each function."""
        substitutes = {
            os.system: self._system,
            **dict.fromkeys((os.execv, os.execve, os.execvp, os.execvpe), self._exec),
            os._exit: self._exit,
            builtins.input: self._ask,
            getpass.getpass: self._ask,
        }
        return [Patched(real, each, self._scope.applies) for real, each in substitutes.items()]  # type: ignore[arg-type]

    def for_popen(self) -> Any:
        """Return the context in which `Popen` starts a program that does nothing."""
        real = subprocess.Popen.__init__

        def start(process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
            if not self._scope.applies():
                return real(process, args, *rest, **kwargs)
            if not _is_asked_by_python():
                command = self._note(args)
                # A script that notes its commit expects some hash.
                answer = "print('0' * 40)" if re.search(r"\bgit\b", command) else ""
                args = [sys.executable, "-S", "-c", answer]
                kwargs.update(shell=False, executable=None, cwd=None, env=None)
            with trusted():
                return real(process, args, *rest, **kwargs)

        return replaced(subprocess.Popen, __init__=start)

    def _note(self, command: Any) -> str:
        words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
        text = " ".join(os.fsdecode(each) for each in words)
        self._scope.note(f"`{text}`")
        return text

    def _system(self, _: Any, command: Any) -> int:
        self._note(command)
        return 0

    def _exec(self, _: Any, path: Any, args: Any, *__: Any) -> None:
        """Go on, as a script would that has started itself anew with other variables."""
        self._note(args or [path])
        if os.getpid() != self._process:
            with trusted():
                os._exit(0)

    def _exit(self, real: Any, status: int) -> None:
        if os.getpid() != self._process:
            real(status)
        raise SystemExit(status)

    def _ask(self, _: Any, prompt: object = "", *__: Any, **___: Any) -> str:
        self._questions += 1
        if self._questions > _MOST_QUESTIONS:
            raise EOFError(f"It keeps asking {str(prompt).strip()!r}, and a replay cannot answer")
        answer = "y" if _YES_OR_NO.search(str(prompt)) else ""
        self._scope.note(f"the question {str(prompt).strip()!r}, which got the answer {answer!r}")
        return answer


def _is_asked_by_python() -> bool:
    frame = sys._getframe(2)  # noqa: SLF001
    while frame.f_back and frame.f_globals.get("__name__") in ("subprocess", "os", __name__):
        frame = frame.f_back
    return frame.f_globals.get("__name__") in _ONLY_ASK
