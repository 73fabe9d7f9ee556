"""What one agent remembers of its own episode."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from visualizer.core import Array, Mask, Space
from visualizer.spaces.batches import map_leaves


class AgentHistory:
    """An agent's recurrent state, last action and reward in each lane.

    The properties return only `rows`, the lanes in which the agent acts on the current step.
    """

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
        """Add a step's reward, and return whether the agent acts in any lane."""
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
        """The network's last action before unsquashing, or zeros before the first action."""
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

    def repeated(self, lanes: int) -> "AgentHistory":
        """Return a separate history with so many copies of this one's only lane."""
        twin = copy.copy(self)
        for name in ("_state", "_action", "_reward", "_has_acted", "_windows"):
            setattr(twin, name, _repeated(getattr(self, name), lanes))
        vars(twin)["_lanes"] = lanes
        return twin

    def override(self, lanes: Mask, actions: Any) -> None:
        """Store `actions`, a batch for these lanes, as what the agent really did last."""

        def store(_: object, kept: Array, taken: Array) -> None:
            kept[lanes] = taken

        map_leaves(store, self._action_space, self._action, actions)

    def remember(self, actions: Any, state: Sequence[Array], part: slice) -> None:
        """Store this agent's `part` of a forward pass."""

        def store(_: object, kept: Array, new: Array) -> None:
            kept[self.rows] = new[part]

        map_leaves(store, self._action_space, self._action, actions)
        for kept, new in zip(self._state, state, strict=True):
            kept[self.rows] = new[part]
        self._reward[self.rows], self._has_acted[self.rows] = 0.0, True


def _repeated(values: Any, lanes: int) -> Any:
    if isinstance(values, dict):
        return {key: _repeated(part, lanes) for key, part in values.items()}
    if isinstance(values, list | tuple):
        return type(values)(_repeated(part, lanes) for part in values)
    return values.repeat(lanes, axis=0)
