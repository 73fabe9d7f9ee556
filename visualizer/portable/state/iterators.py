"""Iterators cannot be copied or looked into, so one that notes its items takes their place."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

_HOMES = ("builtins", "itertools", "csv", "_csv", "collections", "_collections")


class Rewindable:
    """Gives the items of another iterator, and can go back to give them again.

    Attributes:
        source: That iterator.
        items: What it has given so far.
        position: The index of the next item.
    """

    def __init__(self, source: "Iterator[Any]", keep: "Callable[[Any], Any]") -> None:
        """`keep` takes an item, and returns something whose `restore` makes the item as it was."""
        self.source, self.position, self._keep = source, 0, keep
        self.items: list[Any] = []
        self._kept: list[Any] = []

    def __iter__(self) -> "Rewindable":
        return self

    def __next__(self) -> Any:
        if self.position == len(self.items):
            self.items.append(next(self.source))
            self._kept.append(self._keep(self.items[-1]))
        self.position += 1
        return self.items[self.position - 1]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def __reduce__(self) -> Any:
        return chain, (self.items[self.position :], self.source)

    def go_to(self, position: int) -> None:
        """Make the item with this index the next one."""
        for kept in filter(None, reversed(self._kept[position:])):
            kept.restore()
        self.position = position


def is_plain_iterator(value: Any) -> bool:
    """Tell whether a value is an iterator and nothing more, unlike a file or a cursor."""
    return hasattr(type(value), "__next__") and type(value).__module__ in _HOMES


def with_iterators(value: Any, substitute: "Callable[[Any], Any]") -> Any:
    """Return `substitute(value)`, or else the value with that done to its unchangeable parts."""
    if type(value) is tuple:
        parts = tuple(with_iterators(each, substitute) for each in value)
        return value if all(a is b for a, b in zip(parts, value)) else parts
    if type(value) is partial:
        arguments = with_iterators(value.args, substitute)
        is_same = arguments is value.args
        return value if is_same else partial(value.func, *arguments, **value.keywords)
    if type(value).__name__ == "method-wrapper" and value.__name__ == "__next__":
        return substitute(value.__self__).__next__
    return substitute(value)
