"""What a checkpoint says about its models, its spaces, its code and the Python that wrote it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

from visualizer.core import Space
from visualizer.errors import UserError
from visualizer.rllib.checkpoints.read import CONSTRUCTOR, Checkpoint, constructor_of, policy_spec
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict, read_pickle
from visualizer.rllib.checkpoints.values import read_space

# Every checkpoint takes its algorithm, its spaces and its containers from these.
_USUAL = re.compile(
    r"(ray|torch|tensorflow|keras|numpy|gym|gymnasium|cloudpickle|packaging|dilemmas|visualizer)[.:]"
    r"|(abc|collections|copyreg|dataclasses|enum|functools|operator|pathlib|types|typing)[.:]"
    r"|builtins:(?!eval|exec|compile|open|__import__)"
)
_LIBRARY_FILE = re.compile(
    r"/(ray|gym|gymnasium|numpy|torch|tensorflow|visualizer)/(?!.*examples/)"
)


def custom_models(checkpoint: Checkpoint) -> list[str | Pickled]:
    """Return the models that are not RLlib's own: registered names, or classes."""
    found: list[Any] = []
    for name, folder in checkpoint.policies.items():
        if not checkpoint.is_new_stack:
            configs = as_dict(policy_spec(checkpoint, name)["config"]), checkpoint.config
            named = (as_dict(each.get("model")).get("custom_model") for each in configs)
            found.append(next(filter(None, named), None))
        elif (folder / CONSTRUCTOR).exists():
            found.append(constructor_of(folder)[0])
    own = [each for each in found if each and not _is_rllibs(each)]
    return list({getattr(each, "kind", each): each for each in own}.values())


def _is_rllibs(model: Any) -> bool:
    return isinstance(model, Pickled) and model.name.startswith("ray.rllib.algorithms.")


def policy_spaces(checkpoint: Checkpoint, policy: str) -> tuple[Space | None, Space | None]:
    """Return the observation and the action space of a policy's model, where they are stored."""
    if not checkpoint.is_new_stack:
        stored = policy_spec(checkpoint, policy)
    elif (checkpoint.policies[policy] / CONSTRUCTOR).exists():
        stored = constructor_of(checkpoint.policies[policy])[2]
    else:
        stored = {}
    return read_space(stored.get("observation_space")), read_space(stored.get("action_space"))


def python_version(checkpoint: Checkpoint) -> str | None:
    """Return the Python that trained the run, as far as its stored code tells."""
    versions = (each.origin.python for each in _pickled(checkpoint.config))
    return min(filter(None, versions), key=len, default=None)


def has_foreign_bytecode(checkpoint: Checkpoint) -> bool:
    """Tell whether the run's config has functions that another version of Python compiled."""
    stored = [*_pickled(checkpoint.config), checkpoint.algorithm_class]
    return any(isinstance(each, Pickled) and each.origin.has_foreign_bytecode for each in stored)


def constants_of(function: Any) -> tuple[Any, ...] | None:
    """Return the constants of a function that is stored whole, whichever Python compiled it."""
    for code in (each for each in _first_arguments(function) if len(each.args) >= 14):
        return next(each for each in code.args if isinstance(each, tuple))
    return None


def _first_arguments(stored: Any) -> Iterator[Pickled]:
    while isinstance(stored, Pickled):
        yield stored
        stored = next(iter(stored.args), None)


def named_modules(checkpoint: Checkpoint) -> list[str]:
    """Return the modules outside Ray from which the run's config takes a class or a function."""
    stored = [*_pickled(checkpoint.config), checkpoint.algorithm_class, *custom_models(checkpoint)]
    names = {each.name.partition(":")[0] for each in stored if isinstance(each, Pickled)}
    return sorted(name for name in names - {"", "__main__"} if not name.startswith("ray."))


def _pickled(config: Mapping[str, Any]) -> Iterator[Pickled]:
    for value in config.values():
        if isinstance(value, Pickled):
            yield value
        elif isinstance(value, dict):
            yield from _pickled(value)


def stored_code(checkpoint: Checkpoint) -> list[str]:
    """Return a line for each function and class that loading may run, apart from the libraries'."""
    trial = checkpoint.location.trial
    files = [each for each in checkpoint.files() if each.suffix == ".pkl"]
    stored = [checkpoint.config, checkpoint.worker, checkpoint.policies, checkpoint.algorithm_class]
    for file in [*files, *(trial.glob("params.pkl") if trial else ())]:
        with suppress(UserError):  # Play names a damaged file if it needs that.
            stored.append(read_pickle(file))
    return sorted({line for each in _records(stored) if (line := _describe(each))})


def _describe(stored: Pickled) -> str | None:
    if stored.name:
        is_usual = _USUAL.match(stored.name) and ".examples." not in stored.name
        return None if is_usual else f"{stored.name}, imported by name"
    if stored.kind == "subimport" and not _USUAL.match(f"{stored.args[0]}:"):
        return f"the module {stored.args[0]}, imported by name"
    if not any(isinstance(each, bytes) for each in stored.args):
        return None
    # These are the arguments of a code object: its file, name, perhaps full name, and first line.
    texts = [place for place, each in enumerate(stored.args) if isinstance(each, str)]
    if len(texts) < 2 or len(stored.args) < 14:
        return None
    file, name, line = (stored.args[each] for each in (texts[0], texts[-1], texts[-1] + 1))
    path = PureWindowsPath(file)  # It understands both kinds of separator.
    is_library = "-packages" in file and _LIBRARY_FILE.search(path.as_posix())
    return None if is_library else f"{name}, stored from {path.name}, line {line}"


def _records(whole: Any) -> Iterator[Pickled]:
    due, seen = [whole], {}
    while due:
        value = due.pop()
        if not isinstance(value, Pickled | dict | list | tuple | set) or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Pickled):
            yield value
            due += vars(value).values()
        else:
            due += [*value, *value.values()] if isinstance(value, dict) else value
