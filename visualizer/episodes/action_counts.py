"""The observer that counts how often each agent takes each discrete action."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from visualizer.core import AgentId, AgentSpec, Array, Transition

MAX_ACTIONS = 64
_STEPS_AT_ONCE = 64


class _Counter:
    def __init__(self, lanes: int, space: Any, names: list[str]) -> None:
        self.names, self._first, self._pending = names, int(space.start), list[Array]()
        # The last column takes the steps on which the agent took none of its actions.
        self._counts = np.zeros((lanes, len(names) + 1), int)

    def add(self, actions: Array, acts: Array) -> None:
        self._pending.append(np.where(acts, actions, self._first - 1))
        if len(self._pending) == _STEPS_AT_ONCE:
            self._reduce()

    def counts(self, lane: int) -> list[int]:
        if self._pending:
            self._reduce()
        return list(self._counts[lane, :-1].tolist())

    def _reduce(self) -> None:
        lanes, width = self._counts.shape
        places, self._pending = np.array(self._pending, int) - self._first, []
        places = np.where((places >= 0) & (places < width), places, width - 1)
        cells = (places + width * np.arange(lanes)).ravel()
        self._counts += np.bincount(cells, minlength=lanes * width).reshape(lanes, width)


class ActionCounts:
    """Counts by agent and lane, for spaces of up to `MAX_ACTIONS` actions."""

    def __init__(self, lanes: int, agent_spec: Callable[[AgentId], AgentSpec]) -> None:
        self._lanes, self._spec = lanes, agent_spec
        self._counters: dict[str, _Counter | None] = {}

    def add(self, transition: Transition) -> None:
        """Take one transition."""
        for agent, decision in transition.decisions.items():
            if (name := str(agent)) not in self._counters:
                self._counters[name] = self._counter_for(self._spec(agent))
            if counter := self._counters[name]:
                counter.add(decision.action, transition.before.agents[agent].acts)

    def of(self, agent: str, lane: int) -> dict[str, int]:
        """Return the count of each action by its name. It is empty for any other space."""
        counter = self._counters.get(agent)
        return dict(zip(counter.names, counter.counts(lane), strict=True)) if counter else {}

    def _counter_for(self, spec: AgentSpec) -> _Counter | None:
        space = spec.action_space
        if not (isinstance(space, Discrete) and int(space.n) <= MAX_ACTIONS):
            return None
        given = [] if spec.action_names is None else list(map(str, spec.action_names))
        numbers = [str(int(space.start) + place) for place in range(int(space.n))]
        is_named = len(set(given)) == len(given) == space.n
        return _Counter(self._lanes, space, given if is_named else numbers)
