"""Notice when compiled code opens a real file of which the overlay has a newer version.

A simulator would otherwise load the scenario that training left, and not the one that the env has
just written. Linux reports each opening through fanotify, which needs no root since version 5.13.
"""

import ctypes
import filecmp
import os
import struct
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from .overlay import OVERLAY
from .places import is_path, resolved
from .scope import trusted

_FLAGS = 0x1 | 0x2 | 0xC00  # Close on exec, never block, and report the file's name.
_ADD_MARK, _OPENED, _THIS_FOLDER = 1, 0x20, -100
_EVENT = struct.Struct("I16xi")  # An event's length and process. The rest identifies the file.
_watched: "dict[bytes, Path]" = {}
_opened_by_python: "set[Path]" = set()
_names: "set[str]" = set()  # those of the watched files, for a quick first look
_found: "list[Path]" = []


@lru_cache(maxsize=1)
def _events(process: int) -> int:
    """Return the descriptor from which a process reads its events, or -1 if there is none."""
    _watched.clear()
    can_tell_python = sys.platform == "linux" and hasattr(sys, "addaudithook")
    return int(ctypes.CDLL(None).fanotify_init(_FLAGS, 0)) if can_tell_python else -1


def watch(named: Path) -> None:
    """Watch the real file at a path, which has got a version in the overlay."""
    events = _events(os.getpid())
    if events >= 0 and named not in _watched.values() and named.is_file():
        _names.add(named.name)
        mask = ctypes.c_uint64(_OPENED)
        ctypes.CDLL(None).fanotify_mark(events, _ADD_MARK, mask, _THIS_FOLDER, bytes(named))
        with suppress(OSError), named.open("rb"):  # This shows how the events identify it.
            _watched.update((each, named) for each in _opened()[-1:])


def note_opened_by_python(path: Any) -> None:
    """Let the next opening of a file pass. Python's functions give the user's code the new one."""
    if _watched and is_path(path) and Path(os.fsdecode(path)).name in _names:
        with trusted():
            _opened_by_python.add(resolved(path))


def look() -> None:
    """Judge the openings so far. This must be done before the overlay's version changes again."""
    opened = {_watched[each] for each in _opened() if each in _watched} if _watched else set()
    for named in opened - _opened_by_python:
        with suppress(OSError):
            if not filecmp.cmp(str(named), OVERLAY.to_read(named), shallow=False):
                _found.append(named)
        _opened()  # The comparison has opened it too.
    _opened_by_python.clear()


def outdated_reads() -> "list[Path]":
    """Return the files whose outdated version was opened since the last call."""
    look()
    found, _found[:] = list(_found), []
    return found


def _opened() -> "list[bytes]":
    """Return what identifies each watched file that this process has opened since the last call."""
    found = []
    with suppress(OSError):  # This ends when no event is left.
        while True:
            events = os.read(_events(os.getpid()), 2**14)
            while events:
                length, process = _EVENT.unpack_from(events)
                if process == os.getpid():
                    found.append(events[_EVENT.size : length])
                events = events[length:]
    return found
