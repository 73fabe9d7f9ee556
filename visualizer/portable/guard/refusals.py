"""Refuse to go on after a write that could only be stopped, and name its file.

The kernel does not tell us what it has stopped. The code that tried does, in its exception or in
what it prints.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import Flag, UserError, listed
from . import stale
from .overlay import OVERLAY
from .places import is_within, resolved, scratch
from .scope import trusted

_DENIED = re.compile(r"(?im)^.*permission denied.*$")
_WORDS = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'"`:,;()\[\]\u2018\u2019]+)""")
_stopped: "list[Path]" = []
_logs: "dict[bool, Any]" = {}  # what programs print as errors, by whether the user is to see it


class WriteStopped(UserError):
    """The user's code tried to change a file in a way that cannot be redirected."""


def _shown(file: Path) -> Path:
    return file.relative_to(Path.cwd()) if is_within(file, Path.cwd()) else file


def _refusal(file: Path, cause: str) -> WriteStopped:
    return WriteStopped(
        f"Your code tried to change {_shown(file)}, {cause}. "
        f"The file is unchanged. Pass {Flag('allow_writes', True)} to let your code change files "
        "as it does in training, or have it write to a temporary folder."
    )


def note_stopped(file: Any) -> None:
    """Have the next `check` fail, even if the code ignores the error that it got."""
    _stopped.append(OVERLAY.named(file))


def error_log(*, is_shown: bool) -> Any:
    """Return the file that takes a program's errors until the next `check` reads them."""
    if is_shown not in _logs:
        name = "shown.log" if is_shown else "hidden.log"
        _logs[is_shown] = (scratch() / name).open("a+b", buffering=0)
    return _logs[is_shown]


def read_errors(printed: Any) -> None:
    """Look for a stopped write in what a program has printed.

    Programs do without their hidden files, which hold settings and caches.
    """
    text = printed.decode(errors="replace") if isinstance(printed, bytes) else printed or ""
    with trusted():
        for file in _denied_files(text):
            if not any(part.startswith(".") for part in file.parts):
                _stopped.append(file)


def check() -> None:
    """Pass on what programs have printed, and raise `WriteStopped` if a write was stopped."""
    for is_shown, log in list(_logs.items()):
        log.seek(0)
        printed = log.read()
        log.truncate(0)
        read_errors(printed)
        if is_shown and printed:
            sys.stderr.write(printed.decode(errors="replace"))
    with trusted():
        stopped, outdated = list(_stopped), stale.outdated_reads()
    del _stopped[:]
    if stopped:
        raise _refusal(stopped[0], "in a way that a replay can stop but cannot redirect")
    if outdated:
        raise _refusal(
            outdated[0], "and then read it through compiled code that we cannot redirect"
        )


def check_cause(error: BaseException) -> None:
    """Raise `WriteStopped` if a stopped write is the cause of `error`."""
    cause: BaseException | None = error
    with trusted():
        while cause and not isinstance(cause, WriteStopped):
            _stopped.extend(_denied_files(str(cause)))
            cause = cause.__cause__ or cause.__context__
    try:
        check()
    except WriteStopped as refusal:
        if not isinstance(error, WriteStopped):
            raise refusal from error
    _mention_new_files(error)


def _mention_new_files(error: BaseException) -> None:
    """Compiled code does not find a file that is only in the overlay, and seldom says which."""
    with trusted():
        made = [named for named, real in reversed(list(OVERLAY.covered.items())) if real is None]
        new = [str(_shown(each)) for each in made if _is_new_file(each)]
    if new and not isinstance(error, UserError):
        vars(error).setdefault("__notes__", []).append(
            f"Your code has made {listed(new, 3)}, which compiled code cannot see in a replay. If "
            f"that is the cause, pass {Flag('allow_writes', True)}."
        )


def _denied_files(text: str) -> "Iterator[Path]":
    """Yield the file of each "Permission denied" that only the guard can have caused."""
    for line in _DENIED.findall(text):
        words = ["".join(each).rstrip(".") for each in _WORDS.findall(line)]
        # A program's own name comes first, so the last of the paths is the one that was denied.
        paths = [word for word in reversed(words) if re.search(r"\w[./]\w", word)]
        with suppress(OSError, ValueError):
            yield from [OVERLAY.named(each) for each in paths[:1] if _is_guarded(each)]


def _is_guarded(path: str) -> bool:
    # A program works in the overlay, so that is where its relative paths lead.
    file = resolved(path if Path(path).is_absolute() else OVERLAY.to_read(path))
    is_writable = os.access(str(file if file.exists() else file.parent), os.W_OK)
    return is_writable and not is_within(file, scratch())


def _is_new_file(named: Path) -> bool:
    return is_within(named, resolved(".")) and OVERLAY.upper(named).is_file()
