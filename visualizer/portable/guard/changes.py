"""Keep what the user's code writes while real episodes play, and drop what it writes in trials."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from . import refusals
from .overlay import OVERLAY, Stamp, identity
from .places import is_within
from .scope import trusted


class Change(NamedTuple):
    """What was written to one file.

    Attributes:
        name: The file's path from the working directory, or else `outside/` and its last two parts.
        content: What was written.
        is_addition: Whether that was added to the file's end, and did not replace the file.
    """

    name: str
    content: bytes
    is_addition: bool


class _Settled:
    """The overlay as it was after the last import or real episode."""

    def __init__(self) -> None:
        self.removed: dict[Path, Any] = {}
        self.own: set[Path] = set()  # the files whose content is no copy of a real file
        self.by_trial: set[Path] = set()  # those that a trial has made, and nobody has been told of


class _RealPlay:
    """What the user's code has written in a stretch of real episodes.

    Attributes:
        changes: What has been collected so far.
        fetchers: The functions that fetch the changes of the hosts that take part.
    """

    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.fetchers: set[Callable[[], list[Change]]] = set()
        self._folder = Path.cwd()

    def collect(self) -> None:
        with trusted():
            self.changes += [_change_of(each, self._folder) for each in _changed_files()]
            _settle()
        while self.fetchers:
            self.changes += self.fetchers.pop()()


_settled = _Settled()
_playing: "list[_RealPlay]" = []


@contextmanager
def real_play() -> "Iterator[list[Change]]":
    """Give a list, which is filled at the end with what the user's code wrote in the block."""
    play = _RealPlay()
    drop_unsettled()
    _playing.append(play)
    try:
        yield play.changes
    finally:
        _playing.remove(play)
        play.collect()
    refusals.check()


@contextmanager
def trial() -> "Iterator[None]":
    """Drop what the user's code writes in the block, also in the middle of real play."""
    paused, _playing[:] = _playing[:], []
    try:
        for play in paused:
            play.collect()
        yield
    finally:
        _playing[:] = paused
        drop_unsettled()


def joins_real_play(fetch: "Callable[[], list[Change]]") -> bool:
    """Tell whether real episodes are playing. If so, `fetch` is called when they have ended."""
    for each in _playing[-1:]:
        each.fetchers.add(fetch)
    return bool(_playing)


def forgetting_files() -> "Callable[[], None]":
    """Return a function that hides from the user's code the files that it writes from now on."""
    earlier = {*_settled.own}

    def forget() -> None:
        with trial(), trusted():
            for file in _settled.own - earlier:
                if not _handles_of(file):
                    _uncover(file)

    return forget


@contextmanager
def lasting() -> "Iterator[None]":
    """Let the user's code go on seeing what it writes in the block, which is an import."""
    if _playing:
        yield
        return
    drop_unsettled()
    try:
        yield
    finally:
        with trusted():
            _settle()


def show_newer_files() -> None:
    """Uncover the real files that have changed, as they may between two calls in a notebook."""
    with trusted():
        for named, before in list(OVERLAY.covered.items()):
            if identity(named) != before:
                _uncover(OVERLAY.upper(named))


def drop_unsettled() -> None:
    """Undo what was written since the last import or real play, which was only a trial.

    A file that was written only once stays. Code that prepares a file once in a process, such as a
    scenario, will not prepare it again.
    """
    with trusted():
        for file in _changed_files():
            before, rewrites = OVERLAY.stamps.get(file), OVERLAY.rewrites[file]
            if before and not rewrites and before.has_only_grown(file):
                _cut(file, before.size)
            elif file in _settled.own:
                continue
            elif rewrites <= 1 and file not in OVERLAY.appended:
                _settled.by_trial.add(file)
            elif _handles_of(file):
                _cut(file, 0)
            else:
                _uncover(file)
        OVERLAY.removed = dict(_settled.removed)
        OVERLAY.shown -= _removed_by_programs()
        _settle()


def _settle() -> None:
    for file in _changed_files():
        OVERLAY.stamps[file] = Stamp.of(file)
        _settled.own.add(file)
    OVERLAY.removed.update((each, identity(each)) for each in _removed_by_programs())
    _settled.removed = dict(OVERLAY.removed)
    OVERLAY.rewrites.clear()
    OVERLAY.appended.clear()


def _removed_by_programs() -> "set[Path]":
    return {each for each in OVERLAY.shown if not os.path.lexists(str(OVERLAY.upper(each)))}


def _changed_files() -> "list[Path]":
    """Return the files in the layer that differ from their stamps, whoever wrote them."""
    for handle in list(OVERLAY.handles):
        with suppress(OSError, ValueError):
            handle.flush()
    changed, folders = [], [str(OVERLAY.root)] if OVERLAY.is_used else []
    for folder in folders:
        with suppress(FileNotFoundError):  # A program may still be at work.
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.is_file(follow_symlinks=False) and _has_changed(entry):
                    changed.append(Path(entry.path))
    return sorted(changed)


def _has_changed(entry: Any) -> bool:
    file, facts = Path(entry.path), entry.stat()
    before = OVERLAY.stamps.get(file)
    return not before or (before.size, before.time) != (facts.st_size, facts.st_mtime_ns)


def _change_of(file: Path, folder: Path) -> Change:
    before, named = OVERLAY.stamps.get(file), OVERLAY.named(file)
    is_addition = not (OVERLAY.rewrites[file] or file in _settled.by_trial) and (
        before.has_only_grown(file) if before else file in OVERLAY.appended
    )
    _settled.by_trial.discard(file)
    with file.open("rb") as content:
        content.seek(before.size if before and is_addition else 0)
        written = content.read()
    if is_within(named, OVERLAY.named(folder)):
        return Change(named.relative_to(OVERLAY.named(folder)).as_posix(), written, is_addition)
    return Change("/".join(["outside", *named.parts[1:][-2:]]), written, is_addition)


def _handles_of(file: Path) -> "list[Any]":
    return [each for each, place in OVERLAY.handles.items() if place == file and not each.closed]


def _cut(file: Path, size: int) -> None:
    os.truncate(str(file), size)
    for handle in _handles_of(file):
        handle.seek(0, os.SEEK_END)


def _uncover(file: Path) -> None:
    named = OVERLAY.named(file)
    with suppress(OSError):
        (OVERLAY.own_folder(named.parent) / named.name).unlink()
    OVERLAY.stamps.pop(file, None)
    OVERLAY.covered.pop(named, None)
    OVERLAY.shown.discard(named)
    _settled.own.discard(file)
    _settled.by_trial.discard(file)
