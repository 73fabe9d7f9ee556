"""Stop every change to a file, and every program of a script, that no substitute has redirected.

Python reports these to an audit hook, whichever reference the code reached them by. Pythons before
3.8 have no such hook.
"""

import errno
import os
import sys
from functools import lru_cache
from typing import Any

from . import refusals, stale
from .files import WRITING_FLAGS, is_database_kept
from .places import is_free, is_path
from .scope import Scope, current, in_script, is_ours, trusted

# For each event, the places of the paths among its arguments.
_PATHS = {
    **dict.fromkeys(("open", "sqlite3.connect", "os.mkdir", "os.remove", "os.rmdir"), (0,)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.truncate", "os.utime", "shutil.rmtree"), (0,)),
    **dict.fromkeys(("os.setxattr", "os.removexattr", "os.chflags"), (0,)),
    **dict.fromkeys(("os.rename", "os.link"), (0, 1)),
    "os.symlink": (1,),
}
_PROGRAMS = (
    *("os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.startfile"),
    "subprocess.Popen",
)
_NEW_THREAD = ("_thread.start_new_thread", "_thread.start_joinable_thread")
_EVENTS = frozenset([*_PATHS, *_PROGRAMS, *_NEW_THREAD])


@lru_cache(maxsize=1)
def install() -> None:
    """Add the hook. Python cannot remove it, but it acts only on the threads of a scope."""
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)


def _audit(event: str, args: "tuple[Any, ...]") -> None:
    if event not in _EVENTS:
        return
    if event == "open" and not args[2] & WRITING_FLAGS:
        stale.note_opened_by_python(args[0])
        return
    scope = current()
    if scope is None:
        return
    if scope.script and not scope.is_open:
        if event not in _PATHS or _file_changed_by(event, args, scope):
            raise SystemExit  # This ends a thread that a script left behind, without a word.
    elif event in _PROGRAMS and in_script():
        program = f"`{os.fsdecode(next(filter(is_path, args), event))}`"
        scope.note(program)
        raise PermissionError(errno.EPERM, "A replay does not let a script run this", program)
    elif event in _PATHS and scope.is_open and not is_ours():
        file = _file_changed_by(event, args, scope)
        if file:
            (scope.note if scope.script else refusals.note_stopped)(file)
            raise PermissionError(errno.EACCES, "Permission denied", file)


def _file_changed_by(event: str, args: "tuple[Any, ...]", scope: Scope) -> "str | None":
    if scope.rules.allows_writes:
        return None
    paths = [os.fsdecode(args[place]) for place in _PATHS[event] if is_path(args[place])]
    if event == "sqlite3.connect":
        paths = [each for each in paths if not is_database_kept(each)]
    # A path may be relative to an open folder, which we cannot see.
    has_folder = event in ("os.remove", "os.rmdir", "os.rename") and args[-1] not in (None, -1)
    with trusted():
        return next((each for each in paths if has_folder or not is_free(each, scope.caches)), None)
