"""Look through an env's wrappers for what it says about itself."""

from collections.abc import Mapping
from typing import Any

from visualizer.core import AgentId

_INNER = ("par_env", "aec_env", "env", "_env", "gym_env", "unwrapped")


class OneEnvAsVector:
    """One env with the commonest members of a vector env, for code that RLlib would give one."""

    num_envs = 1

    def __init__(self, env: Any, observation_space: Any = None, action_space: Any = None) -> None:
        self.envs, self.unwrapped = [env], self
        if observation_space is None:
            observation_space = getattr(env, "observation_space", None)
            action_space = getattr(env, "action_space", None)
        self.observation_space = self.single_observation_space = observation_space
        self.action_space = self.single_action_space = action_space

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any]:
        """Call a method of the env, or get an attribute."""
        found = declared(layers(self.envs[0]), name)
        return (found(*args, **kwargs) if callable(found) else found,)

    get_attr = call

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute on the layer that has it, or else on the outermost."""
        stack = layers(self.envs[0])
        owner = next((layer for layer in stack if hasattr(layer, name)), stack[0])
        setattr(owner, name, values[0] if isinstance(values, list | tuple) else values)


def layers(env: Any) -> list[Any]:
    """The env and all that it wraps, from the outside in."""
    found = [env]
    for layer in found:
        for name in _INNER:
            inner = _attribute(layer, name)
            if hasattr(inner, "step") and not any(inner is other for other in found):
                found.append(inner)
    return found


def _attribute(layer: Any, name: str) -> Any:
    try:
        return getattr(layer, name, None)
    except (AssertionError, NotImplementedError):  # how some wrappers say "not before reset"
        return None


def declared(stack: list[Any], *names: str) -> Any:
    """The first of these attributes that a layer has."""
    values = (_attribute(layer, name) for name in names for layer in stack)
    return next((value for value in values if value is not None), None)


def for_agent(value: Any, agent: AgentId) -> Any:
    """Return an agent's part of an attribute that holds one value for all, or a dict of them."""
    return value.get(agent) if isinstance(value, Mapping) else value
