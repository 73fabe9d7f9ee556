"""Tell whether guarded code is behind a call, and keep the list of what was held back."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from ...system.patching import callers, is_users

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
    """The code that a guard watches: a script, and all that it calls or starts.

    Attributes:
        held_back: What it tried to change or run.
        is_open: Whether it is running.
        threads: The threads that it has started. They stay guarded when it has ended.
    """

    def __init__(self, script: Path) -> None:
        self.script, self.is_open = script, False
        self.held_back: list[str] = []
        self.threads: set[threading.Thread] = set()
        self._others = set(threading.enumerate()) - {threading.current_thread()}

    def applies(self) -> bool:
        """Tell whether the current call is guarded."""
        if getattr(_trust, "is_given", False) or not (self.is_open or self.threads):
            return False
        thread = threading.current_thread()
        is_watched = thread in self.threads or (self.is_open and thread not in self._others)
        return is_watched and self._is_behind(callers())

    def _is_behind(self, frames: "Iterator[FrameType]") -> bool:
        """A library that is being imported may do as it always does."""
        for frame in frames:
            if is_users(frame, self.script):
                return True
            if frame.f_code.co_name == "<module>":
                return False
        return True

    def is_direct(self) -> bool:
        """Tell whether the user's own code makes this guarded call, and not a library for it."""
        return self.applies() and is_users(next(callers()), self.script)

    def note(self, what: str) -> None:
        """Add something to `held_back`, unless it or its folder is there already."""
        if not any(f"{what}/".startswith(f"{each}/") for each in self.held_back):
            self.held_back.append(what)


class CallbackScope(Scope):
    """A run's callbacks alone, which may have kept the logs of training."""

    def _is_behind(self, frames: "Iterator[FrameType]") -> bool:
        for frame in frames:
            if frame.f_code.co_name == "<module>" and not is_users(frame, self.script):
                return False
            if is_users(frame, self.script) and _is_callback(frame):
                return True
        return False


def _is_callback(frame: FrameType) -> bool:
    classes = type(frame.f_locals.get("self")).__mro__
    return frame.f_code.co_name.startswith("on_") or any("Callback" in c.__name__ for c in classes)


class Patched:
    """Stands for a function, and calls `instead` with it whenever the scope applies.

    Modules that are imported under the guard keep this object, so it must outlast the guard.
    """

    def __init__(
        self,
        real: "Callable[..., Any]",
        instead: "Callable[..., Any]",
        applies: "Callable[[], bool]",
    ) -> None:
        self.__wrapped__, self._instead, self._applies = real, instead, applies
        self.__name__ = getattr(real, "__name__", "")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the real function or its substitute."""
        if not self._applies():
            return self.__wrapped__(*args, **kwargs)
        return self._instead(self.__wrapped__, *args, **kwargs)

    def __reduce__(self) -> "tuple[Any, ...]":
        # By name, since pickle would find this object in the real function's place.
        return getattr, (_Module(self.__wrapped__.__module__), self.__name__)


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> "tuple[Any, ...]":
        return importlib.import_module, (self._name,)
