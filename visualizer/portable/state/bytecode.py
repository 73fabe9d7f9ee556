"""What the names in the user's bytecode say about how it uses its values."""

import dis
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_ADDING = ("append", "appendleft", "extend", "add")


class Names(NamedTuple):
    """The names in some code, and in the functions inside it.

    Attributes:
        mentioned: Its globals, attributes, variables and texts.
        read: Those whose value it may look at. Adding to a container is not looking at it.
        imported: The modules that it imports as it runs.
    """

    mentioned: "frozenset[str]"
    read: "frozenset[str]"
    imported: "frozenset[str]"


def with_inner(code: CodeType) -> "Iterator[CodeType]":
    """Yield some code, and that of all functions inside it."""
    yield code
    for constant in code.co_consts:
        yield from with_inner(constant) if isinstance(constant, CodeType) else ()


@lru_cache(maxsize=8192)
def names_in(code: CodeType) -> Names:
    """Return the names in some code."""
    mentioned, read, imported = set(), set(), set()  # type: ignore[var-annotated]
    for part in with_inner(code):
        steps = list(dis.get_instructions(part))
        mentioned.update(part.co_names, part.co_varnames, part.co_freevars)
        imported.update(each.argval for each in steps if each.opname == "IMPORT_NAME")
        for place, step in enumerate(steps):
            if step.opname.startswith("LOAD") and step.opname != "LOAD_CLOSURE":
                loaded = step.argval if isinstance(step.argval, tuple) else [step.argval]
                texts = [each for each in loaded if isinstance(each, str)]
                mentioned.update(texts)
                read.update(() if _only_adds(steps[place + 1 : place + 3]) else texts)
    return Names(frozenset(mentioned), frozenset(read), frozenset(imported))


def _only_adds(following: "list[dis.Instruction]") -> bool:
    """Tell whether these steps append to the value that was just loaded, or set one of its keys."""
    kinds = [each.opname for each in following]
    if kinds[:1] in (["LOAD_METHOD"], ["LOAD_ATTR"]):
        return following[0].argval in _ADDING
    return kinds[1:] == ["STORE_SUBSCR"] and kinds[0].startswith("LOAD")


def texts_among(constants: "Iterable[Any]") -> "set[str]":
    """Return the texts among some code's constants. The keywords of a call lie in a tuple."""
    parts = (part for each in constants for part in (each if type(each) is tuple else [each]))
    return {each for each in parts if isinstance(each, str)}
