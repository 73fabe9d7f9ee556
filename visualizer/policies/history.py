"""What one agent remembers of its own episode."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from visualizer.core import Array, Mask, Space
from visualizer.spaces.batches import map_leaves


class AgentHistory:
    """An agent's recurrent state, last action and reward. Properties give the acting `rows`."""

    def __init__(self, lanes: int, action_space: Space, initial_state: Sequence[Array]) -> None:
        self.rows: Array | slice = slice(None)
        self.count = lanes
        self._action_space, self._initial_state, self._lanes = action_space, initial_state, lanes
        self.restart(keeps_state=False)

    def restart(self, *, keeps_state: bool) -> None:
        """Forget the episode so far, in all lanes."""
        lanes = self._lanes
        if not keeps_state:
            self._state = [np.repeat(part[None], lanes, axis=0) for part in self._initial_state]
        self._action = map_leaves(
            lambda s: np.zeros((lanes, *s.shape), s.dtype), self._action_space
        )
        self._reward = np.zeros(lanes)
        self._has_acted = np.zeros(lanes, bool)
        self._windows: dict[Hashable, Array] = {}

    def advance(self, reward: Array, acts: Mask) -> bool:
        """Take in a step's reward. Return whether the agent acts anywhere."""
        self._reward += reward
        rows = acts.nonzero()[0]
        # A slice gives views where an index array would copy.
        self.count, self.rows = len(rows), slice(None) if len(rows) == len(acts) else rows
        return self.count > 0

    @property
    def state(self) -> list[Array]:
        """The recurrent state."""
        return [part[self.rows] for part in self._state]

    @property
    def has_acted(self) -> Mask:
        """Whether the agent has acted before in this episode."""
        return self._has_acted[self.rows]

    @property
    def action(self) -> Any:
        """The network's own last choice, before unsquashing. Zeros at first."""
        return map_leaves(lambda _, values: values[self.rows], self._action_space, self._action)

    @property
    def reward(self) -> Array:
        """All that was paid since the last action, while waiting too. Zero at first."""
        return np.where(self.has_acted, self._reward[self.rows], 0.0)

    def window(self, key: Hashable, newest: Array, length: int) -> Array:
        """Add `newest` [rows, ...] and return [rows, length, ...], zero-filled at first."""
        if length == 1:
            return newest[:, None]
        if key not in self._windows:
            shape = (len(self._reward), length, *newest.shape[1:])
            self._windows[key] = np.zeros(shape, newest.dtype)
        window = np.concatenate([self._windows[key][self.rows, 1:], newest[:, None]], axis=1)
        self._windows[key][self.rows] = window
        return window

    def remember(self, actions: Any, state: Sequence[Array], part: slice) -> None:
        """Store this agent's `part` of a forward pass."""

        def store(_: object, kept: Array, new: Array) -> None:
            kept[self.rows] = new[part]

        map_leaves(store, self._action_space, self._action, actions)
        for kept, new in zip(self._state, state, strict=True):
            kept[self.rows] = new[part]
        self._reward[self.rows], self._has_acted[self.rows] = 0.0, True
