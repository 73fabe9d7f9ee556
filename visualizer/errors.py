"""The errors that users see, and the checks that raise them."""

import shlex
from collections.abc import Sequence
from itertools import chain
from numbers import Integral

from visualizer.portable.errors import Flag as Flag
from visualizer.portable.errors import NotRegistered as NotRegistered
from visualizer.portable.errors import UserError as UserError
from visualizer.portable.errors import listed as listed


class DamagedFile(UserError):
    """A file of the run is missing, or is not what its code needs. No Ray would play it rightly."""


class NotSupported(UserError):
    """The run is sound, but uses something that only RLlib's own sampler can play."""


class NoPicture(UserError):
    """The user asked for the pictures of an env that cannot be drawn."""

    def __init__(self) -> None:
        super().__init__(
            "The env has no picture. Give it a map_to_colors() or a render(), or see its series in "
            f"a video with {Flag('save_video', True)}. A recording has no pictures if it was made "
            f"with {Flag('frames', False)}."
        )


class NotExportable(UserError):
    """A policy cannot become a graph. The message is a clause that follows "because"."""


class ExportMismatch(UserError):
    """A graph decides otherwise than the policy that it was made from."""


class UnknownKeyword(UserError, TypeError):
    """A function of the API was given a keyword that it does not take."""


class LoadError(UserError):
    """Reports every fault that keeps a run from loading, and the command to try next.

    Attributes:
        findings: A sentence or two for each fault.
        faults: The error of each fault.
        arguments: The command line that failed, to which the suggested flags are added. None if the
            run was loaded from Python.
        lacks_only_scripts: Whether importing `scripts` should mend every fault.
        remark: What the command line says before the command to try.
    """

    def __init__(self, findings: "list[str]", flags: "list[tuple[str, str]]") -> None:
        super().__init__(findings, flags)
        self.findings, self._flags = findings, flags
        self.faults: Sequence[UserError] = ()
        self.arguments: Sequence[str] | None = None
        self.lacks_only_scripts, self.remark = False, ""

    @property
    def scripts(self) -> "list[str]":
        """The files that are advised as imports."""
        return [value for flag, value in self._flags if flag == "--import"]

    def __str__(self) -> str:
        text = "The run cannot be played yet." + "".join(f"\n- {each}" for each in self.findings)
        if not self._flags:
            return text
        if self.arguments is None:
            return f"{text}\nTry load() with these added:\n  {self._keywords()}"
        words = [part for each in self.arguments for part in _flag_and_value(each)]
        if "--env" in words and "--env" in dict(self._flags):
            place = words.index("--env")
            del words[place : place + 2]
        command = shlex.join(["visualize-rllib", *words, *chain(*self._flags)])
        return "\n".join(filter(None, [text, self.remark, f"Try:\n  {command}"]))

    def _keywords(self) -> str:
        rules = (value.rsplit("=", 1) for flag, value in self._flags if flag == "--policy-map")
        values = {
            "imports": self.scripts,
            "env": dict(self._flags).get("--env"),
            "policy_map": dict(rules),
        }
        return ", ".join(f"{name}={value!r}" for name, value in values.items() if value)


def _flag_and_value(word: str) -> "list[str]":
    return word.split("=", 1) if word.startswith("--env=") else [word]


class EpisodeError(Exception):
    """The user's code raised an exception during an episode. That exception is this one's cause.

    Attributes:
        seed: The episode's seed.
        step: The step that failed, or None for the reset.
        episode: The episode's number, where it is known.
    """

    culprit = "Your code"

    def __init__(self, seed: int, step: "int | None", episode: "int | None" = None) -> None:
        super().__init__(seed, step, episode)
        self.seed, self.step, self.episode = seed, step, episode

    def __str__(self) -> str:
        episode = "" if self.episode is None else f"episode {self.episode}, "
        when = "reset" if self.step is None else f"step {self.step}"
        return f"{self.culprit} raised the exception above in {episode}seed {self.seed}, {when}."


class EnvError(EpisodeError):
    """The user's env raised an exception, which is the cause of this one.

    The attributes `episode`, `seed` and `step` say where. `step` is None for the reset.
    """

    culprit = "The env"


class PolicyError(EpisodeError):
    """A function that plays an agent raised an exception, which is the cause of this one.

    The attributes `policy` and `agent` say whose it was, and `episode`, `seed` and `step` where.
    """

    def __init__(
        self,
        seed: int,
        step: int,
        episode: "int | None" = None,
        policy: str = "",
        agent: object = "",
    ) -> None:
        super().__init__(seed, step, episode)
        self.policy, self.agent = policy, agent
        self.culprit = f"{policy}, playing agent {agent!r},"


def check_at_least(option: str, value: "int | None", least: int) -> None:
    """Refuse a value that is neither None nor a whole number of at least `least`."""
    if value is not None and not (isinstance(value, Integral) and value >= least):
        raise UserError(f"{option} is {value!r}. Give a whole number of at least {least}.")


def check_whole(option: str, value: object) -> None:
    """Refuse a value that is neither None nor a whole number."""
    if value is not None and not isinstance(value, Integral):
        raise UserError(f"{option} is {value!r}. Give a whole number.")


def check_choice(option: str, value: str, choices: "Sequence[str]") -> None:
    """Refuse a value that is not one of `choices`."""
    if value not in choices:
        raise UserError(f"{option} is {value!r}. Choose from: {', '.join(choices)}.")
