"""Find the function that makes an env, and call it."""

import inspect
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from ..advice import newer_game
from ..errors import Flag, NotRegistered, UserError, listed
from ..inexact import refuse_inexact
from ..patching import find
from ..scripts.imports import import_from_file, import_name, import_users_module, registrations_of
from ..scripts.run import RUNS
from ..scripts.source import is_file_name
from .ids import gymnasium_id

_CONFIG_NAME = re.compile(r"conf|cfg|ctx|context|setting|param|option|args|dict|^[_c] ", re.I)


class ScriptEnv(NamedTuple):
    """The env of a script."""

    env: Any  # a name or a class
    config: "dict[str, Any]"
    origin: str  # how we know, in words that continue "the env that"


def file_name(module: ModuleType) -> str:
    """Return the name by which a message mentions a module of the user's."""
    name = os.path.basename(getattr(module, "__file__", None) or "__init__.py")  # noqa: PTH119
    return module.__name__ if name == "__init__.py" else name


def call_creator(creator: "Callable[..., Any]", context: Any) -> Any:
    """Make an env.

    RLlib passes the config as one dict, but PettingZoo and gymnasium take keywords.
    """
    first = next(iter(inspect.signature(creator).parameters.values()), None)
    takes_keywords = first is None or first.kind in (first.VAR_KEYWORD, first.KEYWORD_ONLY)
    library = getattr(creator, "__module__", "").partition(".")[0]
    if takes_keywords or library in ("gymnasium", "pettingzoo", "mpe2"):
        return creator(**context)
    return creator(context)


def make_for_rllib(creator: "Callable[..., Any]", context: Any) -> Any:
    """Make an env for RLlib, which accepts a PettingZoo env only inside its own wrapper."""
    env = call_creator(creator, context)
    kinds = {cls.__name__ for cls in type(env).__mro__}
    if "MultiAgentEnv" in kinds or not kinds & {"AECEnv", "ParallelEnv"}:
        return env
    home = find("ray.rllib.env.wrappers.pettingzoo_env", "ray.rllib.env.pettingzoo_env")
    return (home.PettingZooEnv if "AECEnv" in kinds else home.ParallelPettingZooEnv)(env)


def by_its_signature(creator: Any) -> Any:
    """Return a creator for a class or function that the user names, and RLlib has never called.

    It gets the settings as keywords, unless its first parameter is meant for a whole config.
    """
    parameters = list(inspect.signature(creator).parameters.values()) if callable(creator) else []
    if not parameters or parameters[0].kind != parameters[0].POSITIONAL_OR_KEYWORD:
        return creator
    first, required = parameters[0], [e for e in parameters if e.default is e.empty]
    is_config = first.default is None or isinstance(first.default, dict) or required == [first]
    is_named_so = _CONFIG_NAME.search(f"{first.name} {first.annotation}")
    return creator if is_config and is_named_so else partial(_make_by_keywords, creator)


def _make_by_keywords(creator: "Callable[..., Any]", config: "Mapping[str, Any]") -> Any:
    signature = inspect.signature(creator)
    required = [each.name for each in signature.parameters.values() if each.default is each.empty]
    if required == list(signature.parameters)[:1] and required[0] not in config:
        return creator(config)  # It has an unusual name for the config.
    try:
        signature.bind(**config)
    except TypeError as error:
        raise UserError(
            f"The env takes the keywords {listed(list(signature.parameters))}, and its config does "
            f"not fit those: {error}. Set them with {Flag('env_config')}, or name a function that "
            "takes the config and makes the env."
        ) from error
    return creator(**config)


def creator_named(name: str, from_file: Any = import_from_file) -> Any:
    """Return what makes an env that Tune does not know: a gymnasium id, or a function's name."""
    module, wanted_by = name.rpartition(":")[0], f"The env {name!r}"
    newer = name.startswith(("mpe2.", "pettingzoo.")) and newer_game(name)
    if newer:
        raise NotRegistered(f"The env {name!r} is not installed, but {newer} is.", "env", name)
    if is_file_name(module):
        return by_its_signature(import_name(name, wanted_by, from_file))
    if module:
        import_users_module(module, wanted_by)
    if gymnasium_id(name):
        return partial(_make_gymnasium, gymnasium_id(name))
    if module:
        return by_its_signature(import_name(name, wanted_by))
    if re.fullmatch(r"(\w+\.)+\w+", name):  # RLlib's "module.Class"
        return import_name(":".join(name.rsplit(".", 1)), wanted_by)
    raise NotRegistered(f"The env {name!r} is not registered.", "env", name)


def entry_point_of(name: str) -> "list[Any]":
    """Return the class or function behind a gymnasium id, with its keywords. Else return none."""
    library = find("gymnasium", "gym")
    with suppress(Exception):  # Making the env will report what is wrong with it.
        spec = library.spec(gymnasium_id(name))
        maker = spec.entry_point
        return [find(maker) if isinstance(maker, str) else maker, spec.kwargs]
    return []


def _make_gymnasium(name: str, config: "Mapping[str, Any]") -> Any:
    library = find("gymnasium", "gym")
    try:
        return library.make(name, **config)
    except library.error.DependencyNotInstalled as error:
        raise UserError(f"The env {name!r} cannot be made: {error}") from error


def env_instead_of(named: str, modules: "Sequence[ModuleType]") -> "ScriptEnv | None":
    """Return the scripts' own env for a run whose env is not registered, if it may play."""
    own = _env_of(modules)
    if own is None or own.env == named:
        return None
    name = getattr(own.env, "__name__", own.env)
    if not named:
        warnings.warn(f"No env is named, so {name!r} plays, which {own.origin}.", stacklevel=2)
    elif named != name:
        refuse_inexact(
            f"The run's env, {named!r}, is not registered, and {own.origin} {name!r}.",
            f"Pass {Flag('imports')} with the script that registers the run's env, or "
            f"{Flag('env', own.env if isinstance(own.env, str) else 'module:factory')} to choose "
            "the other.",
        )
    return own


def _env_of(modules: "Sequence[ModuleType]") -> "ScriptEnv | None":
    """Return the env that a script hands to training, or else the only one that is registered."""
    for module in reversed(modules):
        run = RUNS.get(module)
        if run and run.handed.env:
            origin = f"{file_name(module)} trains on"
            return ScriptEnv(run.handed.env, run.handed.env_config, origin)
    for kind in ("env_creator", "gymnasium"):
        found = {each.name: m for m in modules for each in registrations_of(m) if each.kind == kind}
        if len(found) == 1:
            ((name, module),) = found.items()
            config = RUNS[module].handed.env_config if module in RUNS else {}
            return ScriptEnv(name, config, f"{file_name(module)} registers")
        if found:
            break
    return None
