"""Read what one object holds, and write that back.

The user's own objects, plain containers, arrays and random generators can be looked into. Any other
object of a library is closed.
"""

import array
import collections
import copy
import ctypes
import gc
import io
import os
import pickle
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .bytecode import names_in
from .iterators import Rewindable

_LARGEST_COPY = 64 * 2**20  # Of a larger array, only a checksum is kept.
_GLOBAL_GENERATORS = (random.random.__self__, np.random.normal.__self__)  # type: ignore[attr-defined]
_GENERATORS = (random.Random, np.random.RandomState, getattr(np.random, "Generator", None))
_OPEN_CLASSES = ("SimpleNamespace", "Namespace", "Queue", "ChainMap", "UserDict", "UserList")
_FIXED_PARTS = {
    partial: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
    type([].pop): ("__self__",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_C_DATA: Any = (ctypes.c_int.__base__, ctypes.Array, ctypes.Structure)
_DEFAULTS = ("__defaults__", "__kwdefaults__")
MEMOISED = type(lru_cache()(id))


class Whole(NamedTuple):
    """The state of an object that has no parts, such as an array or a random generator."""

    value: Any  # It can be compared with `==`.
    put_back: "Callable[[], object] | None"


class Attributes(dict):  # type: ignore[type-arg]
    """The parts of an object, by their names. Those of a function are its variables."""


def content_of(value: Any, is_own: "Callable[[str], bool]") -> Any:
    """Return a dict or a list of a value's parts, or its `Whole` state, or None if it is closed."""
    kind = type(value)  # isinstance would run the code of a proxy.
    if kind is dict or kind is list:
        return value.copy()
    if issubclass(kind, dict):
        return dict(dict.items(value) if not hasattr(kind, "move_to_end") else value.items())
    if issubclass(kind, (list, tuple, collections.deque)):
        return list(value)
    if kind is np.ndarray and value.dtype == object:
        return list(value.flat)
    if kind in _FIXED_PARTS:
        return Attributes((name, getattr(value, name)) for name in _FIXED_PARTS[kind])
    if kind is FunctionType and is_own(value.__module__):
        return _variables(value, is_own)
    if kind is MEMOISED and is_own(value.__module__):
        return Attributes(_results(value, is_own), __wrapped__=value.__wrapped__)
    if kind is FunctionType:  # A library's decorator may wrap the user's function.
        return Attributes(__wrapped__=value.__wrapped__) if "__wrapped__" in vars(value) else None
    if issubclass(kind, ModuleType):
        return _members(value) if is_own(value.__name__) else None
    if issubclass(kind, type):
        is_open = is_own(value.__module__)
        return Attributes(_members(value), __bases__=value.__bases__) if is_open else None
    if _is_space(_class_of(value)):
        own = vars(value)
        return Attributes([(name, own[name]) for name in ("_np_random", "spaces") if name in own])
    found = _whole(value) or _attributes(value, is_own)
    return found if found is not None else _generators_in(value) or None


def _class_of(value: Any) -> Any:
    return type(value)


def _members(owner: Any) -> Attributes:
    members = vars(owner).items()
    return Attributes((k, v) for k, v in members if k[:2] != "__" or type(v) is FunctionType)


def _results(memoised: Any, is_own: "Callable[[str], bool]") -> "Iterator[tuple[str, Any]]":
    """Yield the cached results that their users could change. functools does not hand them out."""
    held = [each for each in gc.get_referents(memoised) if each is not vars(memoised)]
    cache = [each for each in held if type(each) is dict][-1]
    for each in [*held, *cache.values()]:
        is_changeable = type(each) in (list, dict, set, np.ndarray) or is_own(type(each).__module__)
        if is_changeable and each is not cache:
            yield f"__result {id(each)}", each


def _generators_in(value: Any) -> "list[Any]":
    """Return the random generators that a library's object holds, as SciPy's distributions do."""

    def parts(owner: Any) -> "list[Any]":
        is_instance = type(owner).__dictoffset__ and not isinstance(owner, (type, ModuleType))
        return list(vars(owner).values()) if is_instance else []

    near = [*parts(value), *(inner for part in parts(value) for inner in parts(part))]
    own = (each for each in near if type(each) in _GENERATORS)
    return [each for each in own if not any(each is other for other in _GLOBAL_GENERATORS)]


def _variables(function: Any, is_own: "Callable[[str], bool]") -> Attributes:
    names, known = names_in(function.__code__), function.__globals__
    modules = (name for name in names.imported if name in sys.modules and is_own(name))
    found = Attributes((f"import {name}", sys.modules[name]) for name in sorted(modules))
    wanted = _members_of(known) if "globals" in names.read else names.mentioned & known.keys()
    found.update((name, known[name]) for name in sorted(wanted))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The variable has no value yet.
            found[name] = cell.cell_contents
    found.update(((name, getattr(function, name)) for name in _DEFAULTS), __dict__=vars(function))
    return found


def _members_of(namespace: "dict[str, Any]") -> "list[str]":
    return [name for name in namespace if name[:2] != "__"]


def _attributes(value: Any, is_own: "Callable[[str], bool]") -> "Attributes | None":
    kind: Any = type(value)
    if not (is_own(kind.__module__) or kind.__name__ in _OPEN_CLASSES):
        return None
    slots, names = _facts_of(kind)
    found = Attributes(vars(value) if kind.__dictoffset__ else ())
    for slot in slots:
        with suppress(AttributeError):
            found[slot] = object.__getattribute__(value, slot)
    if names is not None:
        found = Attributes((k, v) for k, v in found.items() if k in names and not _is_passing(v))
    found["__class__"] = kind
    return found


@lru_cache(maxsize=1024)
def _is_space(kind: Any) -> bool:
    return any(each.__module__.endswith(".spaces.space") for each in kind.__mro__)


@lru_cache(maxsize=1024)
def _facts_of(kind: Any) -> "tuple[list[str], set[str] | None]":
    """Return the slots of a class, and which attributes count if not all do.

    A network, policy, connector or callback has many that only RLlib or torch use.
    """
    homes = [each.__module__ for each in kind.__mro__]
    members = [item for each in kind.__mro__ for item in vars(each).items()]
    slots = [name for name, member in members if type(member).__name__ == "member_descriptor"]
    if hasattr(kind, "step") or not any(each.startswith(("ray.", "torch.")) for each in homes):
        return slots, None
    functions = (each for _, each in members if type(each) is FunctionType)
    own = (
        each
        for each in functions
        if ".examples." in each.__module__ or not each.__module__.startswith(("ray.", "torch."))
    )
    return slots, {"_modules"}.union(*(names_in(f.__code__).mentioned for f in own))


def _is_passing(value: Any) -> bool:
    """Tell whether a network's or policy's attribute is set anew by each call, as a tensor is."""
    return value is None or hasattr(type(value), "requires_grad") or _is_space(_class_of(value))


def _whole(value: Any) -> "Whole | None":
    kind, name = type(value), f"{type(value).__module__}.{type(value).__name__}"
    if kind is np.ndarray:
        return _array(value) if value.flags.writeable else None
    if kind is set:
        members = set(value)
        return Whole(members, lambda: (value.clear(), value.update(members)))
    if kind in (bytearray, array.array):
        return Whole(bytes(value), partial(value.__setitem__, slice(None), copy.copy(value)))
    if issubclass(kind, _C_DATA):
        data = bytes(value)
        return Whole(data, partial(ctypes.memmove, ctypes.addressof(value), data, len(data)))
    if kind is Rewindable:
        return Whole(value.position, partial(value.go_to, value.position))
    if name == "torch.Tensor" and value.device.type == "cpu" and not value.requires_grad:
        with suppress(TypeError):  # NumPy lacks some of torch's layouts and types.
            return _array(value.numpy())
    if name.startswith("pandas.") and kind.__name__ in ("DataFrame", "Series"):
        with suppress(TypeError):  # A cell may hold a list.
            rows = sys.modules["pandas"].util.hash_pandas_object(value).to_numpy().tobytes()
            return Whole(rows, partial(_put_frame, value, value.copy()))
    if issubclass(kind, io.IOBase):
        return _position(value)
    return None if any(value is each for each in _GLOBAL_GENERATORS) else _generator(value, name)


def _array(value: Any) -> Whole:
    if value.nbytes > _LARGEST_COPY:
        return Whole(zlib.crc32(np.ascontiguousarray(value).view(np.uint8)), None)  # type: ignore[arg-type]
    data, shape = value.tobytes(), value.shape
    return Whole(
        (data, shape), lambda: np.copyto(value, np.frombuffer(data, value.dtype).reshape(shape))
    )


def _put_frame(frame: Any, earlier: Any) -> None:
    frame._update_inplace(earlier.copy())  # noqa: SLF001


def _position(file: Any) -> "Whole | None":
    """Return how far a file has been read. One that is written to is a log."""
    with suppress(OSError, ValueError):
        is_in_memory = isinstance(file, (io.StringIO, io.BytesIO))
        if file.tell() < len(file.getvalue()) if is_in_memory else not file.writable():
            try:
                return Whole(file.tell(), partial(file.seek, file.tell()))
            except OSError:  # A text file does not tell once it is iterated over.
                return Whole((os.lseek(file.fileno(), 0, os.SEEK_CUR),), None)
    return None


def _generator(value: Any, name: str) -> "Whole | None":
    kind = type(value)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return Whole(value.getstate(), partial(value.setstate, value.getstate()))
    if kind is np.random.RandomState or (
        name.startswith("torch.") and kind.__name__ == "Generator"
    ):
        state = value.get_state()
        plain = pickle.dumps(state.numpy() if hasattr(state, "numpy") else state)
        return Whole(plain, partial(value.set_state, state))
    if issubclass(kind, getattr(np.random, "Generator", ())):
        state = value.bit_generator.state
        return Whole(pickle.dumps(state), partial(setattr, value.bit_generator, "state", state))
    return None


def write(holder: Any, before: Any, content: Any) -> None:
    """Give an object other parts. `before` is what `content_of` gives for it now."""
    if type(content) is Attributes:
        for name in before.keys() - content.keys():
            _set(holder, name)
        for name, part in content.items():
            if name not in before or before[name] is not part:
                _set(holder, name, part)
    elif type(holder) is np.ndarray:
        for index, part in enumerate(content):
            holder.flat[index] = part
    elif isinstance(holder, (list, dict, collections.deque)):
        holder.clear()
        for key in content:
            if isinstance(holder, dict):
                holder[key] = content[key]
            else:
                holder.append(key)


def _set(holder: Any, name: str, *value: Any) -> None:
    """Set one of an object's `Attributes`. With no value, delete it."""
    if type(holder) in (*_FIXED_PARTS, MEMOISED) or name.startswith("import "):
        return
    if type(holder) is FunctionType and name in holder.__code__.co_freevars:
        cell = holder.__closure__[holder.__code__.co_freevars.index(name)]  # type: ignore[index]
        for each in value:  # Python 3.6 has no other way to set a cell.
            ctypes.pythonapi.PyCell_Set(ctypes.py_object(cell), ctypes.py_object(each))
    elif type(holder) is FunctionType and name not in (*_DEFAULTS, "__dict__"):
        known = holder.__globals__
        known.update({name: value[0]}) if value else known.pop(name)
    else:
        base: Any = type if isinstance(holder, type) else object
        is_plain = base is object and type(holder) is not FunctionType and name != "__class__"
        if is_plain and name not in _facts_of(_class_of(holder))[0]:
            vars(holder).update({name: value[0]}) if value else vars(holder).pop(name)
        else:
            base.__setattr__(holder, name, *value) if value else base.__delattr__(holder, name)
