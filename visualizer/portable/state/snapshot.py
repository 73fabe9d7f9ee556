"""A record of all that can be reached from some objects, to compare with or to go back to."""

import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import is_
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..inexact import refuse_inexact
from ..patching import is_installed
from .bytecode import names_in
from .contents import MEMOISED, Attributes, Whole, content_of, write
from .iterators import Rewindable, is_plain_iterator, with_iterators

_PLAIN = frozenset([str, bytes, int, float, complex, bool, range, type(None)])
_CONTAINERS = (list, dict, set, deque)
# Their envs and wrappers hold much that never matters, so playing again has to tell.
_LIBRARIES = (
    *("gym", "gymnasium", "pettingzoo", "mpe2", "supersuit", "shimmy", "ale_py", "magent2", "ray"),
    *("dilemmas", "visualizer", "functools", "builtins", __name__.partition(".")[0]),
)
_ABSENT = object()


class Change(NamedTuple):
    """Something that differs from a snapshot.

    Attributes:
        name: The variable or attribute that holds it.
        is_filled: Whether it only has a value where it had none, as a cache does.
    """

    name: str
    is_filled: bool = False


class Node(NamedTuple):
    """One object, what it held, and the keys of those parts that are more than plain values."""

    holder: Any
    content: Any
    inner: "list[Any]"


class Snapshot:
    """What some objects hold, through functions, classes and modules too.

    Attributes:
        roots: Those objects.
        nodes: Each object that could be looked into, by its id.
        mentioned: The names and texts in the user's code that was reached.
        closed: The classes of the libraries' objects that were reached.
    """

    def __init__(self, *roots: Any, beside: "Snapshot | None" = None) -> None:
        """Record `roots`.

        Args:
            roots: The objects.
            beside: The snapshot of the user's code, if `roots` are objects that this code has
                made. What it covers is then left out, and no iterator is made rewindable.
        """
        self.roots: list[Any] = []
        self.nodes: dict[int, Node] = {}
        self.closed: set[type] = set()
        self._shared: dict[int, Node] = beside.nodes if beside else {}
        self._own: dict[str, bool] = beside._own if beside else {}  # noqa: SLF001
        self.mentioned: set[str] = beside.mentioned if beside else set()
        self._read: set[str] = beside._read if beside else set()  # noqa: SLF001
        self._rewindable: dict[int, Rewindable] | None = None if beside else {}
        self.add(*roots)

    def is_own(self, module: Any) -> bool:
        """Tell whether a module is the user's, or lies in the installed package of their env."""
        if module not in self._own:
            package = str(module).partition(".")[0]
            fields = getattr(sys.modules.get(module), "__dict__", {})
            place = fields.get("__file__") or next(iter(fields.get("__path__", ())), None)
            is_built_in = module is None or package in (*_LIBRARIES, *sys.builtin_module_names)
            # A compiled class may name a module that does not exist.
            home = getattr(sys.modules.get(package), "__file__", None)
            is_library = any(is_installed(Path(each)) for each in (place, home) if each)
            is_own = module == "__main__" or ".examples." in str(module)
            self._own[module] = is_own or self._own.get(package) or not (is_built_in or is_library)
        return self._own[module]

    def adopt(self, maker: Any) -> None:
        """Take the package that defines an env for the user's, although it may be installed."""
        package = str(getattr(maker, "__module__", "builtins")).partition(".")[0]
        if package not in _LIBRARIES and not self.is_own(package):
            known = [name for name in self._own if str(name).startswith(f"{package}.")]
            self._own.update(dict.fromkeys([package, *known], True))

    def own_among(self, stack: "list[Any]") -> "list[Any]":
        """Return those of an env and its wrappers that can be looked into."""
        return [each for each in stack if self.is_own(type(each).__module__)]

    def add(self, *roots: Any) -> None:
        """Record further objects. Those that are recorded already keep their earlier record."""
        known = set(map(id, self.roots))
        due = [each for each in roots if id(each) not in known]
        self.roots += due
        for value in due:
            if id(value) in self.nodes or id(value) in self._shared:
                continue
            content = content_of(value, self.is_own)
            if content is None:
                self.closed.add(type(value))
                continue
            if type(value) is FunctionType:
                self.mentioned |= names_in(value.__code__).mentioned
                self._read |= names_in(value.__code__).read
            inner = _inner_keys(content)
            if self._rewindable is not None:
                content = self._with_rewindable(value, content, inner)
            self.nodes[id(value)] = Node(value, content, inner)
            due += [content[key] for key in inner]

    def _with_rewindable(self, holder: Any, content: Any, inner: "list[Any]") -> Any:
        changed = {key: with_iterators(content[key], self._substitute) for key in inner}
        if all(part is content[key] for key, part in changed.items()):
            return content
        wanted = type(content)(content)
        for key, part in changed.items():
            wanted[key] = part
        write(holder, content, wanted)
        return content_of(holder, self.is_own)

    def _substitute(self, value: Any) -> Any:
        if self._rewindable is None or not is_plain_iterator(value):
            return value
        return self._rewindable.setdefault(id(value), Rewindable(value, _kept))

    def changes(
        self,
        others: "Iterable[Any] | None" = None,
        *,
        any_order: bool = False,
        is_strict: bool = False,
    ) -> "Iterator[Change]":
        """Yield how the roots differ from their record. With `others`, yield how those do.

        Logs and closed objects pass, unless the comparison `is_strict`.
        """
        pairs = zip(self.roots, self.roots if others is None else others)
        due, seen = [(old, new, _name_of(old)) for old, new in pairs], set()
        for old, new, name in due:
            pair = id(old), id(new)
            node = self.nodes.get(pair[0])
            if node is None or type(old) is not type(new):
                if not self._is_same(old, new, is_strict):
                    yield Change(name, old is None or old is _ABSENT)
            elif pair not in seen:
                seen.add(pair)
                before, now = node.content, content_of(new, self.is_own)
                if type(before) is not type(now) or _differs_in_form(before, now, any_order):
                    yield Change(name)
                elif type(before) is not Whole:
                    due += self._parts(node, now, name, is_strict)

    def is_within_present(self) -> bool:
        """Tell whether all that is recorded is still there, although more may have been added."""
        return all(each.is_filled for each in self.changes(any_order=True))

    def _parts(
        self, node: Node, now: Any, name: str, is_strict: bool
    ) -> "Iterator[tuple[Any, Any, str]]":
        """Yield the parts of an object that may differ: as recorded, as they are now, and named."""
        holder, before, keys = node
        if not (is_untouched(before, now) or _are_same_plain_values(before, now)):
            keys = range(len(before)) if type(before) is list else {**before, **now}  # type: ignore[assignment]
        for key in keys:
            old, new = _part(before, key), _part(now, key)
            if type(old) in _PLAIN and type(old) is type(new) and old == new:
                continue
            if type(before) is not Attributes:
                yield old, new, name
            elif is_strict or not self._is_log(key, old, new):
                yield old, new, _name_of_part(holder, key, name)

    def _is_log(self, name: str, *values: Any) -> bool:
        """Tell whether a container is only added to, so that what it holds can have no effect."""
        is_unread = name in self.mentioned and name not in self._read
        return is_unread and all(isinstance(each, _CONTAINERS) for each in values)

    def _is_same(self, old: Any, new: Any, is_strict: bool) -> bool:
        """Compare two values that have no record. One may be closed, as a window is."""
        if old is new:
            return True
        if is_strict and (self._is_closed(old) or self._is_closed(new)):
            return False
        if id(old) in self._shared or id(new) in self._shared:
            return False
        if type(old) is not type(new):
            return all(each is None or self._is_closed(each) for each in (old, new))
        if type(old) is tuple:
            return repr(old) == repr(new)
        if self._is_closed(old):
            return getattr(old, "__qualname__", "") == getattr(new, "__qualname__", "")
        with suppress(Exception):
            return bool(np.all((old == new) | ((old != old) & (new != new))))
        return False

    def _is_closed(self, value: Any) -> bool:
        kind: Any = type(value)
        is_value = kind.__eq__ is not object.__eq__ and issubclass(kind, (Hashable, np.ndarray))
        if is_value or (hasattr(kind, "__next__") and not hasattr(kind, "write")):
            return False
        return value is _ABSENT or content_of(value, self.is_own) is None

    def altered(self) -> "Iterator[tuple[Node, Any]]":
        """Yield the record of each object that now holds something else, and what that is."""
        due, seen = list(self.roots), set()
        for value in due:
            node = self.nodes.get(id(value))
            if node is None or id(value) in seen:
                continue
            seen.add(id(value))
            before, now = node.content, content_of(value, self.is_own)
            is_named = type(before) is Attributes
            due += [before[k] for k in node.inner if not (is_named and self._is_log(k, before[k]))]
            if now is not None and not is_untouched(before, now):
                yield node, now

    def restore(self, *, clears_caches: bool = False) -> None:
        """Make the objects as they were. What `functools` has cached is cleared only on request."""
        for node, now in self.altered():
            put_back(node, now)
            for key in now if type(now) is Attributes else ():
                if key.startswith("import ") and id(now[key]) not in self.nodes:
                    sys.modules.pop(now[key].__name__, None)  # It was first imported in play.
        for node in self.nodes.values() if clears_caches else ():
            if type(node.holder) is MEMOISED and self.is_own(node.holder.__module__):
                node.holder.cache_clear()

    def forgetting_logs(self) -> "Callable[[], None]":
        """Return a function that removes what is appended to the user's logs from now on."""
        named = (node for node in self.nodes.values() if type(node.content) is Attributes)
        parts = ((key, node.content[key]) for node in named for key in node.inner)
        logs = [(v, len(v)) for key, v in parts if type(v) is list and self._is_log(key, v)]

        def forget() -> None:
            for log, length in logs:
                del log[length:]

        return forget

    def release_iterators(self) -> None:
        """Put the user's own iterators back wherever they were never used."""

        def unused(value: Any) -> Any:
            return value.source if type(value) is Rewindable and not value.items else value

        for holder, _, _ in self.nodes.values() if self._rewindable else ():
            now = content_of(holder, self.is_own)
            if type(now) is Attributes:
                write(holder, now, Attributes((k, unused(v)) for k, v in now.items()))


def put_back(node: Node, now: Any) -> None:
    """Make one object as its record says. `now` is what it holds."""
    if type(node.content) is not Whole:
        write(node.holder, now, node.content)
    elif node.content.put_back:
        node.content.put_back()
    else:
        refuse_inexact(
            f"Your code changes a {type(node.holder).__name__} outside its env, which is too large "
            "or too far read to be put back between episodes.",
            "Have the env work on a copy of its own.",
        )


def _kept(item: Any) -> "Snapshot | None":
    return None if type(item) in _PLAIN else Snapshot(item)


def _inner_keys(content: Any) -> "list[Any]":
    if type(content) is Whole:
        return []
    is_list = type(content) is list
    if _PLAIN.issuperset(map(type, content if is_list else content.values())):
        return []
    parts = enumerate(content) if is_list else content.items()
    return [key for key, part in parts if not _is_plain(part)]


def _is_plain(value: Any) -> bool:
    return type(value) in _PLAIN or (type(value) is tuple and _PLAIN.issuperset(map(type, value)))


def is_untouched(before: Any, now: Any) -> bool:
    """Tell whether two contents have the very same parts."""
    if type(before) is Whole:
        return bool(before.value == now.value)
    if len(before) != len(now) or not all(map(is_, before, now)):
        return False
    return type(before) is list or all(map(is_, before.values(), now.values()))


def _are_same_plain_values(before: Any, now: Any) -> bool:
    """Tell at once whether two lists or dicts hold equal numbers and texts, and nothing else."""
    old, new = ([*map(type, e if type(e) is list else e.values())] for e in (before, now))
    return old == new and _PLAIN.issuperset(old) and bool(before == now)


def _differs_in_form(before: Any, now: Any, any_order: bool) -> bool:
    """Tell whether two contents differ in more than their parts. A dict may have gained keys."""
    if type(before) is Whole:
        return bool(before.value != now.value)
    if type(before) is list:
        return len(before) != len(now)
    return type(before) is dict and not any_order and list(before) != list(now)[: len(before)]


def _part(content: Any, key: Any) -> Any:
    return content[key] if type(content) is list else content.get(key, _ABSENT)


def _name_of(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    is_code = type(value) is FunctionType or issubclass(type(value), type)
    return f"{value.__module__}.{value.__qualname__}" if is_code else type(value).__name__


def _name_of_part(holder: Any, key: str, name: str) -> str:
    if type(holder) is FunctionType and key in holder.__globals__:
        return f"{holder.__module__}.{key}"
    if key.endswith("defaults__"):
        return f"a default argument of {_name_of(holder)}"
    if type(holder) is FunctionType or issubclass(type(holder), (type, ModuleType)):
        name = _name_of(holder)
    return name if key.startswith("__") or type(holder) is partial else f"{name}.{key}"
