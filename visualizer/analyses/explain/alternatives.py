"""The actions that are tried in the place of the one that was taken."""

import math
from collections.abc import Sequence
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from visualizer.core import AgentId, AgentStep, Array, Space
from visualizer.episodes.data import action_text
from visualizer.errors import UserError
from visualizer.policies.random_play import legal_actions
from visualizer.spaces.batches import choices, leaves, map_leaves, objects

MAX_ACTIONS = 512


_NUDGES = (-0.3, -0.1, 0.1, 0.3)  # as shares of a continuous action's range
_ALL_UP_TO = 128  # A space with so few actions has each of them tried.


class Alternatives(NamedTuple):
    """The actions to try, in order, each as a column of one row. The one taken is among them."""

    actions: list[Array]
    are_all: bool  # whether no other action is legal


def alternatives(
    agent: AgentId, step: AgentStep, space: Space | None, taken: Array
) -> Alternatives:
    """Return every legal action, or of a large space those that differ in one number."""
    if space is None:
        raise UserError(f"The env declares no action space for agent {agent!r}. Give it one.")
    legal = legal_actions(agent, step, space) if choices(space) else None
    flags = iter(() if legal is None else legal[0].tolist())
    parts: list[Any] = []
    map_leaves(lambda _, part: parts.append(part), space, taken[0])
    pairs = (
        (leaf, index, value)
        for leaf, part in zip(leaves(space), parts, strict=True)
        for index, value in enumerate(np.ravel(part).tolist())
    )
    own, options = [], []
    for leaf, index, value in pairs:
        own.append(value)
        options.append(
            list(dict.fromkeys(v for v in _values(leaf, index, value) if next(flags, 1)))
        )
    is_finite = all(_is_finite(leaf) for leaf in leaves(space))
    are_all = is_finite and (len(own) == 1 or math.prod(map(len, options)) <= _ALL_UP_TO)
    singly = ((*own[:k], v, *own[k + 1 :]) for k, values in enumerate(options) for v in values)
    rows = sorted({tuple(own), *(product(*options) if are_all else singly)})
    if len(rows) > MAX_ACTIONS:
        raise UserError(
            f"Agent {agent!r} has {len(rows):,} actions to try, and the limit is "
            f"{MAX_ACTIONS}. Give the env an action mask, or choose a step with fewer legal moves."
        )

    def column(row: Sequence[float]) -> Array:
        numbers = iter(row)
        changed = [np.array(each) for each in parts]
        for each in changed:
            each.flat[:] = list(islice(numbers, each.size))
        found = iter(each[()] for each in changed)
        action = map_leaves(lambda _: next(found), space)
        return objects([action]) if taken.dtype == object else np.array([action])

    columns = (taken if row == tuple(own) else column(row) for row in rows)
    distinct = {str(action_text(each)[0]): each for each in columns}
    return Alternatives(list(distinct.values()), are_all)


def _is_finite(leaf: Any) -> bool:
    if not isinstance(leaf, Box):
        return True
    return leaf.low.dtype.kind != "f" and (leaf.high - leaf.low.astype(float)).max() < _ALL_UP_TO


def _values(leaf: Any, index: int, value: float) -> Sequence[float]:
    """Return the values to try for one number. Discrete choices are in the order of a mask."""
    if isinstance(leaf, MultiBinary):
        return 0, 1
    if not isinstance(leaf, Box):
        start = int(np.ravel(leaf.start)[index])
        return range(start, start + choices(leaf)[index])
    low, high = float(leaf.low.flat[index]), float(leaf.high.flat[index])
    if _is_finite(leaf):
        return range(int(low), int(high) + 1)
    span = high - low if np.isfinite(high - low) else max(abs(value), 1)
    nudged = [float(np.clip(value + share * span, low, high)) for share in _NUDGES]
    return nudged if leaf.low.dtype.kind == "f" else list(map(round, nudged))
