"""The user's env as the host holds it: seeded, stepped and drawn as our own loop would."""

import inspect
from collections.abc import Callable
from typing import Any

from ..envs.camera import Camera, set_rgb_render_mode
from ..envs.figures import Figures
from ..envs.layers import declared, layers, reset
from ..patching import has_gymnasium_api
from .generators import Generators

_OWN_ATTRIBUTES = (
    *("possible_agents", "_agent_ids", "observation_space", "action_space"),
    *("observation_spaces", "action_spaces"),
)
_DECLARED = (
    *("idle_action", "noop_action", "harmless_actions"),
    *("action_names", "observation_names", "agent_colors"),
)


class LiveEnv:
    """One copy of the env, with a global random state that only it sees.

    Attributes:
        env: The env.
        result: What its last reset or step gave. That of a reset is always a pair with the infos.
    """

    def __init__(self, make: "Callable[[], Any]", seed: int) -> None:
        self._generators = Generators(seed)
        self.env = self._generators.call(make)
        self.result: Any = None
        self._made_with, self._when_made = seed, self._generators.copy()
        self._stack = layers(self.env)
        set_rgb_render_mode(self._stack)

    def reset(self, seed: int, options: Any = None) -> Any:
        """Reset the env, and return what it gave.

        With the seed that the env was made with, the generators go on from its constructor's draws.
        """
        is_first = seed == self._made_with
        self._generators = self._when_made.copy() if is_first else Generators(seed)
        self._drawing, self._has_stepped = Generators(seed), False
        self._camera = Camera(self.env, Figures())
        given = self._generators.call(reset, self._stack, seed, options)
        self.result = given if has_gymnasium_api() else (given, {})
        return given

    def step(self, actions: Any) -> bool:
        """Step the env, and tell whether it has ended the episode."""
        result = self.result = self._generators.call(self.env.step, actions)
        self._has_stepped = True
        return any(each.get("__all__") if isinstance(each, dict) else each for each in result[2:-1])

    def picture(self) -> Any:
        """Return the env's pixels or its text, or None if it shows nothing."""
        return self._drawing.call(self._camera.drawing, is_at_reset=not self._has_stepped)


def members_env(env: Any) -> Any:
    """Return the env inside RLlib's grouping wrapper, or None if `env` is no such wrapper."""
    return env.env if "GroupAgentsWrapper" in type(env).__name__ else None


def describe(env: Any) -> "dict[str, Any]":
    """Return what an env declares, as plain data. The env may be reset for that."""
    stack = layers(env)
    multi = [each for each in stack if "MultiAgentEnv" in (c.__name__ for c in type(each).__mro__)]
    attributes = {name: declared(multi[:1] or [env], name) for name in _OWN_ATTRIBUTES}
    attributes.update({name: declared(stack, name) for name in _DECLARED})
    # The envs of early Ray versions do not declare their agents.
    if multi and not (attributes["possible_agents"] or attributes["_agent_ids"]):
        first = reset(stack, 0)
        attributes["possible_agents"] = list(first[0] if has_gymnasium_api() else first)
    inner = members_env(env)
    return {
        "is_multi_agent": bool(multi),
        "attributes": {name: value for name, value in attributes.items() if _is_data(value)},
        "groups": {} if inner is None else dict(env.groups),
        "members": None if inner is None else describe(inner),
    }


def _is_data(value: Any) -> bool:
    return value is not None and not inspect.isroutine(value)
