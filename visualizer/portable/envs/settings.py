"""Refuse a setting that the user gives to an env, and that the env does not read."""

import copy
import warnings
import weakref
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from ..errors import Flag, listed
from ..inexact import refuse_inexact
from ..state.snapshot import Snapshot

_Value = TypeVar("_Value")
_WHOLE = object()  # stands for all keys, once the dict is copied or gone through
_BY_KEY = ("__getitem__", "__contains__", "get", "pop", "setdefault")
_WHOLESALE = ("__iter__", "keys", "values", "items", "copy", "__reduce_ex__")
_NEARLY = 0.8  # as alike as two words that differ in one letter of five
# No setting is handed on to objects from these packages.
_TAKE_NO_SETTINGS = ("builtins", "_abc", "_thread", "enum", "logging", "numpy", "pathlib", "typing")


class _Options(dict):  # type: ignore[type-arg]
    """A dict whose class can be exchanged, and to which a weak reference is possible."""


def call_with_settings(
    function: "Callable[[Any], _Value]",
    settings: "dict[str, Any]",
    asked: "Collection[str]",
    stack_of: "Callable[[_Value], list[Any]]",
    option: str,
    *makers: Any,
    has_run: bool = True,
) -> _Value:
    """Call `function` with a copy of `settings`, and refuse `asked` keys that go unread.

    Args:
        function: Makes or resets an env.
        settings: Its config or its options.
        asked: The keys that the user has given.
        stack_of: Takes what `function` returns, and gives the layers of the env.
        option: The option with which the user has given them.
        makers: The user's objects that `function` calls, besides the env.
        has_run: Whether the keys change the settings of a run. Without one they are a whole
            config, which may also hold what is meant for others who are handed it.
    """
    if not asked:
        return function(settings)
    read: set[Any] = set()
    given = _Options(settings) if type(settings) is dict else copy.copy(settings)
    usual, given.__class__ = type(given), _noting(type(given), read)
    result, kept = function(given), weakref.ref(given)
    given.__class__ = usual
    del given
    unread = [key for key in asked if key not in read]
    # An env that keeps or copies the dict may read a key later, and a reset may in another episode.
    is_held = _WHOLE in read or kept() is not None
    if unread and (is_held or (read and option == "reset_options")):
        texts = _texts_in(stack_of(result), makers)
        if texts is not None:
            unread = _not_among(texts, unread)
            unread = _misspelt(unread, texts) if is_held and not has_run else unread
        elif is_held:
            unread = []
    if unread:
        others = sorted(repr(key) for key in read - {_WHOLE, *asked})
        refuse_inexact(
            f"The env does not read {listed(list(map(repr, unread)))} of {Flag(option).name}.",
            f"It asks for {listed(others)}."
            if others
            else "Check the spelling, or leave that out.",
        )
    return result


def _noting(kind: Any, read: "set[Any]") -> Any:
    """Return a subclass of a dict's class that notes in `read` which keys are asked for."""
    copying: set[Any] = set()

    def method(name: str) -> Any:
        def call(self: Any, *args: Any) -> Any:
            if name == "keys":  # dict() and ** go on to fetch each key, which is only copying.
                copying.update(dict.keys(self))
            if name == "__getitem__" and args[0] in copying:
                copying.remove(args[0])
            else:
                read.add(args[0] if name in _BY_KEY else _WHOLE)
            if name == "__reduce_ex__":  # A copy must be of the usual class.
                return _as_class, (kind, dict(dict.items(self)), vars(self))
            return getattr(kind, name)(self, *args)

        return call

    return type(kind.__name__, (kind,), {name: method(name) for name in (*_BY_KEY, *_WHOLESALE)})


def _as_class(kind: Any, items: "dict[Any, Any]", attributes: "dict[str, Any]") -> Any:
    twin = kind.__new__(kind)
    twin.update(items)
    vars(twin).update(attributes)
    return twin


def _texts_in(stack: "list[Any]", makers: "Sequence[Any]") -> "set[str] | None":
    """Return the names and texts in an env's code, or None if some of that code is closed."""
    code = Snapshot(beside=Snapshot())
    code.add(*makers, *code.own_among(stack))
    homes = {kind.__module__.partition(".")[0] for kind in code.closed}
    if not code.own_among(stack[-1:]) or homes - {*_TAKE_NO_SETTINGS, __name__.partition(".")[0]}:
        return None
    lists = (node.content for node in code.nodes.values() if type(node.content) is list)
    return code.mentioned | {part for each in lists for part in each if isinstance(part, str)}


def _not_among(texts: "set[str]", keys: "list[str]") -> "list[str]":
    beginnings = tuple(each for each in texts if len(each) > 2 and each[-1] in "_-")
    return [key for key in keys if key not in texts and not str(key).startswith(beginnings)]


def _misspelt(keys: "list[str]", texts: "set[str]") -> "list[str]":
    """Return the keys that nearly equal one of `texts`, and warn of the others."""
    near = [key for key in keys if get_close_matches(str(key), texts, 1, _NEARLY)]
    others = [repr(key) for key in keys if key not in near]
    if others and not near:
        warnings.warn(
            f"The env keeps its whole config, but its own code never names {listed(others)}.",
            stacklevel=2,
        )
    return near
