"""numba's compiler, with a cache where one can be written."""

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
    except RuntimeError:  # No writable cache folder: compile on every start instead.
        return cast(Function, numba.njit(**options)(function))
