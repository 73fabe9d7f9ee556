"""Give a function that takes `**keywords` the signature and docstring of its options."""

import inspect
import textwrap
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from visualizer.options.declaration import Options, declared_in
from visualizer.system.interrupts import public

Function = TypeVar("Function", bound=Callable[..., Any])


def takes(*groups: type[Options], without: Collection[str] = ()) -> Callable[[Function], Function]:
    """Make a function `public`, with these options in its signature and its docstring's `Args`."""
    options = declared_in(groups, without).values()

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        keywords = [
            inspect.Parameter(
                each.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=each.default,
                annotation=each.type,
            )
            for each in options
            if each.name not in signature.parameters
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])
        doc = inspect.cleandoc(function.__doc__ or "")
        entries = (
            textwrap.fill(
                f"{each.name}: {each.help}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8
            )
            for each in options
            if f"    {each.name}: " not in doc
        )
        function.__doc__ = "\n".join([doc if "Args:" in doc else f"{doc}\n\nArgs:", *entries])
        return public(function)

    return decorate
