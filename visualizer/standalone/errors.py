"""The error that users see."""

from collections.abc import Sequence


class UserError(Exception):
    """Input that the user can fix. The message gives the value, the place and the fix."""


def listed(names: "Sequence[object]", most: int = 30) -> str:
    """Join the first `most` names with commas, for a message."""
    return ", ".join(map(str, names[:most])) + (", ..." if len(names) > most else "")
