"""Look through an env's wrappers for what it says about itself."""

from collections.abc import Mapping
from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv

from visualizer.core import AgentId
from visualizer.portable.envs.layers import declared, layers


class OneEnvAsVector(VectorEnv[Any, Any, Any]):
    """Makes one env look like a vector env, for the user's code that RLlib would give one to."""

    num_envs = 1
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, env: Any, observation_space: Any = None, action_space: Any = None) -> None:
        self.envs = [env]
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
        """Set an attribute on the layer that has it, or else on the outermost layer."""
        stack = layers(self.envs[0])
        owner = next((layer for layer in stack if hasattr(layer, name)), stack[0])
        setattr(owner, name, values[0] if isinstance(values, list | tuple) else values)


def for_agent(value: Any, agent: AgentId) -> Any:
    """Return an agent's value of an attribute that is either shared by all or a dict by agent."""
    return value.get(agent) if isinstance(value, Mapping) else value
