"""An agent's history, kept in the one `state` array that a graph takes and gives."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tree

from visualizer.core import Array, Mask, Space
from visualizer.spaces.batches import map_leaves


class GraphHistory:
    """Offers what encoders read of an `AgentHistory`. A part takes room only if it is read.

    Attributes:
        count: The number of rows.
    """

    def __init__(
        self,
        action_space: Space,
        initial_state: Sequence[Array],
        state: Array,
        reward: Array | None,
        zeros: Array,
        *,
        keeps_action: bool,
    ) -> None:
        """`zeros`, one for each row, stand in for a reward or an action that is not kept."""
        self.count = len(zeros)
        self._action_space, self._initial_state = action_space, initial_state
        self._before, self._reward = state, reward
        self._zeros, self._keeps_action = zeros, keeps_action
        self._used = 0
        self._after: dict[Hashable, list[Array]] = {}  # in the order of the state's columns

    @cached_property
    def has_acted(self) -> Mask:
        """Whether the agent has acted before in this episode."""
        flags = self._take("has_acted", (), np.float32)
        self._after["has_acted"] = [np.ones_like(flags)]
        return flags > 0

    @cached_property
    def state(self) -> list[Array]:
        """The recurrent state."""
        initial = self._initial_state
        parts = [self._take("state", part.shape, part.dtype) for part in initial]
        return [
            np.where(self.has_acted.reshape(-1, *[1] * first.ndim), part, first)
            if first.any()
            else part
            for part, first in zip(parts, initial, strict=True)
        ]

    @cached_property
    def action(self) -> Any:
        """The network's last action before unsquashing, or zeros before the first action."""

        def leaf_of(leaf: Space) -> Array:
            shape = leaf.shape or ()
            if self._keeps_action:
                return self._take("action", shape, leaf.dtype)
            zeros = self._zeros[:, None] * np.ones(math.prod(shape), np.float32)
            return np.asarray(zeros.reshape(-1, *shape), leaf.dtype)

        return map_leaves(leaf_of, self._action_space)

    @cached_property
    def reward(self) -> Array:
        """The sum of rewards since the last action, or zero before the first action."""
        return self._zeros if self._reward is None else np.where(self.has_acted, self._reward, 0.0)

    def window(self, key: Hashable, newest: Array, length: int) -> Array:
        """Add `newest` [rows, ...] to a history, and return its last `length` entries."""
        if length == 1:
            return newest[:, None]
        earlier = self._take(key, (length - 1, *newest.shape[1:]), newest.dtype)
        window = np.concatenate([earlier, newest[:, None]], axis=1)
        self._after[key] = [window[:, 1:]]
        return window

    def after(self, actions: Any, state: Sequence[Array]) -> Array | None:
        """Return the graph's new state, or None if nothing is remembered."""
        given = {"action": tree.flatten(actions), "state": list(state)}
        parts = [part for key, kept in self._after.items() for part in kept or given[str(key)]]
        flat = [part.reshape(self.count, -1) for part in parts if math.prod(part.shape)]
        return np.concatenate(flat, axis=1, dtype=np.float32) if flat else None

    def _take(self, key: Hashable, shape: tuple[int, ...], dtype: Any) -> Array:
        if not math.prod(shape):  # Torch cannot export an empty array.
            return np.zeros((self.count, *shape), dtype)
        self._after[key] = []
        start, self._used = self._used, self._used + math.prod(shape)
        return self._before[:, start : self._used].astype(dtype).reshape(self.count, *shape)
