"""The error for input that the user can fix, and the parts that its messages are made of."""

import json
import shlex
from collections.abc import Sequence

_NO_VALUE = object()


_IRREGULAR_FLAGS = {"imports": "--import", "shapley_m": "--shapley-M"}


class UserError(Exception):
    """Input that the user can fix. The message gives the value, the place and the fix."""


def listed(names: "Sequence[object]", most: int = 30) -> str:
    """Join the first `most` names with commas, for a message."""
    return ", ".join(map(str, names[:most])) + (", ..." if len(names) > most else "")


class Flag:
    """An option that a message mentions, with or without a value.

    In an f-string, `Flag("batch_size", 1)` reads `--batch-size 1` for a user of the command line,
    and `batch_size=1` for a caller in Python. The rest of the message is never touched.

    Attributes:
        for_command_line: Whether the user reached this process through the command line.
    """

    for_command_line = False

    def __init__(self, option: str, value: object = _NO_VALUE) -> None:
        self.option, self.value = option, value

    @property
    def flag(self) -> str:
        """The option as the command line names it."""
        return _IRREGULAR_FLAGS.get(self.option) or "--" + self.option.replace("_", "-")

    @property
    def name(self) -> str:
        """The option's bare name for this user, for a sentence such as "seed is -1"."""
        return self.flag if self.for_command_line else self.option

    def __str__(self) -> str:
        value = self.value
        if not self.for_command_line:
            return f"{self.option}=" + ("" if value is _NO_VALUE else repr(value))
        if value is _NO_VALUE or value is True:
            return self.flag
        if value is False:
            return self.flag.replace("--", "--no-", 1)
        if isinstance(value, dict) and self.option == "policy_map":
            return " ".join(f"{self.flag} {glob}={policy}" for glob, policy in value.items())
        text = json.dumps(value) if isinstance(value, dict) else str(value)
        return f"{self.flag} {shlex.quote(text)}"


class NotRegistered(UserError):
    """The run names an env or a model that nothing has registered.

    Attributes:
        kind: "env" or "model".
        name: The name.
    """

    def __init__(self, message: str, kind: str = "", name: str = "") -> None:
        super().__init__(message)
        self.kind, self.name = kind, name
