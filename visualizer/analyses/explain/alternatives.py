"""The actions that an agent could have taken in place of the one that it took."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tree
from gymnasium.spaces import Box, MultiBinary

from visualizer.core import AgentId, AgentStep, Array, Space
from visualizer.episodes.data import action_text
from visualizer.errors import UserError
from visualizer.policies.action_masks import legal_actions
from visualizer.spaces.batches import choices, leaves, objects

MAX_ACTIONS = 512
_NUDGES = (-0.3, -0.1, 0.1, 0.3)  # as shares of a continuous action's range


def alternatives(agent: AgentId, step: AgentStep, space: Space | None, taken: Array) -> list[Array]:
    """Return the actions to try, with the one `taken` among them, each as a column of one row.

    Of an action with several numbers, one number is changed at a time.
    """
    if space is None:
        raise UserError(f"The env declares no action space for agent {agent!r}. Give it one.")
    legal = legal_actions(agent, step, space) if choices(space) else None
    flags = iter(() if legal is None else legal[0].tolist())
    parts, found = (
        tree.flatten(taken[0]) if len(leaves(space)) > 1 or taken.dtype == object else [taken[0]],
        [taken],
    )
    for place, (leaf, part) in enumerate(zip(leaves(space), parts, strict=True)):
        for index, value in _changes(leaf, np.ravel(part)):
            if next(flags, True):
                changed = np.array(part)
                changed.flat[index] = value
                whole = [*parts[:place], changed[()], *parts[place + 1 :]]
                is_nested = isinstance(taken[0], dict | tuple)
                action = tree.unflatten_as(taken[0], whole) if is_nested else whole[0]
                found.append(objects([action]) if taken.dtype == object else np.array([action]))
    distinct = {str(action_text(each)[0]): each for each in reversed(found)}
    if len(distinct) > MAX_ACTIONS:
        raise UserError(
            f"Agent {agent!r} has {len(distinct):,} actions to try, and the limit is "
            f"{MAX_ACTIONS}. Give the env an action mask, or choose a step with fewer legal moves."
        )
    return sorted(
        distinct.values(),
        key=lambda each: np.hstack(list(map(np.ravel, tree.flatten(each[0])))).tolist(),
    )


def _changes(leaf: Any, taken: Array) -> Iterator[tuple[int, float]]:
    """Yield each number's other values. Discrete choices come in the order of an action mask."""
    for index, value in enumerate(taken.tolist()):
        if isinstance(leaf, Box):
            low, high = float(leaf.low.flat[index]), float(leaf.high.flat[index])
            span = high - low if np.isfinite(high - low) else max(abs(value), 1)
            nudged = (float(np.clip(value + share * span, low, high)) for share in _NUDGES)
            yield from (
                (index, each if leaf.low.dtype.kind == "f" else round(each)) for each in nudged
            )
        elif isinstance(leaf, MultiBinary):
            yield index, 1 - value
        else:
            start = int(np.ravel(leaf.start)[index])
            yield from ((index, start + choice) for choice in range(choices(leaf)[index]))
