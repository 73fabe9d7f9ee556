"""Tell from a callback's bytecode whether it may change an env or a policy, or only reads them."""

import dis
import inspect
import re
from collections.abc import Collection, Mapping
from types import CodeType
from typing import Any, NamedTuple

from visualizer.portable.state.bytecode import texts_among
from visualizer.portable.state.contents import content_of
from visualizer.portable.state.snapshot import Snapshot

# RLlib hands envs and policies over under these names, as parameters, attributes or keys.
ENV_NAMES = frozenset(
    (
        *("env", "envs", "base_env", "sub_environment", "vector_env", "async_env"),
        *("get_sub_environments", "get_unwrapped"),
    )
)
WORKER_NAMES = frozenset(
    ("worker", "workers", "env_runner", "env_runner_group", "local_evaluator", "remote_evaluators")
)
POLICY_NAMES = frozenset(("policy", "policies", "rl_module", "get_policy", "get_module"))
_READS = re.compile(
    "(get|is|has|num|last|to|as|compute|foreach|local|remote|healthy|sync|sample|render)(_.*)?|"
    "keys|values|items|item|copy|index|count|tolist|astype|reshape|flatten|numpy|cpu|detach|"
    "sum|mean|std|min|max|argmin|argmax|any|all|round|format|join|split|startswith|endswith|"
    "(named_)?parameters|state_dict|value_function|log_.*|peek|observe|state|.*_space|contains"
)
# A checkpoint keeps what these do between iterations of training.
_SAVED = re.compile("(?!.*mapping).*(polic|module|weights|filter|set_state|global_vars).*")
_HAND_ON = ("getattr", "vars", "next", "iter", "list", "tuple", "zip", "enumerate", "sorted")
_TAKE_AWAY = ("POP_", "JUMP", "RETURN", "RAISE", "RERAISE", "END_", "NOP", "RESUME", "KW_NAMES")
_STORES_ATTRIBUTE = 95  # This opcode is the same from Python 3.6 to 3.12.


class _Value(NamedTuple):
    """What is known about an item on the interpreter's stack."""

    reaches: bool = False  # whether it may be an env or a policy, or lead to one
    name: str = ""  # that of the variable or attribute that it was loaded from
    known: Any = None  # the object itself, if it is a global, a constant or a method of the class
    is_new: bool = False  # whether it is a container that the code has made for itself


class Reach:
    """Follows values through functions, and through the user's functions that those call.

    It errs towards finding a change: an unknown method of an env counts as one.

    Attributes:
        ways: The names under which the code gets at what must not change.
        env: The user's code for the env.
        names: The names that occur in all code that was followed.
    """

    def __init__(self, ways: Collection[str], env: Snapshot, *, in_training: bool = False) -> None:
        """With `in_training`, the code runs between iterations, and its weights are saved."""
        self.ways, self.env, self._in_training = set(ways), env, in_training
        self._seen: set[tuple[CodeType, frozenset[str]]] = set()
        self.names: set[str] = set()

    def changes(self, function: Any, owner: Any = None, given: Collection[int] = ()) -> bool:
        """Tell whether a function may make a change. The parameters at `given` reach an env."""
        function = inspect.unwrap(getattr(function, "func", function))
        function = getattr(function, "__func__", function)
        if not (inspect.isfunction(function) and self.env.is_own(function.__module__)):
            return False
        cells = content_of(function, self.env.is_own)
        return self.in_code(function.__code__, cells, owner, given, {})

    def changes_unread(self, names: Collection[str], bytecode: bytes) -> bool:
        """Tell the same, more roughly, of a function that another Python has compiled."""
        self.names.update(names)
        if self.ways.isdisjoint(names):
            return False
        is_setter = re.compile("set(_|attr).*|reset|seed|step|make_env|update").fullmatch
        has_setter = any(is_setter(each) and not self.is_saved(each) for each in names)
        own = (self.changes(f, cls, [0]) for name in names for cls, f in self.methods(name))
        return _STORES_ATTRIBUTE in bytecode[::2] or has_setter or any(own)

    def in_code(
        self,
        code: CodeType,
        known: Mapping[str, Any],
        owner: Any,
        given: Collection[int],
        outer: Mapping[str, _Value],
    ) -> bool:
        """Do the same for code that sees these `known` globals, and these `outer` variables."""
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        reaching = {n for k, n in enumerate(parameters) if k in given or n in self.ways}
        if (code, frozenset(reaching)) in self._seen:
            return False
        self._seen.add((code, frozenset(reaching)))
        self.names.update(code.co_names, texts_among(code.co_consts))
        variables = {name: outer[name] for name in code.co_freevars if name in outer}
        variables |= {name: _Value(name in reaching, name) for name in parameters}
        if owner and parameters and parameters[0] not in reaching:
            variables[parameters[0]] = _Value(known=owner)
        frame = _Frame(self, variables, known, owner)
        # A loop may carry a value back to an earlier line, so the code is gone through twice.
        return any(map(frame.step, [*dis.get_instructions(code)] * 2))

    def methods(self, name: str) -> list[tuple[type, Any]]:
        """Return the functions of this name in the env's classes, each after its class."""
        classes = (node.holder for node in self.env.nodes.values() if isinstance(node.holder, type))
        return [
            (each, vars(each)[name]) for each in classes if inspect.isfunction(vars(each).get(name))
        ]

    def is_saved(self, method: str) -> bool:
        """Tell whether a checkpoint keeps what a method of a worker changes."""
        return self._in_training and bool(_SAVED.fullmatch(method))


class _Frame:
    """The stack of one function, as far as it can be told without running it."""

    def __init__(
        self, reach: Reach, variables: dict[str, _Value], known: Mapping[str, Any], owner: Any
    ) -> None:
        self._reach, self._variables, self._known, self._owner = reach, variables, known, owner
        self._stack: list[_Value] = []

    def step(self, step: dis.Instruction) -> bool:
        """Follow one instruction, and tell whether it may make a change."""
        kind, name = step.opname, step.argval
        effect = dis.stack_effect(step.opcode, step.arg, jump=False)
        if kind.startswith(("STORE_", "DELETE_")):
            return self._store(kind, name, effect)
        if kind in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            return self._call(
                self._pop(step.arg + 2 if kind == "CALL" and step.arg is not None else 1 - effect)
            )
        if kind in ("LOAD_ATTR", "LOAD_METHOD"):
            self._stack += [self._attribute(self._pop(1)[0], name)] * (1 + effect)
        elif kind.startswith("LOAD_") and effect > 0:
            names = name if isinstance(name, tuple) and kind != "LOAD_CONST" else [name] * effect
            self._stack += [self._load(kind, each) for each in names]
        elif kind in ("COPY", "SWAP"):
            top = self._pop(name)
            self._stack += [*top, top[0]] if kind == "COPY" else [top[-1], *top[1:-1], top[0]]
        elif kind.startswith(_TAKE_AWAY) and effect <= 0:
            self._pop(-effect)
        elif kind != "PRECALL":
            self._combine(step, effect)
        return False

    def _pop(self, count: int) -> list[_Value]:
        return [self._stack.pop() if self._stack else _Value() for _ in range(count)][::-1]

    def _combine(self, step: dis.Instruction, effect: int) -> None:
        kind = step.opname
        if kind == "PUSH_NULL" or (kind.startswith("BUILD_") and effect == 1):
            self._stack.append(_Value(is_new=True))
            return
        parts = self._pop(max(1 - effect, 1))
        is_sum = kind.startswith(("COMPARE", "FORMAT", "UNARY", "IS_", "CONTAINS")) or (
            kind == "BINARY_OP" and step.argrepr != "[]"
        )
        is_item = kind == "BINARY_SUBSCR" or step.argrepr == "[]"
        # A key such as "env" leads to an env. A key that was read from an env does not.
        ways = [parts[0], *(e for e in parts if isinstance(e.known, str))] if is_item else parts
        code = next((each.known for each in parts if isinstance(each.known, CodeType)), None)
        reaches = any(each.reaches for each in ways) and not is_sum
        is_new = kind.startswith(("BUILD_", "LIST_", "MAP_", "DICT_", "SET_ADD"))
        self._stack += [_Value(reaches, known=code, is_new=is_new)] * max(1 + effect, 1)

    def _load(self, kind: str, name: Any) -> _Value:
        if kind == "LOAD_CONST":
            return _Value(isinstance(name, str) and name in self._reach.ways, known=name)
        if name in self._variables:
            return self._variables[name]
        return self._global(name, self._known.get(name))

    def _global(self, name: str, value: Any) -> _Value:
        is_shared = id(value) in self._reach.env.nodes and not inspect.isroutine(value)
        return _Value(is_shared, name, value)

    def _attribute(self, owner: _Value, name: str) -> _Value:
        reaches = (owner.reaches and not owner.is_new) or name in self._reach.ways
        if inspect.ismodule(owner.known) or inspect.isclass(owner.known):
            found = self._global(name, inspect.getattr_static(owner.known, name, None))
            return found._replace(reaches=reaches or found.reaches)
        return _Value(reaches, name)

    def _store(self, kind: str, name: Any, effect: int) -> bool:
        parts = self._pop(max(-effect, 0))
        if kind.endswith(("_SUBSCR", "_SLICE")):
            owner = parts[1 if kind.startswith("STORE") else 0]
            return owner.reaches and not owner.is_new
        if kind.endswith("_ATTR"):
            is_module = inspect.ismodule(parts[-1].known) and name in self._reach.env.mentioned
            if parts[0].reaches:
                self._reach.ways.add(name)
            return parts[-1].reaches or is_module
        if kind == "STORE_GLOBAL":
            return name in self._reach.env.mentioned
        for each, value in zip(
            name if isinstance(name, tuple) else [name], parts[::-1], strict=False
        ):
            if value.reaches or not self._variables.get(each, _Value()).reaches:
                self._variables[each] = value
        return False

    def _call(self, parts: list[_Value]) -> bool:
        reach, (_, called, *arguments) = self._reach, parts
        called = called if called.name or called.known or called.reaches else parts[0]
        if isinstance(parts[0].known, CodeType):  # a comprehension, which takes its iterator
            called, arguments = parts[0], parts[1:]
        gets_env = any(each.reaches for each in arguments)
        is_own = inspect.isfunction(called.known) or isinstance(called.known, CodeType)
        is_saved = reach.is_saved(called.name)
        hands_on = gets_env and (is_own or called.name in (*_HAND_ON, "get"))
        inner = arguments[0].known if called.name == "partial" else None
        reaches = (called.reaches and not is_saved) or hands_on
        self._stack.append(_Value(reaches, known=inner, is_new=is_own))
        if is_saved:
            return False
        # A function that is handed to a method of a worker is called with that worker or its env.
        given = range(8) if called.reaches or gets_env else ()
        if any(self._runs(each.known, given) for each in arguments):
            return True
        if is_own:
            is_method = inspect.getattr_static(self._owner, called.name, None) is called.known
            places = [k + is_method for k, each in enumerate(arguments) if each.reaches]
            return self._runs(called.known, places, self._owner if is_method else None)
        if not called.reaches or inspect.isclass(called.known):
            return called.name in ("setattr", "delattr") and arguments[0].reaches
        if methods := reach.methods(called.name):
            return any(reach.changes(function, cls, [0]) for cls, function in methods)
        return bool(called.name) and not _READS.fullmatch(called.name)

    def _runs(self, function: Any, given: Collection[int], owner: Any = None) -> bool:
        if isinstance(function, CodeType):
            return self._reach.in_code(function, self._known, None, given, self._variables)
        return self._reach.changes(function, owner, given)
