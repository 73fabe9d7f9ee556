"""Stop every change to a file, and every program, that the substitutes have not redirected.

Python reports these to an audit hook, whichever reference the code reached them by. Pythons before
3.8 have no such hook.
"""

import errno
import os
import sys
from functools import lru_cache
from typing import Any

from .files import WRITING_FLAGS, is_database_kept
from .overlay import is_free, is_path
from .scope import Scope, trusted

# For each event, the places of the paths among its arguments.
_PATHS = {
    **dict.fromkeys(("open", "sqlite3.connect", "os.mkdir", "os.remove", "os.rmdir"), (0,)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.truncate", "os.utime", "shutil.rmtree"), (0,)),
    **dict.fromkeys(("os.setxattr", "os.removexattr", "os.chflags"), (0,)),
    **dict.fromkeys(("os.rename", "os.link"), (0, 1)),
    "os.symlink": (1,),
}
_PROGRAMS = ("os.system", "os.exec", "os.spawn", "os.posix_spawn", "subprocess.Popen")
_NEW_THREAD = ("_thread.start_new_thread", "_thread.start_joinable_thread")
_EVENTS = frozenset([*_PATHS, *_PROGRAMS, *_NEW_THREAD, "os.startfile"])
_scopes: "list[Scope]" = []


def watch(scope: Scope) -> None:
    """Stop what `scope` applies to, for as long as it is open or has threads."""
    _install()
    _scopes[:] = [each for each in _scopes if each.is_open or each.threads or each is scope]
    if scope not in _scopes:
        _scopes.append(scope)


@lru_cache(maxsize=1)
def _install() -> None:
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)


def _audit(event: str, args: "tuple[Any, ...]") -> None:
    if event not in _EVENTS or (event == "open" and not args[2] & WRITING_FLAGS):
        return
    for scope in _scopes:
        if scope.applies():
            with trusted():
                harm = _harm(event, args)
            if not scope.is_open and (harm or event in _NEW_THREAD):
                raise SystemExit  # This ends a thread that the script left behind, without a word.
            if harm:
                scope.note(harm)
                raise PermissionError(errno.EPERM, "A replay does not let this be changed", harm)


def _harm(event: str, args: "tuple[Any, ...]") -> "str | None":
    """Return the file that an event would change, or the program that it would start."""
    if event in _NEW_THREAD:
        return None
    if event not in _PATHS:
        return f"`{os.fsdecode(next(filter(is_path, args), event))}`"
    paths = [os.fsdecode(args[place]) for place in _PATHS[event] if is_path(args[place])]
    if event == "sqlite3.connect":
        paths = [each for each in paths if not is_database_kept(each)]
    # A path may be relative to an open folder, which we cannot see.
    has_folder = event in ("os.remove", "os.rmdir", "os.rename") and args[-1] not in (None, -1)
    return next((each for each in paths if has_folder or not is_free(each)), None)
