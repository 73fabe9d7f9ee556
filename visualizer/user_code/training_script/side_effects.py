"""Keep a script from changing files, starting programs or leaving the process altered."""

import atexit
import builtins
import hashlib
import io
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, wraps
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any

from ...system.patching import callers, is_users, replaced

# The functions of `os` that change a file, each with the number of paths that it takes.
_CHANGES = {
    **dict.fromkeys(("chmod", "mkdir", "remove", "rmdir", "truncate", "unlink", "utime"), 1),
    **dict.fromkeys(("link", "rename", "replace", "symlink"), 2),
}
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_DO_NOTHING = [sys.executable, "-S", "-c", ""]


@lru_cache(maxsize=1)
def _scratch() -> Path:
    """Return a folder for scripts to write to.

    It outlives them, since an env may keep files there.
    """
    folder = Path(tempfile.mkdtemp(prefix="visualize-rllib-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class SideEffectGuard:
    """Skips a script's deletions and commands, and sends what it writes to a scratch folder.

    Attributes:
        skipped: What the script tried to change or run.
    """

    def __init__(self, script: Path) -> None:
        self.skipped: list[str] = []
        self._script = script
        self._copies = Path(tempfile.mkdtemp(dir=_scratch()))
        self._other_threads = set(threading.enumerate()) - {threading.current_thread()}
        self._is_active = False

    @contextmanager
    def active(self, argv: "list[str]") -> "Iterator[None]":
        """Guard the code in the block, which sees `argv` and an empty standard input."""
        opener = self._opener(io.open)
        # Up to Python 3.9, pathlib holds its own references to the functions of `os`.
        accessor = getattr(pathlib, "_normal_accessor", SimpleNamespace())
        held = {name: getattr(accessor, name, None) for name in [*_CHANGES, "open"]}
        for_pathlib = {
            name: self._opener(real) if name == "open" else self._change(real, _CHANGES[name])
            for name, real in held.items()
            if real
        }
        changes = {name: self._change(getattr(os, name), n) for name, n in _CHANGES.items()}
        patches = (
            replaced(sys, argv=argv, stdin=io.StringIO(), stdout=sys.stdout, stderr=sys.stderr),
            replaced(tempfile, tempdir=str(_scratch())),
            replaced(builtins, open=opener),
            replaced(io, open=opener),
            replaced(accessor, **for_pathlib),
            replaced(os, open=self._opener(os.open), system=self._command(os.system), **changes),
            replaced(shutil, rmtree=self._change(shutil.rmtree, 1)),
            replaced(subprocess.Popen, __init__=self._program(subprocess.Popen.__init__)),
            replaced(atexit, register=self._exit_handler(atexit.register)),
            replaced(self, _is_active=True),
        )
        with ExitStack() as stack:
            stack.callback(os.chdir, Path.cwd())
            for patch in patches:
                stack.enter_context(patch)
            yield

    def _applies(self, *, only_direct_calls: bool = False) -> bool:
        """Tell whether the script is behind this call, and not a library that is being imported."""
        if not self._is_active or threading.current_thread() in self._other_threads:
            return False
        for frame in callers():
            if is_users(frame, self._script):
                return True
            if only_direct_calls or frame.f_code.co_name == "<module>":
                return False
        return True

    def _is_protected(self, path: Any) -> bool:
        if not isinstance(path, (str, bytes, os.PathLike)) or not self._applies():
            return False
        file = Path(os.fsdecode(path)).resolve()
        is_cache = "__pycache__" in file.parts
        is_stream = file.is_char_device() or file.is_fifo()
        return not (is_cache or is_stream or _scratch() in file.parents)

    def _change(self, real: "Callable[..., Any]", paths: int) -> "Callable[..., Any]":
        @wraps(real)
        def change(*args: Any, **kwargs: Any) -> Any:
            given = [*args, *kwargs.values()][:paths]
            if not any(map(self._is_protected, given)):
                if not self._applies():
                    return real(*args, **kwargs)
                # rmtree goes on to call these functions with relative paths.
                with replaced(self, _is_active=False):
                    return real(*args, **kwargs)
            if real.__name__ != "mkdir":
                self.skipped.append(os.fsdecode(given[0]))
            return None

        return change

    def _opener(self, real: "Callable[..., Any]") -> "Callable[..., Any]":
        @wraps(real)
        def open_copy(*args: Any, **kwargs: Any) -> Any:
            file, *rest = args or [kwargs.pop("file", None) or kwargs.pop("path")]
            how = rest[0] if rest else kwargs.get("flags", kwargs.get("mode", "r"))
            writes = bool(how & _WRITES if isinstance(how, int) else set(how) & set("wax+"))
            if (writes or self.skipped) and self._is_protected(file):
                file = self._copy_for(file, writes, keeps_content=str(how)[0] in "ar")
            return real(file, *rest, **kwargs)

        return open_copy

    def _copy_for(self, file: Any, writes: bool, keeps_content: bool) -> Any:
        """Return the copy that takes the script's writes, so that the script can read them."""
        original = Path(os.fsdecode(file)).resolve()
        copy = self._copies / hashlib.sha256(bytes(original)).hexdigest()
        if writes and not copy.exists():
            self.skipped.append(os.fsdecode(file))
            if keeps_content and original.is_file():
                shutil.copyfile(original, copy)
        return copy if writes or copy.exists() else file

    def _command(self, real: "Callable[[str], int]") -> "Callable[[str], int]":
        def system(command: str) -> int:
            if not self._applies(only_direct_calls=True):
                return real(command)
            self.skipped.append(f"`{command}`")
            return 0

        return system

    def _program(self, real: "Callable[..., None]") -> "Callable[..., None]":
        def start(process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
            # A program that a library starts is allowed, since it may be the env's simulator.
            if self._applies(only_direct_calls=True):
                words = [args] if isinstance(args, (str, bytes, os.PathLike)) else args
                self.skipped.append(f"`{' '.join(map(os.fsdecode, words))}`")
                args = _DO_NOTHING
                kwargs.update(shell=False, executable=None, cwd=None)
            real(process, args, *rest, **kwargs)

        return start

    def _exit_handler(self, real: "Callable[..., Any]") -> "Callable[..., Any]":
        def register(handler: Any, *args: Any, **kwargs: Any) -> Any:
            is_skipped = self._applies(only_direct_calls=True)
            return handler if is_skipped else real(handler, *args, **kwargs)

        return register


class CallbackGuard(SideEffectGuard):
    """Guards a run's callbacks alone, which may have kept the logs of training."""

    def _applies(self, *, only_direct_calls: bool = False) -> bool:
        is_guarded = super()._applies(only_direct_calls=only_direct_calls)
        return is_guarded and any(
            _is_callback(each) for each in callers() if is_users(each, Path())
        )


def _is_callback(frame: FrameType) -> bool:
    classes = type(frame.f_locals.get("self")).__mro__
    return frame.f_code.co_name.startswith("on_") or any("Callback" in c.__name__ for c in classes)
