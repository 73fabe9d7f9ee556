"""The legal actions that an env announces, in an observation or an info."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from visualizer.core import AgentId, AgentStep, Mask, Space
from visualizer.errors import UserError
from visualizer.spaces.batches import choices

KEY = "action_mask"


def legal_actions(agent: AgentId, agent_step: AgentStep, space: Space) -> Mask | None:
    """Return [B, choices] flags for the legal actions, or None if no lane has a mask.

    For a MultiDiscrete space, the choices of its parts follow one another.
    """
    if agent_step.raw_info is None:  # The built-in games have no masks.
        return None
    legal, width = None, sum(choices(space))
    for lane in agent_step.acts.nonzero()[0].tolist():
        mask = _find(agent_step.observation[lane])
        if (mask := _find(agent_step.raw_info[lane]) if mask is None else mask) is None:
            continue
        parts = mask if isinstance(mask, list | tuple) else [mask]
        flags = np.concatenate([np.ravel(part) for part in parts]) > 0
        if not isinstance(space, Discrete | MultiDiscrete) or len(flags) != width:
            raise UserError(
                f"The {KEY} of agent {agent!r} has {len(flags)} values, which do not fit its "
                f"action space {space}, so random play cannot keep to it. Give it one value for "
                "each choice of a Discrete or MultiDiscrete space, or use idle stand-ins."
            )
        legal = np.ones((len(agent_step.acts), width), bool) if legal is None else legal
        legal[lane] = flags
    return legal


def _find(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return None
    if KEY in value:
        return value[KEY]
    return next((mask for part in value.values() if (mask := _find(part)) is not None), None)
