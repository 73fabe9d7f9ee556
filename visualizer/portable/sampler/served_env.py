"""The user's env as the host holds it, and what it declares."""

import inspect
from functools import partial
from typing import Any

from ..envs.layers import declared, groups_of, layers, reset
from ..envs.live_env import LiveEnv
from ..patching import has_gymnasium_api

_OWN_ATTRIBUTES = (
    *("possible_agents", "_agent_ids", "observation_space", "action_space"),
    *("observation_spaces", "action_spaces"),
)
_DECLARED = (
    *("idle_action", "noop_action", "harmless_actions"),
    *("action_names", "observation_names", "agent_colors"),
)


class ServedEnv(LiveEnv):
    """An env that is reset and stepped on request.

    Attributes:
        result: What its last reset or step gave. That of a reset is always a pair with the infos.
    """

    result: Any = None

    def reset(self, seed: int, options: Any = None) -> Any:
        """Reset the env, and return what it gave."""
        given, self._has_stepped = (
            self.begin(seed, partial(reset, layers(self.env), seed, options)),
            False,
        )
        self.result = given if has_gymnasium_api() else (given, {})
        return given

    def step(self, actions: Any) -> bool:
        """Step the env, and tell whether it has ended the episode."""
        self.result, self._has_stepped = self.call(self.env.step, actions), True
        flags = self.result[2:-1]
        return any(each.get("__all__") if isinstance(each, dict) else each for each in flags)

    def picture(self) -> Any:
        """Return the env's pixels or its text, or None if it shows nothing."""
        return self.drawing(not self._has_stepped)


def describe(env: Any) -> "dict[str, Any]":
    """Return what an env declares, as plain data. The env may be reset for that."""
    stack = layers(env)
    multi = [each for each in stack if "MultiAgentEnv" in (c.__name__ for c in type(each).__mro__)]
    attributes = {name: declared(multi[:1] or [env], name) for name in _OWN_ATTRIBUTES}
    attributes.update({name: declared(stack, name) for name in _DECLARED})
    # The envs of early Ray versions do not declare their agents.
    if multi and not (attributes["possible_agents"] or attributes["_agent_ids"]):
        first = reset(stack, 0)
        attributes["possible_agents"] = list(first[0] if isinstance(first, tuple) else first)
    groups = groups_of(env)
    return {
        "is_multi_agent": bool(multi),
        "attributes": {name: value for name, value in attributes.items() if _is_data(value)},
        "groups": groups,
        "members": describe(env.env) if groups else None,
    }


def _is_data(value: Any) -> bool:
    return value is not None and not inspect.isroutine(value)
