"""Call a user's function with the values that it asks for."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .errors import UserError, listed

# What a function may ask for by the name of a parameter, besides the observation.
EXTRAS = ("agent", "reward", "info", "action_space", "rng", "env")


class CannotCall(UserError):
    """The function asks for something that it cannot be given."""


class _Call:
    """Calls a function or a class with the values that its parameters ask for.

    Attributes:
        makes_instance: Whether it is a class, which is given no observation.
        wanted: The value that each parameter gets, by the parameter's name.
    """

    def __init__(self, function: "Callable[..., Any]", label: str) -> None:
        inner, given = (
            (function.func, function.keywords) if isinstance(function, partial) else (function, {})
        )
        self.makes_instance = inspect.isclass(inner)
        if self.makes_instance and "__call__" not in dir(inner):
            raise CannotCall(
                f"{label} is a class whose instances cannot be called. Give it a method "
                "__call__(self, observation) that returns the action."
            )
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # Some compiled functions do not say what they take.
            self._signature = inspect.signature(lambda *observation: None)
        self.wanted: dict[str, str] = {}
        parameters = [
            each for each in self._signature.parameters.values() if each.name not in given
        ]
        for place, each in enumerate(parameters):
            is_required = each.default is each.empty and each.kind not in (
                each.VAR_POSITIONAL,
                each.VAR_KEYWORD,
            )
            may_observe = not (self.makes_instance or "observation" in self.wanted.values())
            if each.name in EXTRAS:
                self.wanted[each.name] = each.name
            elif may_observe and (is_required or place == 0) and each.kind != each.VAR_KEYWORD:
                self.wanted[each.name] = "observation"
            elif is_required:
                raise CannotCall(
                    f"{label} needs an argument {each.name!r}, which a replay cannot supply. Give "
                    f"that parameter a default. Besides the observation, these names get a value: "
                    f"{listed(EXTRAS)}."
                )
        self._by_place, self._by_name = self._arranged()

    def _arranged(self) -> "tuple[list[Any], dict[str, Any]]":
        """Bind the arguments once, with the name of each value in its place."""
        bound = self._signature.bind_partial()
        for name, what in self.wanted.items():
            is_starred = self._signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
            bound.arguments[name] = (what,) if is_starred else what
        return list(bound.args), dict(bound.kwargs)

    def __deepcopy__(self, _: Any) -> "_Call":
        return self  # It never changes, and a signature is slow to copy.

    def call(self, function: "Callable[..., Any]", value_of: "Callable[[str], Any]") -> Any:
        if not self._by_name:
            return function(*map(value_of, self._by_place))
        named = {name: value_of(what) for name, what in self._by_name.items()}
        return function(*map(value_of, self._by_place), **named)


class Caller:
    """Calls a function for one agent in one episode. Of a class, it calls one instance."""

    def __init__(self, function: "Callable[..., Any]", label: str) -> None:
        self._function, self._label, self._call = function, label, _Call(function, label)

    def __call__(self, value_of: "Callable[[str], Any]") -> Any:
        """Return the action. `value_of` gives the observation and each of `EXTRAS` by name."""
        if self._call.makes_instance:
            self._function = self._call.call(self._function, value_of)
            self._call = _Call(self._function, self._label)
        return self._call.call(self._function, value_of)


def asks_for_env(function: "Callable[..., Any]") -> bool:
    """Tell whether a function has a parameter for the env, or a class or its instances have one."""
    inner = getattr(function, "func", function)
    callables = [function, inner.__call__] if inspect.isclass(inner) else [function]
    with suppress(ValueError):  # Some compiled functions do not say what they take.
        return any("env" in inspect.signature(each).parameters for each in callables)
    return False
