"""Check a run's settings against the table of RLlib's keys in keys.toml."""

import tomllib
import warnings
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from visualizer.errors import Flag, UserError, listed
from visualizer.portable.inexact import is_lenient, note_missing
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.unpickle import Pickled

Section = Literal["config", "model"]
# How RLlib writes "unset", besides None, 0 and False.
_UNSET = (-1, "auto", "None")


@cache
def key_table() -> dict[str, Any]:
    """Return the content of keys.toml."""
    return tomllib.loads(files(__package__).joinpath("keys.toml").read_text("utf-8"))


@cache
def known_keys(section: Section) -> frozenset[str]:
    """Return every key of one section of the table."""
    return frozenset(key for keys in key_table()[section].values() for key in keys)


def is_in_use(value: Any) -> bool:
    """Tell whether a setting is switched on, rather than empty or unset."""
    if isinstance(value, str | int | float | Mapping | list | tuple | set | None):
        return bool(value) and value not in _UNSET
    return True


def refuse_unsupported(section: Section, settings: Mapping[str, Any], place: str) -> None:
    """Refuse an old-stack policy that uses a refused key. `place` starts the message."""
    for key, what in key_table()[section]["refused"].items():
        if is_in_use(settings.get(key)) and (key, settings[key]) != ("num_framestacks", 1):
            raise UserError(
                f"{place} uses {what} ({key}), which is not supported. See docs/support.md."
            )


class UnknownKeys:
    """Collects the keys in use that the table lacks, and decides whether they are the user's.

    RLlib lets users add keys of their own to a config. If the table covers the run's Ray version,
    an unknown key must be such a key, wherever RLlib allows one. For a newer Ray, an unknown key
    may just as well be RLlib's.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        major, minor = key_table()["newest_ray"]
        self._checkpoint = checkpoint
        self._is_newer = bool(checkpoint.ray_version) and not checkpoint.is_before(major, minor + 1)
        self._from_rllib: dict[str, bool] = {}

    @property
    def names(self) -> list[str]:
        """The unknown keys so far. A key of a model config has "model." in front."""
        return list(self._from_rllib)

    def add(
        self, section: Section, settings: Mapping[Any, Any], *, rllib_only: bool = False
    ) -> None:
        """Note the unknown keys in some settings. With `rllib_only`, they cannot be the user's."""
        for key, value in settings.items():
            if key not in known_keys(section) and is_in_use(value):
                name = f"model.{key}" if section == "model" else str(key)
                self._from_rllib[name] = rllib_only or self._is_newer

    def check(self, *, allowed: bool) -> None:
        """Refuse keys that may be RLlib's, unless they are `allowed`. Warn of the others."""
        checkpoint = self._checkpoint
        if theirs := [name for name, from_rllib in self._from_rllib.items() if from_rllib]:
            fault = (
                f"{checkpoint.root}, from Ray {checkpoint.ray_version or 'of an unknown version'}, "
                f"uses {listed(theirs)}, which this release does not know and which may change "
                "how agents act."
            )
            if not (allowed or is_lenient()):
                raise UserError(
                    f"{fault} Upgrade visualize-rllib, or play regardless with "
                    f"{Flag('allow_unknown_settings', True)}. `visualize-rllib verify` takes that "
                    "option too, and shows whether the actions are right."
                )
            note_missing(fault)
        elif self.names and not allowed and not _is_users_class(checkpoint.algorithm_class):
            warnings.warn(
                f"The run's config has {listed(self.names)}, which RLlib does not define. A replay "
                "takes such keys for your own, and does not read them.",
                stacklevel=2,
            )


def _is_users_class(algorithm: Any) -> bool:
    """Tell whether the Algorithm or config class is the user's own, and so may add keys."""
    return (
        isinstance(algorithm, Pickled)
        and bool(algorithm.name)
        and not algorithm.name.startswith("ray.")
    )
