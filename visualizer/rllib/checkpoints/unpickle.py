"""Read a pickle without running any of its code.

Arrays and plain containers are built. Everything else becomes a `Pickled` record of the global or
the call, which can be looked at here. `rllib.rebuild` makes the few objects that play needs.
"""

import dis
import io
import opcode
import pickle
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy._core import multiarray, numeric

from visualizer.errors import DamagedFile, Flag, UserError
from visualizer.rllib.checkpoints.files import read_bytes

_CODE_ARGUMENTS = 18  # since Python 3.11
_BYTECODE = 6


@dataclass
class Origin:
    """The file that a pickled object came from."""

    path: Path
    has_foreign_bytecode: bool = False
    python: str | None = None  # the version of Python that compiled its code


@dataclass(eq=False, repr=False)
class Pickled:
    """A global that the pickle names, or a call that it asks for."""

    origin: Origin
    name: str = ""  # "module:qualname", if this is a global
    maker: Any = None  # what is called
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    is_allocation: bool = False  # whether maker.__new__ is called, instead of maker
    state: Any = None
    entries: dict[Any, Any] = field(default_factory=dict)  # of a dict subclass
    elements: list[Any] = field(default_factory=list)  # of a list subclass
    finishers: list["Pickled"] = field(default_factory=list)  # calls that complete it

    @property
    def kind(self) -> str:
        """The bare name of this global, or of the class or function that makes this object."""
        if self.name:
            return self.name.rpartition(":")[2]
        if not isinstance(self.maker, Pickled):
            return ""
        if self.is_class:
            return str(self.args[1])
        return self.maker.kind

    @property
    def is_class(self) -> bool:
        """Whether this is a class that cloudpickle stored whole."""
        return isinstance(self.maker, Pickled) and self.maker.name.endswith(":_make_skeleton_class")

    @property
    def bases(self) -> tuple[Any, ...]:
        """The bases of a class that is stored whole."""
        return tuple(self.args[2]) if self.is_class else ()

    @property
    def fields(self) -> dict[str, Any]:
        """The object's attributes, where its state is a dict of them."""
        return self.state if isinstance(self.state, dict) else {}

    def __repr__(self) -> str:
        return f"<{self.name or self.kind}>"

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, values: Iterable[Any]) -> None:
        """Take the elements that the unpickler adds to a list subclass."""
        self.elements.extend(values)

    def append(self, value: Any) -> None:
        """Take one such element."""
        self.elements.append(value)


def as_dict(value: Any) -> dict[Any, Any]:
    """Return the contents of a dict, of a stored dict subclass, or of a stored object."""
    if isinstance(value, Pickled):
        return value.entries or value.fields
    return value if isinstance(value, dict) else {}


def read_pickle(path: Path, content: bytes | None = None) -> Any:
    """Read the pickle at `path`. If `content` is given, read that pickle from inside the file."""
    try:
        return _Reader(read_bytes(path) if content is None else content, Origin(path)).load()
    except UserError:
        raise
    except Exception as error:
        raise DamagedFile(
            f"{path} is cut short or damaged ({type(error).__name__}: {error}). Copy it again, or "
            f"choose another checkpoint with {Flag('checkpoint')}."
        ) from error


_DATA_MAKERS: dict[str, Callable[..., Any]] = {
    "numpy:dtype": np.dtype,
    # Its state fills the array in later.
    "numpy.core.multiarray:_reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray:scalar": multiarray.scalar,
    "numpy.core.numeric:_frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    "ray.cloudpickle.cloudpickle_fast:_numpy_frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    "collections:OrderedDict": OrderedDict,
    "builtins:set": set,
    "builtins:frozenset": frozenset,
    "builtins:bytearray": bytearray,
    "builtins:bytes": bytes,
    "_codecs:encode": lambda text, _: text.encode("latin1"),
}


class _Reader(pickle._Unpickler):
    """The pure-Python unpickler, with every instruction that calls something replaced."""

    stack: list[Any]

    def __init__(self, content: bytes, origin: Origin) -> None:
        super().__init__(io.BytesIO(content), encoding="latin1")
        self.origin = origin

    def find_class(self, module: str, name: str) -> Pickled:
        module = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module)
        return Pickled(self.origin, name=f"{module}:{name}")

    def _call(self, maker: Any, args: tuple[Any, ...], **details: Any) -> Any:
        name = maker.name.replace("numpy._core", "numpy.core") if isinstance(maker, Pickled) else ""
        name = name.replace("._multiarray_umath:", ".multiarray:")  # as NumPy 1.16 wrote it
        if name in _DATA_MAKERS:
            return _DATA_MAKERS[name](*args)
        if _is_code_type(maker):
            self.origin.has_foreign_bytecode |= not is_native(args)
            # The shortest name is the most exact.
            self.origin.python = min(filter(None, (self.origin.python, python_of(args))), key=len)
        return Pickled(self.origin, maker=maker, args=args, **details)

    def _instantiate(self, maker: Any, args: list[Any]) -> None:
        self.stack.append(self._call(maker, tuple(args)))

    def _reduce(self) -> None:
        args = self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], args)

    def _allocate(self, kwargs: dict[str, Any] | None = None) -> None:
        args = self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], args, kwargs=kwargs or {}, is_allocation=True)

    def _allocate_with_keywords(self) -> None:
        self._allocate(self.stack.pop())

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, Pickled):
            target.state = state
        elif isinstance(target, np.ndarray | np.dtype):
            target.__setstate__(state)  # type: ignore[union-attr]

    def _pop(self) -> None:
        # A call whose result is dropped sets the state of its first argument.
        call = self.stack[-1] if self.stack else None
        if isinstance(call, Pickled) and call.args and isinstance(call.args[0], Pickled):
            call.args[0].finishers.append(call)
        super().load_pop()  # type: ignore[misc]

    def _refuse_extension(self) -> None:
        raise pickle.UnpicklingError("it uses the extension registry")

    dispatch: ClassVar[dict[int, Any]] = {
        **pickle._Unpickler.dispatch,
        pickle.REDUCE[0]: _reduce,
        pickle.NEWOBJ[0]: _allocate,
        pickle.NEWOBJ_EX[0]: _allocate_with_keywords,
        pickle.BUILD[0]: _build,
        pickle.POP[0]: _pop,
        **dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse_extension),
    }


def _is_code_type(maker: Any) -> bool:
    if not isinstance(maker, Pickled):
        return False
    return maker.kind == "CodeType" or (
        maker.kind == "_builtin_type" and maker.args == ("CodeType",)
    )


def is_native(code_arguments: Sequence[Any]) -> bool:
    """Tell whether this Python compiled some code, from the arguments for `types.CodeType`."""
    if len(code_arguments) != _CODE_ARGUMENTS or not isinstance(code_arguments[_BYTECODE], bytes):
        return False
    code = code_arguments[_BYTECODE]
    starts, jumps, position, extension = set(), [], 0, 0
    while position < len(code):
        name, argument = dis.opname[code[position]], code[position + 1] | extension
        end = position + 2 + 2 * _cache_entries(code[position])
        if name not in dis.opmap or name in ("CACHE", "RESERVED") or any(code[position + 2 : end]):
            return False
        if code[position] in dis.hasjrel:
            jumps.append(end + 2 * (-argument if "BACKWARD" in name else argument))
        starts.add(position)
        position, extension = end, argument << 8 if name == "EXTENDED_ARG" else 0
    resumes = any(code[start] == dis.opmap["RESUME"] for start in starts)
    return resumes and position == len(code) and starts.issuperset(jumps)


def python_of(code_arguments: Sequence[Any]) -> str:
    """Name the Python that compiled some code.

    The name is exact if the code's file path shows it.
    """
    for text in (each for each in code_arguments if isinstance(each, str)):
        if match := re.search(r"python(\d\.\d+)[/\\]", text):
            return match[1]
    if is_native(code_arguments):
        return f"{sys.version_info.major}.{sys.version_info.minor}"
    if len(code_arguments) >= _CODE_ARGUMENTS:
        return "3.11 or later, and not this one"
    return "3.8 to 3.10" if len(code_arguments) == 16 else "3.7 or earlier"


def is_python(name: str, version: tuple[int, ...]) -> bool:
    """Tell whether a major and a minor version are among those that `python_of` has named."""
    ends = [tuple(map(int, each)) for each in re.findall(r"(\d)\.(\d+)", name)]
    if "later" in name:
        return version >= ends[0] and version != sys.version_info[:2]
    return version <= ends[0] if "earlier" in name else ends[0] <= version <= ends[-1]


def _cache_entries(operation: int) -> int:
    table = opcode._inline_cache_entries  # type: ignore[attr-defined]
    return int(table.get(dis.opname[operation], 0) if isinstance(table, dict) else table[operation])
