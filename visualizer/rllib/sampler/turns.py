"""Pause a loop that does not expect to be paused, by running it in a thread that takes turns."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class _Abandoned(BaseException):
    """Leaves the loop, which might catch a plain Exception and go on."""


class Turns:
    """Runs a function up to its next `pause`, each time that it is resumed.

    The function and its caller never run at the same time.
    """

    def __init__(self, function: "Callable[[], None]") -> None:
        self._to_function: queue.Queue[Any] = queue.Queue()
        self._to_caller: queue.Queue[Any] = queue.Queue()
        self._has_ended = False
        threading.Thread(target=self._run, args=[function], daemon=True).start()

    def resume(self, answer: Any = None) -> Any:
        """Return what the function pauses with next, or None if it returns. Its errors pass on."""
        if self._has_ended:
            return None
        self._to_function.put(answer)
        try:
            message, error, self._has_ended = self._to_caller.get()
        except KeyboardInterrupt:  # The caller must not undo its patches while the function runs.
            self._has_ended = self._to_caller.get()[2]
            raise
        if error:
            raise error
        return message

    def pause(self, message: Any) -> Any:
        """Hand `message` to the caller, and return its answer. Only the function calls this."""
        self._to_caller.put((message, None, False))
        return self._wait()

    def abandon(self) -> None:
        """End the function where it is paused."""
        with suppress(_Abandoned, Exception):
            self.resume(_Abandoned)

    def _wait(self) -> Any:
        answer = self._to_function.get()
        if answer is _Abandoned:
            raise _Abandoned
        return answer

    def _run(self, function: "Callable[[], None]") -> None:
        try:
            self._wait()
            function()
        except BaseException as error:
            self._to_caller.put((None, error, True))
        else:
            self._to_caller.put((None, None, True))
