"""Put substitutes in the place of functions, in every module that holds them."""

import glob
import importlib
import pathlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType, ModuleType
from typing import Any

# Python's own import machinery calls these, and must see the real files.
_UNTOUCHED = (
    *("posix", "nt", "_io", "_sqlite3", "_signal"),
    *("importlib._bootstrap_external", "_frozen_importlib_external"),
)


class Patched:
    """Stands for a function, and calls `instead` with it whenever `applies` says so.

    Modules that are imported under the guard keep this object, so it must outlast the guard.
    """

    def __init__(self, real: Any, instead: Any, applies: "Callable[[], Any]") -> None:
        self.__wrapped__, self._instead, self._applies = real, instead, applies
        self.__doc__, self.__module__ = real.__doc__, getattr(real, "__module__", None) or ""

    def __call__(*args: Any, **kwargs: Any) -> Any:
        """Call the real function or its substitute."""
        self, args = args[0], args[1:]  # The function may have a keyword called self.
        if not self._applies():
            return self.__wrapped__(*args, **kwargs)
        return self._instead(self.__wrapped__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["__wrapped__"], name)

    # Code asks whether a function is among `os.supports_dir_fd` and the like.
    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.__wrapped__)

    def __mro_entries__(self, _: Any) -> "tuple[Any, ...]":
        return (self.__wrapped__,)

    def __reduce__(self) -> "tuple[Any, ...]":
        # By name, since pickle would find this object in the real function's place.
        return getattr, (_Module(self.__module__), self.__name__)


class PatchedMethod(Patched):
    """Stands for a method in its class."""

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> "tuple[Any, ...]":
        return importlib.import_module, (self._name,)


class Substitutes:
    """Some patched functions, and the places that hold the real ones."""

    def __init__(self, patches: "list[Patched]") -> None:
        self._by_id = {id(each.__wrapped__): each for each in patches}
        self._searched: set[int] = set()
        self._places: list[tuple[Any, Any, Patched]] = []

    @contextmanager
    def in_place(self) -> "Iterator[None]":
        """Use the substitutes for the length of a block."""
        self._search()
        for namespace, name, patch in self._places:
            if namespace.get(name) is patch.__wrapped__:
                namespace[name] = patch
        try:
            yield
        finally:
            for namespace, name, patch in self._places:
                if namespace.get(name) is patch:
                    namespace[name] = patch.__wrapped__

    def _search(self) -> None:
        """Search the modules that are new since the last time, which is slow for all of them."""
        if len(sys.modules) == len(self._searched):
            return
        modules = {hash((name, id(each))): (name, each) for name, each in list(sys.modules.items())}
        new = (modules[key] for key in modules.keys() - self._searched)
        namespaces: list[Any] = [
            vars(each) for name, each in new if type(each) is ModuleType and name not in _UNTOUCHED
        ]
        openers = getattr(sys.modules.get("numpy.lib._datasource"), "_file_openers", None)
        namespaces.append(getattr(openers, "_file_openers", {}))
        # Each of these holds the functions in some versions of Python.
        holders = getattr(pathlib, "_normal_accessor", None), getattr(glob, "_StringGlobber", None)
        namespaces += [_Attributes(each) for each in holders if each and not self._searched]
        self._searched = set(modules)
        for namespace in namespaces:
            for name, value in list(namespace.items()):
                if id(value) in self._by_id:
                    self._places.append((namespace, name, self._by_id[id(value)]))


class _Attributes:
    """The attributes of a class or an object, as far as a namespace is used here."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def get(self, name: str) -> Any:
        value = getattr(self._owner, name, None)
        # Python 3.6 wraps each function, only to turn a Path into text.
        return value if isinstance(value, Patched) else getattr(value, "__wrapped__", value)

    def items(self) -> "list[tuple[str, Any]]":
        return [(name, self.get(name)) for name in dir(self._owner)]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._owner, name, value)
