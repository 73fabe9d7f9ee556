"""What a checkpoint says about its models, its spaces and the Python that wrote it."""

from collections.abc import Iterator, Mapping
from typing import Any

from visualizer.core import Space
from visualizer.rllib.checkpoints.read import CONSTRUCTOR, Checkpoint, constructor_of, policy_spec
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.checkpoints.values import read_space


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
