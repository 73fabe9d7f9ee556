"""Keep results from depending on the number of cores."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch and BLAS to one thread, since a sum's rounding depends on how threads split it."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 1
    try:
        if torch:
            torch.set_num_threads(1)
        with _blas_libraries(len(sys.modules)).limit(limits=1):
            yield
    finally:
        if torch:
            torch.set_num_threads(before)


@lru_cache(1)
def _blas_libraries(_module_count: int) -> ThreadpoolController:
    """Find the libraries. That is slow, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="blas")
