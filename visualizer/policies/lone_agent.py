"""The step that a policy is shown when one agent acts outside any env of ours."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from visualizer.core import AgentId, AgentStep, Step
from visualizer.spaces.batches import objects


def lone_step(
    time: int,
    agent: AgentId,
    observation: Any,
    reward: float,
    info: Mapping[str, Any] | None = None,
) -> Step:
    """Return a step of one lane, in which only `agent` acts."""
    yes, no = np.ones(1, bool), np.zeros(1, bool)
    agent_step = AgentStep(
        observation=objects([copy.deepcopy(observation)]),
        observed=yes,
        acts=yes,
        present=yes,
        reward=np.array([reward], float),
        left=no,
        raw_info=objects([info]),
    )
    return Step(time, {agent: agent_step}, done=no)
