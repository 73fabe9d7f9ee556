"""The agents that share a policy and an encoder, whose rows are handled together."""

import copy
from collections.abc import Collection, Iterator, Mapping
from itertools import compress
from typing import Any

import numpy as np

from visualizer.core import AgentId, AgentStep, Array, Mask
from visualizer.policies.distributions import squash
from visualizer.policies.history import AgentHistory, Rows
from visualizer.policies.model import Encoder, PolicyModel
from visualizer.spaces.batches import map_leaves, to_batch
from visualizer.spaces.packing import joined


class AgentBatch:
    """Has a row for each of its agents in each lane.

    Attributes:
        acting: The agents that act on the current step, in some lane.
        cells: Which of their lanes those are, counted through all of them.
    """

    def __init__(self, policy: str, model: PolicyModel, encode: Encoder, lanes: int) -> None:
        self.policy, self.model, self.encode, self._lanes = policy, model, encode, lanes
        self.history = AgentHistory(lanes, model.distribution.space, model.initial_state())
        self.acting: tuple[AgentId, ...] = ()
        self.cells: Rows = slice(None)
        self._agents: list[AgentId] = []
        self._first_row: dict[AgentId, int] = {}
        self._is_mapped = np.zeros(lanes, bool)  # the rows in which the mapping chose this policy

    def add(self, agent: AgentId, lane: int) -> None:
        """Play `agent` in one more lane."""
        if agent not in self._first_row:
            first = self._first_row[agent] = len(self._agents) * self._lanes
            self._agents.append(agent)
            if first == len(self._is_mapped):  # Doubling is quick even if thousands join.
                self.history.grow(first)
                self._is_mapped = np.concatenate([self._is_mapped, np.zeros(first, bool)])
        self._is_mapped[self._first_row[agent] + lane] = True

    def repeated(self, lanes: int, agents: Collection[AgentId]) -> "AgentBatch":
        """Return a separate batch of these agents, with so many copies of this one's only lane."""
        twin, own = copy.copy(self), [each for each in self._agents if each in agents]
        rows = np.repeat([self._first_row[each] for each in own], lanes)
        first_row = {agent: place * lanes for place, agent in enumerate(own)}
        twin.history, is_mapped = self.history.taken(rows), self._is_mapped[rows]
        vars(twin).update(_lanes=lanes, _agents=own, _first_row=first_row, _is_mapped=is_mapped)
        return twin

    def override(self, agent: AgentId, lanes: Mask, taken: Array) -> None:
        """Note the actions that another source took in place of the agent's own."""
        first, space = self._first_row[agent], self.model.distribution.space
        if len(own := (lanes & self._is_mapped[first : first + self._lanes]).nonzero()[0]):
            actions = to_batch(space, taken[own])
            actions = map_leaves(squash, space, actions) if self.model.unsquashes else actions
            self.history.store_actions(first + own, actions)

    def advance(self, steps: Mapping[AgentId, AgentStep]) -> bool:
        """Take the step of some of its agents, and tell whether any of them acts."""
        agents, history = list(steps), self.history
        rows = self._rows_of(agents)
        if history.is_read:
            history.add_reward(rows, np.concatenate([each.reward for each in steps.values()]))
        acts = np.concatenate([each.is_ours for each in steps.values()]) & self._is_mapped[rows]
        history.count = int(np.count_nonzero(acts))
        if history.count == len(acts):
            self.acting, self.cells, history.rows = tuple(agents), slice(None), rows
        elif history.count:
            by_agent = acts.reshape(len(agents), -1)
            is_acting = by_agent.any(axis=1)
            self.acting = tuple(compress(agents, is_acting.tolist()))
            self.cells = by_agent[is_acting].ravel().nonzero()[0]
            history.rows = acts.nonzero()[0] if isinstance(rows, slice) else rows[acts]
        return history.count > 0

    def _rows_of(self, agents: list[AgentId]) -> Rows:
        if agents == self._agents:
            return slice(len(agents) * self._lanes)
        firsts: Array = np.array([self._first_row[each] for each in agents])
        return (firsts[:, None] + np.arange(self._lanes)).ravel()

    def inputs(self, steps: Mapping[AgentId, AgentStep]) -> Any:
        """Return the network's inputs for the acting rows."""
        observations = joined([steps[each].observation for each in self.acting])
        return self.encode(observations[self.cells], self.history)

    def acting_rows(self) -> Iterator[tuple[AgentId, int]]:
        """Yield the agent and the lane of each acting row."""
        for cell in np.arange(len(self.acting) * self._lanes)[self.cells].tolist():
            yield self.acting[cell // self._lanes], cell % self._lanes
