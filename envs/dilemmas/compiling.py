"""Compile functions with numba, and cache the result if a cache folder can be written."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile `function` with numba, so that it runs without the interpreter lock."""
    # Fused multiply-add and unchecked division let loops be vectorised.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    # No cache folder can be written, so the function is compiled on every start.
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))
