"""Batched inference: one forward pass for each policy id, over all its agents and lanes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import (
    AgentDecision,
    AgentId,
    AgentSpec,
    AgentStep,
    Array,
    Decisions,
    EnvSpec,
    Mask,
    Step,
)
from visualizer.policies.distributions import squash
from visualizer.policies.history import AgentHistory
from visualizer.policies.mapping import EpisodeMapping, PolicyMapping
from visualizer.policies.model import (
    Encoder,
    ModelInput,
    ModelOutput,
    PolicyModel,
    Row,
    choose,
    explanation,
    fill,
    join_rows,
)
from visualizer.spaces.batches import blank_column, map_leaves, to_batch, to_column
from visualizer.system.randomness import RandomStreams


class SoftHorizon(NamedTuple):
    """With this setting, RLlib began a new episode for the policy while the env played on."""

    steps: int
    keeps_state: bool  # whether the recurrent state was carried over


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
    episodes: Sequence[EpisodeMapping]  # by lane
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
    greedy: Collection[str]  # the policies that take their best action
    soft_horizon: SoftHorizon | None = None

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return the state of new episodes. Agents are mapped when they first act."""
        explain = np.zeros(len(seeds), bool) if explain is None else explain
        return _State(
            list(map(self.mapping.new_episode, seeds)), explain, RandomStreams(seeds, "policy")
        )

    def branch(self, state: _State, lanes: int, agents: Collection[AgentId] | None) -> _State:
        """Return a separate state with so many copies of the only lane of `state`."""
        (episode,) = state.episodes
        # A rule-based policy keeps its memory in the episode, which each lane then needs a copy of.
        copies = lanes if episode.episode.objects else 1
        slots = {
            agent: {
                name: replace(
                    each, lanes=each.lanes.repeat(lanes), history=each.history.repeated(lanes)
                )
                for name, each in own.items()
            }
            for agent, own in state.slots.items()
            if agents is None or agent in agents
        }
        return _State(
            [episode.copy() for _ in range(copies)] * (lanes // copies),
            np.ones(lanes, bool),
            state.streams.repeated(lanes),
            {agent: names.repeat(lanes) for agent, names in state.policies.items()},
            {agent: flags.repeat(lanes) for agent, flags in state.mapped.items()},
            slots,
        )

    def act(self, step: Step, state: _State) -> Decisions:
        """Run each policy once, on all the agents and lanes that it plays in `step`."""
        for agent, (lanes, taken) in step.overridden.items():
            for slot in state.slots.get(agent, {}).values():
                _override(slot, lanes & slot.lanes, taken)
        if self.soft_horizon and step.time and step.time % self.soft_horizon.steps == 0:
            for slots in state.slots.values():
                for slot in slots.values():
                    slot.history.restart(keeps_state=self.soft_horizon.keeps_state)
        due: dict[str, list[_AgentSlot]] = defaultdict(list)
        for agent, agent_step in step.agents.items():
            acts = agent_step.is_ours
            for policy, slot in self._slots(agent, step, state).items():
                if slot.history.advance(agent_step.reward, acts & slot.lanes):
                    due[policy].append(slot)
        # A network empties the processor's cache, so the Python around it is quicker in one piece.
        inputs = [self._input(policy, slots, step, state) for policy, slots in due.items()]
        pairs = zip(due.values(), inputs, strict=True)
        outputs = [slots[0].model.forward(model_input) for slots, model_input in pairs]
        decisions: Decisions = {}
        for policy, model_input, output in zip(due, inputs, outputs, strict=True):
            _decide(policy, due[policy], model_input, output, state, decisions)
        return decisions

    def _slots(self, agent: AgentId, step: Step, state: _State) -> dict[str, _AgentSlot]:
        agent_step, lanes = step.agents[agent], len(step.done)
        if agent not in state.slots:
            state.slots[agent], state.mapped[agent] = {}, np.zeros(lanes, bool)
            state.policies[agent] = np.empty(lanes, object)
        slots = state.slots[agent]
        is_due = agent_step.present if self.mapping.maps_when_paid else agent_step.acts
        for lane in (is_due > state.mapped[agent]).nonzero()[0].tolist():
            state.mapped[agent][lane] = agent_step.acts[lane]
            if step.time:  # The mapping function may read how far the episode has come.
                state.episodes[lane].episode.at(step, lane)
            is_replaced = agent_step.replaced is not None and agent_step.replaced[lane]
            if is_replaced or not agent_step.acts[lane]:
                state.episodes[lane].note_absent(agent, self.env.agents)
                continue
            policy = state.episodes[lane].policy_of(agent, self.env.agents)
            if policy not in slots:
                agent_spec = self.env.agent_spec(agent)
                model = self.model_for(policy, agent, agent_spec)
                history = AgentHistory(lanes, model.distribution.space, model.initial_state())
                slots[policy] = _AgentSlot(
                    agent, model, np.zeros(lanes, bool), model.encoder(agent, agent_spec), history
                )
            slots[policy].lanes[lane] = True
            state.policies[agent][lane] = policy
        return slots

    def _input(self, policy: str, slots: list[_AgentSlot], step: Step, state: _State) -> ModelInput:
        inputs = join_rows([_encode(slot, step.agents[slot.agent]) for slot in slots])
        explain = join_rows([state.explain[slot.history.rows] for slot in slots])
        recurrent = join_rows([slot.history.state for slot in slots])

        def uniform(count: int) -> Any:
            draw = state.streams.uniform
            return join_rows(
                [draw(slot.agent, step.time, count)[slot.history.rows] for slot in slots]
            )

        rows, is_greedy = partial(_rows, slots, step, state), policy in self.greedy
        return ModelInput(inputs, recurrent, is_greedy, explain.nonzero()[0], uniform, rows)


def _decide(
    policy: str,
    slots: list[_AgentSlot],
    model_input: ModelInput,
    output: ModelOutput,
    state: _State,
    decisions: Decisions,
) -> None:
    """Choose actions from a model's output, and enter them in the histories and in `decisions`."""
    model, distribution = slots[0].model, slots[0].model.distribution
    rows = sum(slot.history.count for slot in slots)
    actions = choose(policy, distribution, output, model_input)
    for_env = map_leaves(model.for_env, distribution.space, actions)
    columns = {"action": to_column(distribution.space, for_env, rows)}
    if len(model_input.explain):
        explain = np.zeros(rows, bool)
        explain[model_input.explain] = True
        columns |= explanation(distribution, output, explain)
    start = 0
    for slot in slots:
        part = slice(start, start := start + slot.history.count)
        slot.history.remember(actions, output.state, part)
        if slot.agent not in decisions:
            blank = blank_column(distribution.space, len(state.episodes))
            decisions[slot.agent] = AgentDecision(blank, state.policies[slot.agent])
        fill(decisions[slot.agent], slot.history.rows, {k: v[part] for k, v in columns.items()})


def _override(slot: _AgentSlot, lanes: Mask, taken: Array) -> None:
    """Tell an agent's history of the actions that another source took in place of its own."""
    if lanes.any():
        space = slot.model.distribution.space
        actions = to_batch(space, taken[lanes])
        slot.history.override(
            lanes, map_leaves(squash, space, actions) if slot.model.unsquashes else actions
        )


def _rows(slots: Sequence[_AgentSlot], step: Step, state: _State) -> list[Row]:
    lanes = np.arange(len(state.episodes))
    return [
        Row(slot.agent, state.episodes[lane].episode.at(step, lane))
        for slot in slots
        for lane in lanes[slot.history.rows].tolist()
    ]


def _encode(slot: _AgentSlot, agent_step: AgentStep) -> Any:
    return slot.encode(agent_step.observation[slot.history.rows], slot.history)
