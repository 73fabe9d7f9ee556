"""Messages are written with flags. A caller in Python gets them with keywords instead."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from visualizer.analyses.crossplay.options import CrossplayOptions
from visualizer.analyses.rollout.options import RolloutOptions
from visualizer.analyses.sweep.options import SweepOptions
from visualizer.errors import LoadError, UserError
from visualizer.options.loading import LoadOptions
from visualizer.system.interrupts import finishing_imports
from visualizer.system.patching import replaced

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_OPTIONS = {
    f"--no-{each.name}" if each.default is True else each.flag: each
    for group in (LoadOptions, RolloutOptions, SweepOptions, CrossplayOptions)
    for each in group.declared()
}
# A flag outside quotes, with the word after it if that looks like its value.
_FLAG = re.compile(r"""(?<![\w"'`-])(--[a-z][a-z-]*)( (?=[\d'"A-Z]|\S+[:=.]\w|best\b)| is\b)?""")
_PACKAGE = Path(__file__).parents[1]
_keeps_wording = ContextVar("keeps_wording", default=False)


@contextmanager
def keeping_wording() -> Iterator[None]:
    """Leave messages as they are, for the command line."""
    token = _keeps_wording.set(True)
    try:
        yield
    finally:
        _keeps_wording.reset(token)


def public(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Mark a way into the API. Its messages name keywords, and Ctrl-C lets imports finish."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if _keeps_wording.get():
            return function(*args, **kwargs)
        with keeping_wording(), finishing_imports(), _rewording():
            return function(*args, **kwargs)

    return call


def worded(text: str) -> str:
    """Return `text` as suits the caller: with flags, or in Python with keywords."""
    return text if _keeps_wording.get() else _with_keywords(text)


def _with_keywords(text: str) -> str:
    def keyword(match: re.Match[str]) -> str:
        if (option := _OPTIONS.get(match[1])) is None:
            return match[0]
        if match[2] == " is":
            return f"{option.name} is"
        value = f"{not option.default}{match[2] or ''}" if option.type is bool else ""
        return f"{option.name}={value}"

    return _FLAG.sub(keyword, text)


@contextmanager
def _rewording() -> Iterator[None]:
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], file: str, *rest: Any, **more: Any) -> None:
        if category is UserWarning and _PACKAGE in Path(file).parents:
            message = category(_with_keywords(str(message)))
        # In a notebook, Ray's imports advise installing ipywidgets, which nothing here uses.
        if not str(message).startswith("IProgress not found"):
            usual(message, category, file, *rest, **more)

    logging.getLogger("ray.widgets.util").setLevel(logging.ERROR)  # the same advice

    try:
        with replaced(warnings, showwarning=show):
            yield
    except BaseException as error:
        if isinstance(error, LoadError):
            error.findings, error.arguments = list(map(_with_keywords, error.findings)), None
        elif isinstance(error, UserError):
            error.args = (_with_keywords(str(error)),)
        if notes := getattr(error, "__notes__", None):
            notes[:] = map(_with_keywords, notes)
        raise
