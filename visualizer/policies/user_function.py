"""A function or a class of the user's, as a policy."""

import copy
import hashlib
import os
import re
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, Self, cast

from typing_extensions import override

from visualizer.core import AgentId, EnvSpec
from visualizer.errors import UserError, listed
from visualizer.options.playing import PlayOptions
from visualizer.policies.function_play import Call, FunctionPolicy
from visualizer.policies.source import ScriptedSource
from visualizer.portable.calling import Caller, asks_for_env
from visualizer.portable.scripts.imports import import_users_module, imported_file
from visualizer.system.secrets import Cleaner
from visualizer.user_code.digest import digest_of
from visualizer.user_code.imports import import_path, module_name

_REFERENCE = re.compile(r"(?:.+\.py|[\w.]+):[^\W\d][\w.]*|.+\.py:?")


@dataclass(frozen=True, eq=False)
class UserFunction(ScriptedSource):
    """The source behind MODULE:NAME, FILE.py:NAME, and a callable that is given in Python.

    Attributes:
        function: What is called with each observation, or a class whose instances are.
        reference: The text by which a worker imports it. It is empty for a callable.
        file_hash: The SHA-256 hash of the file that the text led to.
    """

    function: Callable[..., Any]
    reference: str = ""
    file_hash: str = ""
    is_thread_safe, has_memory = False, True
    __eq__, __hash__ = object.__eq__, object.__hash__  # Two functions may have the same label.

    @classmethod
    @override
    def is_named_by(cls, reference: object) -> bool:
        if not isinstance(reference, str):
            return callable(reference)
        return bool(_REFERENCE.fullmatch(reference)) and not os.path.isdir(reference)  # noqa: PTH112

    @classmethod
    @override
    def from_reference(cls, reference: Any) -> Self:
        source = (
            cls(_label_of(reference), reference) if callable(reference) else cls._load(reference)
        )
        Caller(source.function, source.label)  # This refuses parameters that cannot be filled.
        return source

    @classmethod
    def _load(cls, text: str) -> Self:
        home, _, name = (f"{text}:" if text.endswith(".py") else text).rpartition(":")
        if home.endswith(".py"):
            file = imported_file(home, text)
            module, home = import_path(file, text), str(file)
        elif Path(home, "__init__.py").exists() or not Path(home).is_dir() or "." in home:
            module = import_users_module(home, text)
        else:
            raise UserError(
                f"{text} would be a function of the module {home}, which is a plain folder. For a "
                f"policy of that run, write {home}::{name}."
            )
        path = getattr(module, "__file__", None)
        file_hash = hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else ""
        return cls(
            label_of_text(text), _find_callable(module, name, text), f"{home}:{name}", file_hash
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.file_hash:
            return UserFunction, (self.label, self.function)
        home = self.reference.rpartition(":")[0]
        return _load_on_worker, (self.label, self.reference, module_name(home), self.file_hash)

    @property
    @override
    def users_parts(self) -> Sequence[object]:
        return [self.function]

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> FunctionPolicy:
        return FunctionPolicy(self.label, self.caller, env)

    def caller(self, agent: AgentId, seed: int, env: EnvSpec) -> Call:
        """Return what calls the function for one agent in one episode."""
        # An env in another program cannot come to the function, so the function goes there.
        move = getattr(type(env.example), "beside_env", None)
        if move and asks_for_env(self.function) and (moved := move(env.example, self)) is not self:
            return cast(UserFunction, moved).caller(agent, seed, env)
        return copy.copy(self._caller)

    @cached_property
    def _caller(self) -> Caller:
        return Caller(self.function, self.label)

    @override
    def description(self) -> dict[str, Any]:
        return {"function": self.label, "sha256": self.file_hash or digest_of(self.function)}

    @override
    def mode(self, options: PlayOptions) -> str:
        return "scripted"


def label_of_text(reference: str) -> str:
    """Return what tables call a function that is named by text. It has no absolute path."""
    home, _, name = reference.rpartition(":")
    return f"{Path(home).name}:{name}" if Path(home).is_absolute() else reference


def _label_of(function: Any) -> str:
    """Name a callable, as in `base_stock(level=15)`. The brackets set it apart from a policy id."""
    settings = {}
    if isinstance(function, partial):
        function, settings = function.func, function.keywords
    shown = Cleaner().setting(
        {k: v for k, v in settings.items() if isinstance(v, str | int | float)}
    )
    plain = (f"{key}={value!r}" for key, value in shown.items())
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return f"{name}({', '.join(plain)})"


def _find_callable(module: ModuleType, name: str, text: str) -> Callable[..., Any]:
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        defined = (
            k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        )
        fault = (
            f"has nothing called {name!r}" if name else "needs the name of a function after a colon"
        )
        raise UserError(
            f"{text} names no function: the module {module.__name__} {fault}. It defines: "
            f"{listed(list(defined)) or 'no function or class'}."
        ) from None
    if not callable(found):
        raise UserError(
            f"{text} is {reprlib.repr(found)}, which cannot be called. Name a function that takes "
            "an observation and returns an action, or a class whose instances do that."
        )
    return cast(Callable[..., Any], found)


def _load_on_worker(label: str, reference: str, module: str, file_hash: str) -> UserFunction:
    home, _, name = reference.rpartition(":")
    if home.endswith(".py") and not Path(home).exists():  # Another machine was sent the module.
        reference = f"{module}:{name}"
    source = UserFunction.from_reference(reference)
    if source.file_hash != file_hash:
        raise UserError(
            f"A worker found other code for {label} than this process did. Either its file was "
            "changed during the run, or two modules have the same name and one must be renamed."
        )
    return replace(source, label=label)
