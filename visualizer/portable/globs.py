"""Match the ids of agents against the globs that users give."""

import glob
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from .errors import Flag, UserError, listed

Value = TypeVar("Value")


def matches(agent: object, pattern: str) -> bool:
    """Tell whether an agent's id is `pattern`, or matches it as a glob."""
    return str(agent) == pattern or fnmatchcase(str(agent), pattern)


def matches_any(agent: object, patterns: "Iterable[str]") -> bool:
    """Tell whether an agent's id matches one of `patterns`."""
    return any(matches(agent, pattern) for pattern in patterns)


def first_match(agent: object, rules: "Iterable[tuple[str, Value]]") -> "Value | None":
    """Return the value of the first rule whose pattern matches `agent`, or None."""
    return next((value for pattern, value in rules if matches(agent, pattern)), None)


def check_patterns(option: str, patterns: "Iterable[str]", agents: "Sequence[object]") -> None:
    """Refuse a pattern that matches no agent. An env that declares no agents cannot be checked."""
    for pattern in patterns if agents else ():
        if not any(matches(agent, pattern) for agent in agents):
            raise UserError(
                f"{Flag(option).name} {pattern!r} matches no agent. Agents: {listed(agents)}."
            )


def exact_patterns(agents: "Iterable[object]") -> "tuple[str, ...]":
    """Return patterns that match these agents and no others."""
    return tuple(glob.escape(str(agent)) for agent in agents)
