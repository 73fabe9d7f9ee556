"""What agents remember of their own episodes."""

import copy
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from visualizer.core import Array, Mask, Space
from visualizer.spaces.batches import map_leaves

Rows = Array | slice  # A slice gives views where an index array would copy.


class AgentHistory:
    """The recurrent state, last action and reward of some agents, with a row for each in each lane.

    Attributes:
        rows: The rows that act on the current step. The properties return only these.
        count: Their number.
        is_read: Whether the last action and reward are read. An encoder that reads them does so
            from its first call on, and for any other they are not kept.
    """

    def __init__(self, size: int, action_space: Space, initial_state: Sequence[Array]) -> None:
        self.rows: Rows = slice(None)
        self.count = self._size = size
        self.is_read = False
        self._action_space, self._initial_state = action_space, initial_state
        self.restart(keeps_state=False)

    def restart(self, *, keeps_state: bool) -> None:
        """Forget the episode so far, in all rows."""
        size = self._size
        if not keeps_state:
            self._state = [np.repeat(part[None], size, axis=0) for part in self._initial_state]
        self._action = map_leaves(lambda s: np.zeros((size, *s.shape), s.dtype), self._action_space)
        self._reward = np.zeros(size)
        self._has_acted = np.zeros(size, bool)
        self._windows: dict[Hashable, Array] = {}

    def grow(self, more: int) -> None:
        """Add so many rows, which have no past."""
        self._change(
            lambda rows: np.concatenate([rows, np.zeros_like(rows, shape=(more, *rows.shape[1:]))])
        )
        for part, first in zip(self._state, self._initial_state, strict=True):
            part[-more:] = first

    def taken(self, rows: Array) -> "AgentHistory":
        """Return a separate history with these rows. A row may be taken several times."""
        twin = copy.copy(self)
        twin._change(lambda values: values[rows])  # noqa: SLF001
        return twin

    def _change(self, changed: Callable[[Array], Array]) -> None:
        self._state = list(map(changed, self._state))
        self._action = map_leaves(lambda _, part: changed(part), self._action_space, self._action)
        self._reward, self._has_acted = changed(self._reward), changed(self._has_acted)
        self._windows = {key: changed(window) for key, window in self._windows.items()}
        self._size = len(self._reward)

    def add_reward(self, rows: Rows, reward: Array) -> None:
        """Add a step's reward to these rows."""
        self._reward[rows] += reward

    @property
    def state(self) -> list[Array]:
        """The recurrent state."""
        return [part[self.rows] for part in self._state]

    @property
    def has_acted(self) -> Mask:
        """Whether the agent has acted before in this episode."""
        self.is_read = True
        return self._has_acted[self.rows]

    @property
    def action(self) -> Any:
        """The network's last action before unsquashing, or zeros before the first action."""
        self.is_read = True
        return map_leaves(lambda _, values: values[self.rows], self._action_space, self._action)

    @property
    def reward(self) -> Array:
        """The sum of rewards since the last action, or zero before the first action."""
        return np.where(self.has_acted, self._reward[self.rows], 0.0)

    def window(self, key: Hashable, newest: Array, length: int) -> Array:
        """Add `newest` [rows, ...] to a history, and return its last `length` entries.

        The result has the shape [rows, length, ...], with zeros for steps before the first.
        """
        if length == 1:
            return newest[:, None]
        if key not in self._windows:
            shape = (len(self._reward), length, *newest.shape[1:])
            self._windows[key] = np.zeros(shape, newest.dtype)
        window = np.concatenate([self._windows[key][self.rows, 1:], newest[:, None]], axis=1)
        self._windows[key][self.rows] = window
        return window

    def store_actions(self, rows: Rows, actions: Any) -> None:
        """Store `actions`, a batch for these rows, as what they did last."""

        def store(_: object, kept: Array, taken: Array) -> None:
            kept[rows] = taken

        map_leaves(store, self._action_space, self._action, actions)

    def remember(self, actions: Any, state: Sequence[Array]) -> None:
        """Store what a forward pass gave for the acting rows."""
        for kept, new in zip(self._state, state, strict=True):
            kept[self.rows] = new
        if self.is_read:
            self.store_actions(self.rows, actions)
            self._reward[self.rows], self._has_acted[self.rows] = 0.0, True
