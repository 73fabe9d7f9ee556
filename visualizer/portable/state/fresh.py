"""The user's code as it was before we first called it. Every condition starts from that."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..guard.changes import trial
from .contents import Attributes, Whole, content_of, write
from .snapshot import Node, Snapshot, is_untouched, put_back

_thread = threading.local()
# What play has changed in earlier calls, by the object's id: its record, and what it was left with.
_left: "dict[int, tuple[Node, Any]]" = {}


def fresh() -> Snapshot:
    """Return the snapshot of the command, or of the call of the API, that this thread works on."""
    if not hasattr(_thread, "snapshot"):
        _thread.snapshot = Snapshot()
    snapshot: Snapshot = _thread.snapshot
    return snapshot


def remember(*parts: Any) -> None:
    """Add some of the user's objects to `fresh`. This must come before they are first called."""
    for part in parts:
        if isinstance(part, type) and hasattr(part, "step") and hasattr(part, "reset"):
            fresh().adopt(part)
    while _left:
        reached = Snapshot(*parts, beside=fresh()).nodes.keys() & _left.keys()
        if not reached:
            break
        for key in reached:
            _undo_play(*_left.pop(key))
    fresh().add(*parts)


def _undo_play(node: Node, left: Any) -> None:
    """Undo what an earlier call did to an object. What the user has changed since then stays."""
    now = content_of(node.holder, fresh().is_own)
    if type(now) in (Whole, list):
        if is_untouched(left, now):
            put_back(node, now)
    elif now is not None:
        edited = {k: v for k, v in now.items() if k not in left or left[k] is not v}
        kept = {k: v for k, v in node.content.items() if k in now or k not in left}
        wanted = {**kept, **edited}
        write(node.holder, now, Attributes(wanted) if type(now) is Attributes else wanted)


@contextmanager
def one_call() -> "Iterator[None]":
    """Give a call of the API a snapshot of its own.

    The user then finds their variables as play left them, and the next call starts anew.
    """
    vars(_thread).clear()
    try:
        yield
    finally:
        snapshot = vars(_thread).pop("snapshot", None) or Snapshot()
        _left.update((id(node.holder), (node, now)) for node, now in snapshot.altered())
        snapshot.release_iterators()
        vars(_thread).clear()


def first_copy(make: "Callable[[], Any]", *makers: Any) -> "tuple[Any, Callable[[bool], None]]":
    """Make the first copy of an env. `makers` are the user's objects that take part in that.

    Returns:
        The adapter that `make` gives, and a function to call with whether a second copy could be
        made. What only the first changes, as when it loads data, then counts as part of the import.
    """
    start_anew()
    remember(*makers)
    first = make()
    remember(*map(type, first.stack))
    prepared = retaken(fresh()) if any(fresh().changes()) else None

    def conclude(has_second: bool) -> None:
        if prepared and not (has_second and any(prepared.changes())):
            _thread.snapshot = prepared

    return first, conclude


def start_anew(*, clears_caches: bool = False) -> None:
    """Make the user's code as it was before we first called it."""
    fresh().restore(clears_caches=clears_caches)
    _thread.accepted = None


def accepted() -> Snapshot:
    """Return what the user's code should hold between batches: what it began with, and caches."""
    return getattr(_thread, "accepted", None) or fresh()


def accept(snapshot: Snapshot) -> None:
    """Make the user's code as a snapshot has it, whose caches are known to be harmless."""
    snapshot.restore()
    _thread.accepted = snapshot


def retaken(snapshot: Snapshot) -> Snapshot:
    """Return a snapshot of the same objects, as they are now."""
    again = copy.copy(snapshot)
    again.roots, again.nodes = [], {}
    again.add(*snapshot.roots)
    return again


@contextmanager
def going_on() -> "Iterator[None]":
    """Let the user's objects go on from episode to episode in the block, as they do in RLlib."""
    before, _thread.goes_on = goes_on(), True
    try:
        yield
    finally:
        _thread.goes_on = before


def goes_on() -> bool:
    """Tell whether episodes play in `going_on`. Elsewhere the user's objects are copied."""
    return getattr(_thread, "goes_on", False)


@contextmanager
def unnoticed() -> "Iterator[None]":
    """Keep what the block plays out of the user's files and logs, since it is only a trial."""
    forget = fresh().forgetting_logs()
    try:
        with trial():
            yield
    finally:
        forget()
