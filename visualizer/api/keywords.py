"""Give a function that takes `**keywords` the signature and docstring of its options."""

import inspect
import textwrap
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypeVar, cast

from visualizer.errors import UnknownKeyword
from visualizer.options.declaration import Option, Options, declared_in
from visualizer.options.loading import LoadOptions
from visualizer.options.project import with_project

Function = TypeVar("Function", bound=Callable[..., Any])


def takes(*groups: type[Options], without: Collection[str] = ()) -> Callable[[Function], Function]:
    """Let a function's `**keywords` stand for the options in `groups`.

    The options appear in the function's signature and docstring, and any other keyword is refused.
    Type checkers read them from keyword_types.py, which scripts/keyword_types.py writes.

    Args:
        *groups: The groups of options that the function takes.
        without: The options of those groups that it does not take.
    """
    options = declared_in(groups, without)

    def decorate(function: Function) -> Function:
        own = inspect.signature(function).parameters
        known = [name for name in {**own, **options} if name not in ("self", "keywords")]

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords:
                if name not in known:
                    raise _unknown_keyword(function.__qualname__, name, known)
            by_place = dict(zip(own, arguments, strict=False))
            with with_project(by_place | keywords, options, arguments) as given:
                return function(
                    *arguments,
                    **{k: v for k, v in given.items() if k not in by_place or k in keywords},
                )

        vars(call)["__signature__"] = _signature_with(function, options.values())
        call.__doc__ = _docstring_with(function, options.values())
        return cast(Function, call)

    return decorate


def _unknown_keyword(function: str, name: str, known: Sequence[str]) -> UnknownKeyword:
    (nearest,) = get_close_matches(name, known, n=1, cutoff=0)
    advice = f"The nearest name is {nearest!r}. It takes: {', '.join(known)}."
    if function.startswith("Run.") and name in declared_in([LoadOptions], ()):
        advice = f"Pass {name!r} to load() instead. {advice}"
    return UnknownKeyword(f"{function}() does not take the keyword {name!r}. {advice}")


def _signature_with(function: Callable[..., Any], options: Iterable[Option]) -> inspect.Signature:
    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    keywords = [
        inspect.Parameter(
            each.name, kind, default=each.default, annotation=each.accepts or each.type
        )
        for each in options
        if each.name not in signature.parameters
    ]
    return signature.replace(parameters=[*own, *keywords])


def _docstring_with(function: Callable[..., Any], options: Iterable[Option]) -> str:
    text = inspect.cleandoc(function.__doc__ or "")
    indents: dict[str, Any] = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    entries = (
        textwrap.fill(f"{each.name}: {each.help}", 92, **indents)
        for each in options
        if f"    {each.name}: " not in text
    )
    return "\n".join([text if "Args:" in text else f"{text}\n\nArgs:", *entries])
