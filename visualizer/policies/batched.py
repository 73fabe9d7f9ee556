"""Batched inference: one forward pass for each policy id, over all its agents and lanes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from visualizer.core import (
    AgentId,
    AgentSpec,
    AgentStep,
    Array,
    Decision,
    Decisions,
    EnvSpec,
    Mask,
    Step,
)
from visualizer.policies.history import AgentHistory
from visualizer.policies.mapping import PolicyMapping
from visualizer.policies.model import (
    Encoder,
    ModelInput,
    PolicyModel,
    choose,
    explanation,
    fill,
    join_rows,
)
from visualizer.randomness import RandomStreams
from visualizer.spaces import blank_column, map_leaves, to_column


@dataclass
class _AgentSlot:
    """One agent under one policy."""

    agent: AgentId
    model: PolicyModel
    lanes: Mask  # where the mapping chose this policy
    encode: Encoder
    history: AgentHistory


@dataclass
class _State:
    seeds: Sequence[int]
    explain: Mask
    streams: RandomStreams
    policies: dict[AgentId, Array] = field(default_factory=dict)  # [B] names, None until mapped
    mapped: dict[AgentId, Mask] = field(default_factory=dict)
    slots: dict[AgentId, dict[str, _AgentSlot]] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchedPolicy:
    """A `Policy` that batches the agents of each `PolicyModel`."""

    model_for: Callable[[str, AgentId, AgentSpec], PolicyModel]
    mapping: PolicyMapping
    env: EnvSpec
    greedy: bool

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return the state of new episodes. Agents are mapped when they first act."""
        explain = np.zeros(len(seeds), bool) if explain is None else explain
        return _State(seeds, explain, RandomStreams(seeds, "policy"))

    def act(self, step: Step, state: _State) -> Decisions:
        """Run each policy once, on all the agents and lanes that it plays in `step`."""
        due: dict[str, list[_AgentSlot]] = defaultdict(list)
        for agent, agent_step in step.agents.items():
            acts = (
                agent_step.acts
                if agent_step.replaced is None
                else agent_step.acts & ~agent_step.replaced
            )
            for policy, slot in self._slots(agent, acts, state).items():
                if slot.history.advance(agent_step.reward, acts & slot.lanes):
                    due[policy].append(slot)
        decisions: Decisions = {}
        for policy, slots in due.items():
            self._decide(policy, slots, step, state, decisions)
        return decisions

    def _slots(self, agent: AgentId, acts: Mask, state: _State) -> dict[str, _AgentSlot]:
        lanes = len(acts)
        if agent not in state.slots:
            state.slots[agent], state.mapped[agent] = {}, np.zeros(lanes, bool)
            state.policies[agent] = np.empty(lanes, object)
        slots = state.slots[agent]
        for lane in (acts > state.mapped[agent]).nonzero()[0].tolist():
            policy = self.mapping.choose(agent, state.seeds[lane], self.env.agents)
            if policy not in slots:
                agent_spec = self.env.agent_spec(agent)
                model = self.model_for(policy, agent, agent_spec)
                history = AgentHistory(lanes, model.distribution.space, model.initial_state())
                slots[policy] = _AgentSlot(
                    agent, model, np.zeros(lanes, bool), model.encoder(agent, agent_spec), history
                )
            slots[policy].lanes[lane] = state.mapped[agent][lane] = True
            state.policies[agent][lane] = policy
        return slots

    def _decide(
        self, policy: str, slots: list[_AgentSlot], step: Step, state: _State, decisions: Decisions
    ) -> None:
        model, distribution = slots[0].model, slots[0].model.distribution
        inputs = join_rows([_encode(slot, step.agents[slot.agent]) for slot in slots])
        explain = join_rows([state.explain[slot.history.rows] for slot in slots])
        recurrent = join_rows([slot.history.state for slot in slots])

        def uniform(count: int) -> Any:
            draw = state.streams.uniform
            return join_rows(
                [draw(slot.agent, step.time, count)[slot.history.rows] for slot in slots]
            )

        model_input = ModelInput(inputs, recurrent, self.greedy, explain.nonzero()[0], uniform)
        output = model.forward(model_input)
        actions = choose(policy, distribution, output, model_input)
        for_env = map_leaves(model.for_env, distribution.space, actions)
        columns = {"action": to_column(distribution.space, for_env, len(explain))}
        if explain.any():
            columns |= explanation(distribution, output, explain)
        start = 0
        for slot in slots:
            part = slice(start, start := start + slot.history.count)
            slot.history.remember(actions, output.state, part)
            if slot.agent not in decisions:
                blank = blank_column(distribution.space, len(state.seeds))
                decisions[slot.agent] = Decision(blank, state.policies[slot.agent])
            fill(decisions[slot.agent], slot.history.rows, {k: v[part] for k, v in columns.items()})


def _encode(slot: _AgentSlot, agent_step: AgentStep) -> Any:
    return slot.encode(agent_step.observation[slot.history.rows], slot.history)
