"""Hash the user's functions and source files, to tell later whether they have changed."""

import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from visualizer.portable.patching import is_installed
from visualizer.portable.scripts.source import project_files
from visualizer.portable.state.bytecode import with_inner

_DEEPEST, _MOST_PARTS = 24, 200_000  # A closure may reach a whole model or simulator.


def digest_of(function: object) -> str:
    """Return a SHA-256 hash of a callable's code and of the values that the code works with.

    Those values are its defaults, the variables that it closes over, the globals that it names,
    and the attributes of a callable object. The hash is the same in every process.
    """
    hashed = hashlib.sha256()
    for part in islice(_describe(function, ()), _MOST_PARTS):
        hashed.update(repr(part).encode(errors="backslashreplace") + b"\0")
    return hashed.hexdigest()


def _describe(value: Any, outer: tuple[int, ...]) -> Iterator[object]:
    """Yield the plain values that make up `value`. `outer` has the ids of what contains it."""
    if isinstance(value, str | bytes | int | float | None):
        yield value
    elif isinstance(value, Set):  # The order of a set differs between processes.
        yield sorted(repr(list(_describe(each, outer))) for each in value)
    elif id(value) not in outer and len(outer) < _DEEPEST:
        yield type(value).__name__
        for part in _parts(value):
            yield from _describe(part, (*outer, id(value)))


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, type):
        members = (each for base in value.__mro__ if _is_users(base) for each in vars(base).items())
        own = {name: each for name, each in members if callable(each) or name[0] != "_"}
        return [value.__qualname__, own]
    if inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    with suppress(Exception):  # An open file or a lock has no state to compare.
        if not hasattr(value, "__array__"):
            return [type(value), value.__reduce_ex__(2)]
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
        content = array.tolist() if array.dtype.hasobject else array.tobytes()
        return [array.shape, content]
    return []


def _function_parts(function: FunctionType) -> list[Any]:
    if not _is_users(function):  # It may be a library's decorator around the user's function.
        return [function.__qualname__, getattr(function, "__wrapped__", None)]
    variables = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            variables.append(cell.cell_contents)
    known = function.__globals__
    used = (name for code in with_inner(function.__code__) for name in code.co_names)
    named = {name: known[name] for name in used if name in known}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, variables, named]


def _is_users(value: Any) -> bool:
    """Tell whether a function or class is defined in the user's files or in their notebook."""
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    return value.__module__ != "builtins" and not (file and is_installed(Path(file)))


def files_of_modules(names: Iterable[str]) -> list[Path]:
    """Return the files of those of these modules that are imported."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return [Path(file) for file in files if file]


def source_hashes(files: Iterable[Path]) -> dict[str, str]:
    """Return a SHA-256 hash of each of the user's files, and of each file that those import.

    A file goes by its name, with as many of its folders as tell it from the others.
    """
    own = {each.resolve() for each in files if not is_installed(each)}
    found = sorted({file.resolve() for each in own for file in project_files(each)})
    return {_short_name(file, found): hash_of(file) for file in found}


def _short_name(file: Path, files: list[Path]) -> str:
    length = 1
    while sum(each.parts[-length:] == file.parts[-length:] for each in files) > 1:
        length += 1
    return "/".join(file.parts[-length:])


def hash_of(file: Path) -> str:
    """Return a SHA-256 hash of a file, or nothing if it cannot be read."""
    with suppress(OSError):
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return ""
