"""Placeholders stand for things that a script imports and that play does not need."""

import inspect
from collections.abc import Iterator
from itertools import count
from typing import Any, NoReturn

from ..advice import advice_for, newer_game
from ..errors import UserError
from .stops import TrainingBegins, is_script_running

# These experiment trackers are never started, even if they are installed.
TRACKERS = (
    *("aim", "clearml", "codecarbon", "comet_ml", "mlflow", "neptune", "tensorboardX"),
    *("torch.utils.tensorboard", "wandb", "ray.air.integrations", "ray.tune.integration", "git"),
)
_ENDLESS = 10_000  # Only a training loop calls one placeholder this often.


def is_within(name: str, *packages: str) -> bool:
    """Tell whether a dotted name is one of `packages`, or lies inside one."""
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def check_bases(cls: Any) -> None:
    """Refuse a class that derives from a placeholder."""
    for base in getattr(cls, "__mro__", ()):
        if base.__module__ == __name__:
            base()


class Placeholder:
    """Stands for a missing module, or for any part of one.

    A script can call it, derive from it and pass it around. Asking for its value is an error. So is
    any use during play, unless it stands for a tracker.
    """

    def __init__(self, name: str, missing: "str | None" = None) -> None:
        vars(self).update(_name=name, _missing=missing or name, _calls=count())

    def __repr__(self) -> str:
        return f"<{self._name}, which is not available>"

    def __reduce__(self) -> "tuple[Any, ...]":
        return Placeholder, (self._name, self._missing)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, Placeholder(f"{self._name}.{name}", self._missing))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Return the function that this decorates, or else another placeholder."""
        self._check_use()
        trains = self._is_rays() and self._name.endswith(("Trainer", "Agent", ".train", ".fit"))
        if is_script_running() and (trains or next(self._calls) > _ENDLESS):
            raise TrainingBegins(*args, **kwargs)
        if len(args) == 1 and not kwargs and inspect.isfunction(args[0]):
            return args[0]
        return Placeholder(f"{self._name}()", self._missing)

    def __mro_entries__(self, _: Any) -> "tuple[type]":
        def initialize(_: Any, *args: Any, **kwargs: Any) -> None:
            self(*args, **kwargs)

        return (type(self._name.rpartition(".")[2], (), {"__init__": initialize}),)

    def __getitem__(self, key: Any) -> Any:
        self._check_use()
        return Placeholder(f"{self._name}[{key!r}]", self._missing)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._check_use()
        if key in ("env", "env_config", "multiagent"):  # This may stand for an old DEFAULT_CONFIG.
            vars(self)[key] = value

    def __or__(self, _: Any) -> Any:
        return self  # A type annotation may say `Dropped | None`.

    def __eq__(self, other: Any) -> bool:
        # An annotation such as Optional[Dropped] compares its parts with other types.
        kinds = (type, Placeholder)
        if not (isinstance(other, kinds) or type(other).__module__ in ("typing", "types")):
            self._refuse()
        return self is other

    def __enter__(self) -> Any:
        return self()

    def __exit__(self, *_: object) -> None:
        pass

    def __iter__(self) -> "Iterator[Any]":
        if not (self._is_rays() and is_script_running()):
            self._refuse()
        return iter(())  # A script may write {**DEFAULT_CONFIG}, which only training reads.

    def _is_rays(self) -> bool:
        return is_within(self._missing, "ray")

    def _check_use(self) -> None:
        if not (is_script_running() or is_within(self._missing, *TRACKERS)):
            self._refuse()

    def _refuse(self, *_: Any) -> NoReturn:
        cause, fix = "is not installed", "Install it"
        if is_within(self._missing, *TRACKERS):
            cause, fix = "is a tracker and is not started", "Take the value from elsewhere"
        elif self._is_rays():
            cause, fix = "the installed Ray does not have", "Use what has replaced it"
        home = "" if self._name == self._missing else f", from {self._missing}"
        if newer_game(self._name):
            raise UserError(f"Your code needs {self._name}. {advice_for(ImportError(self._name))}")
        raise UserError(f"Your code needs {self._name}{home}, which {cause}. {fix}.")

    __bool__ = __len__ = __index__ = __float__ = __lt__ = __gt__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __hash__, __ror__ = object.__hash__, __or__
