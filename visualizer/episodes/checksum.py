"""Checksums of play, for telling whether it went the same way twice."""

import zlib
from typing import Any

import numpy as np
import tree

from visualizer.core import Step


def checksum(values: Any, start: int = 0) -> int:
    """Continue a checksum over nested values. Objects that are no numbers or text are left out."""
    for leaf in map(np.asarray, tree.flatten(values)):
        if not leaf.dtype.hasobject:
            start = zlib.crc32(leaf.tobytes(), start)
    return start


def step_checksum(step: Step, start: int = 0) -> int:
    """Continue a checksum over who acts, and what the first and last lane see and earn."""
    for agent in sorted(step.agents, key=str):
        each = step.agents[agent]
        seen = each.observation[[0, -1]].tolist()
        start = checksum([str(agent), seen, each.reward, each.acts], start)
    return start


def lane_checksum(step: Step, lane: int) -> int:
    """Return a checksum of who acts in one lane, and of what they see and earn."""
    agents = sorted(step.agents.items(), key=lambda pair: str(pair[0]))
    present = ((agent, each) for agent, each in agents if each.present[lane])
    return checksum(
        [[str(a), e.observation[lane], e.reward[lane], e.acts[lane]] for a, e in present]
    )
