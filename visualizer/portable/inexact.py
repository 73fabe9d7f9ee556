"""Refuse what may not play as it does in RLlib, unless the user has asked to play anyway."""

import warnings

from .errors import Flag, UserError
from .guard.guards import rules_now


class Inexact(UserError):
    """Something is missing without which the episodes may be wrong."""


class PlayedAnyway(UserWarning):
    """What `Inexact` would have said. Its text marks the outputs."""


def refuse_inexact(what: str, fix: str) -> None:
    """Raise `Inexact`, or with --play-anyway note `what` for the outputs.

    Args:
        what: A sentence that says what is missing.
        fix: A sentence that says how to play rightly.
    """
    if not is_lenient():
        raise Inexact(f"{what} {fix} To play regardless, pass {Flag('play_anyway', True)}.")
    note_missing(what)


def is_lenient() -> bool:
    """Tell whether the user has asked to play anyway."""
    return getattr(rules_now(), "missing", None) is not None


def note_missing(what: str) -> None:
    """Note for the outputs something that the user has chosen to play without."""
    missing = getattr(rules_now(), "missing", None)
    if what not in (missing or ()):
        warnings.warn(what, PlayedAnyway, stacklevel=2)
        if missing is not None:
            missing.append(what)


def missing_so_far() -> "list[str]":
    """Return a sentence for each thing that the user has chosen to play without."""
    return list(getattr(rules_now(), "missing", None) or ())


def pass_on(text: str, *, is_missing: bool) -> None:
    """Give a warning that comes from another process, where it may have been `PlayedAnyway`."""
    if is_missing:
        note_missing(text)
    else:
        warnings.warn(text, stacklevel=2)
