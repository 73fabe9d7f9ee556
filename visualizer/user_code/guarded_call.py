"""Run a command or a call of the API under the guard.

The kernel binds a thread for good. In a process of ours, that is simply the main thread. A notebook
must stay free, so there the work is done by a thread of its own, while the caller waits.
"""

import asyncio
import contextvars
import ctypes
import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from traceback import walk_stack, walk_tb
from typing import Any, TypeVar

from visualizer.portable.guard import guards, kernel
from visualizer.portable.guard.libraries import start_pools
from visualizer.portable.guard.places import Rules, resolved
from visualizer.portable.guard.scope import Scope, trusted
from visualizer.portable.guard.substitution import Patched
from visualizer.portable.interpreter import is_own_process
from visualizer.portable.patching import find, replaced
from visualizer.portable.state.fresh import one_call
from visualizer.system import whereabouts
from visualizer.system.interrupts import is_importing_library, passed_on

Result = TypeVar("Result")
Task = tuple[Future[Any], Callable[[], Any]]
_PATIENCE = 3.0  # seconds that an interrupt waits for a thread that is blocked
# The waiting thread wakes after so many seconds. Waking slows the work, and signals come anyway.
_POLL = 0.25


def rules_for(
    given: Iterable[Any], *, allows_writes: bool, missing: list[str] | None = None
) -> Rules:
    """Return the rules for work in this folder, on the runs and files among `given`."""
    paths = [".", *(each for each in given if isinstance(each, str | os.PathLike))]
    places = tuple(str(resolved(Path(each).expanduser())) for each in paths)
    return Rules(allows_writes, places, missing)


def guarded(rules: Rules, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Call a function that may run the user's code. Inside another such call, its rules stay."""
    work: Callable[[], Result] = partial(_naming_faults, partial(function, *args, **kwargs))
    if guards.rules_now():
        return work()
    whereabouts.watch()
    if is_own_process():
        guards.guard_for_good(rules)
        return work()
    places = guards.prepare(rules)
    work = partial(_in_scope, rules, work)
    return _BoundThread.serving_this_one(places).call(work) if places else work()


def in_callers_thread(function: Callable[..., Result], *args: Any) -> Result:
    """Call a function in the thread that waits for this one, if any. A window must live there."""
    requests = getattr(threading.current_thread(), "requests", None)
    if requests is None:
        return function(*args)
    requests.put((future := Future[Result](), partial(function, *args)))
    return future.result()


def _in_scope(rules: Rules, work: Callable[[], Result]) -> Result:
    # In a notebook, importing Ray advises installing ipywidgets, which nothing here uses.
    quiet = replaced(logging.getLogger("ray.widgets.util"), disabled=True)
    if "ipykernel" in sys.modules and "tqdm.auto" not in sys.modules:
        with warnings.catch_warnings(action="ignore"):
            find("tqdm.auto")  # So does this, which torch imports.
    with guards.guarding(Scope(rules)), quiet, one_call():
        return work()


def _naming_faults(work: Callable[[], Result]) -> Result:
    try:
        with guards.naming_stopped_writes():
            return work()
    except KeyboardInterrupt as error:
        _note_place(error, reversed(list(walk_tb(error.__traceback__))))
        raise


def _note_place(error: BaseException, frames: Any) -> None:
    if place := whereabouts.place_among(frames):
        notes = [f"Your code was in {place}.", *getattr(error, "__notes__", ())]
        error.__notes__ = list(dict.fromkeys(notes))


class _BoundThread:
    """Works for one calling thread, which passes its signals on.

    It lasts from call to call, since an env may hold objects that belong to their thread.
    """

    _own = threading.local()

    @classmethod
    def serving_this_one(cls, places: tuple[Path, ...]) -> "_BoundThread":
        """Return the calling thread's bound thread that leaves `places` open."""
        known: _BoundThread | None = getattr(cls._own, "thread", None)
        if not (known and known.serves(places)):
            known = cls._own.thread = cls(places)
        return known

    def __init__(self, places: tuple[Path, ...]) -> None:
        self._places, self._is_retired = places, False
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._requests: SimpleQueue[Task | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=[self._tasks], name="guarded")
        self._thread.daemon, vars(self._thread)["requests"] = True, self._requests
        start_pools()
        with trusted():
            self._thread.start()
        self.call(partial(_bind, places))

    def __del__(self) -> None:
        self._tasks.put(None)

    def serves(self, places: tuple[Path, ...]) -> bool:
        """Tell whether this thread can take work that needs `places`."""
        return places == self._places and self._thread.is_alive() and not self._is_retired

    def call(self, work: Callable[[], Result]) -> Result:
        """Have the thread do some work, and wait for it."""
        kernel.prepare_for_fork()
        future: Future[Result] = Future()
        future.add_done_callback(lambda _: self._requests.put(None))
        # Only the main thread may set a signal's handler, so the caller does that for the work.
        setter = Patched(
            signal.signal, in_callers_thread, lambda: threading.current_thread() is self._thread
        )
        interrupt: _Interrupt | None = None
        with replaced(signal, signal=setter):
            self._tasks.put((future, partial(contextvars.copy_context().run, work)))
            while not future.done() and not (interrupt and interrupt.is_in_vain()):
                try:
                    if interrupt:
                        interrupt.send()
                    with suppress(Empty):
                        if request := self._requests.get(timeout=0.05 if interrupt else _POLL):
                            kernel.settle(*request)
                except BaseException as error:  # A handler of a signal has raised it.
                    interrupt, self._is_retired = _Interrupt(error, self._thread), True
        try:
            if interrupt and not (interrupt.has_arrived and future.done()):
                raise interrupt.error
            return future.result()
        finally:
            del future, interrupt  # Their exceptions refer to this frame.


def _serve(tasks: SimpleQueue[Task | None]) -> None:
    with suppress(BaseException):  # An interrupt may arrive just after its work has ended.
        while task := tasks.get():
            kernel.settle(*task)
            del task


def _bind(places: tuple[Path, ...]) -> None:
    asyncio.set_event_loop(asyncio.new_event_loop())  # Only the main thread gets one by itself.
    kernel.bind_this_thread(places)


class _Interrupt:
    """An exception on its way from a signal's handler to a thread."""

    def __init__(self, error: BaseException, thread: threading.Thread) -> None:
        self.error, self.has_arrived = passed_on(error), False
        self._thread, self._sent_at = thread, 0.0

    def send(self) -> None:
        """Raise it in the thread, once, and not in the middle of a library's import."""
        if self._sent_at or is_importing_library(self._frame()):
            return

        def arrive(_: type) -> BaseException:
            self.has_arrived = True
            return self.error

        # Python can send only a class. Making an instance of this one gives the exception itself.
        carrier = type("Carrier", (type(self.error),), {"__new__": arrive})
        self._sent_at = time.monotonic()
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(carrier)
        )

    def is_in_vain(self) -> bool:
        """Tell whether the thread is blocked or gone. If it ever wakes, it cleans up by itself."""
        is_late = bool(self._sent_at) and time.monotonic() - self._sent_at > _PATIENCE
        if is_late and not self.has_arrived and not isinstance(self.error, Exception):
            _note_place(self.error, walk_stack(self._frame()))
            return True
        return not self._thread.is_alive()

    def _frame(self) -> Any:
        return sys._current_frames().get(self._thread.ident or 0)  # noqa: SLF001
