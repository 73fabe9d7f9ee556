"""Batched inference: one forward pass for each policy id, over all its agents and lanes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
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
from visualizer.policies.agent_batch import AgentBatch
from visualizer.policies.mapping import EpisodeMapping, PolicyMapping
from visualizer.policies.model import (
    ModelInput,
    ModelOutput,
    PolicyModel,
    Row,
    choose,
    explanation,
    fill,
    join_rows,
    take_rows,
    unknown,
)
from visualizer.spaces.batches import blank_column, map_leaves, to_column
from visualizer.system.randomness import RandomStreams

_NO_ROWS = np.empty(0, int)


class SoftHorizon(NamedTuple):
    """With this setting, RLlib began a new episode for the policy while the env played on."""

    steps: int
    keeps_state: bool  # whether the recurrent state was carried over


@dataclass
class _Mapped:
    """What the mapping has chosen for one agent."""

    policies: Array  # [B] names, None until mapped
    unmapped: Mask | None  # [B] None once it is mapped in all lanes
    batches: dict[str, AgentBatch] = field(default_factory=dict)  # by policy


@dataclass
class _State:
    episodes: Sequence[EpisodeMapping]  # by lane
    explain: Mask | None  # None if no lane is explained
    streams: RandomStreams
    agents: dict[AgentId, _Mapped] = field(default_factory=dict)
    latest: dict[str, AgentBatch] = field(default_factory=dict)  # by policy

    @property
    def batches(self) -> set[AgentBatch]:
        return {batch for each in self.agents.values() for batch in each.batches.values()}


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
        explain = explain if explain is not None and explain.any() else None
        return _State(
            list(map(self.mapping.new_episode, seeds)), explain, RandomStreams(seeds, "policy")
        )

    def branch(self, state: _State, lanes: int, agents: Collection[AgentId] | None) -> _State:
        """Return a separate state with so many copies of the only lane of `state`."""
        (episode,) = state.episodes
        # A rule-based policy keeps its memory in the episode, which each lane then needs a copy of.
        copies = lanes if episode.episode.objects else 1
        kept = {a: each for a, each in state.agents.items() if agents is None or a in agents}
        batches = {batch for each in kept.values() for batch in each.batches.values()}
        twins = {batch: batch.repeated(lanes, kept) for batch in batches}
        mapped = {
            agent: _Mapped(
                each.policies.repeat(lanes),
                None if each.unmapped is None else each.unmapped.repeat(lanes),
                {policy: twins[batch] for policy, batch in each.batches.items()},
            )
            for agent, each in kept.items()
        }
        return _State(
            [episode.copy() for _ in range(copies)] * (lanes // copies),
            np.ones(lanes, bool),
            state.streams.repeated(lanes),
            mapped,
            {policy: twins[batch] for policy, batch in state.latest.items() if batch in twins},
        )

    def act(self, step: Step, state: _State) -> Decisions:
        """Run each policy once, on all the agents and lanes that it plays in `step`."""
        for agent, (lanes, taken) in step.overridden.items():
            for batch in state.agents[agent].batches.values() if agent in state.agents else ():
                batch.override(agent, lanes, taken)
        if self.soft_horizon and step.time and step.time % self.soft_horizon.steps == 0:
            for batch in state.batches:
                batch.history.restart(keeps_state=self.soft_horizon.keeps_state)
        steps: dict[AgentBatch, dict[AgentId, AgentStep]] = defaultdict(dict)
        for agent, agent_step in step.agents.items():
            if (mapped := state.agents.get(agent)) is None or mapped.unmapped is not None:
                mapped = self._map(agent, step, state)
            for batch in mapped.batches.values():
                steps[batch][agent] = agent_step
        due: dict[str, list[AgentBatch]] = defaultdict(list)
        for batch, own in steps.items():
            if batch.advance(own):
                due[batch.policy].append(batch)
        # A network empties the processor's cache, so the Python around it is quicker in one piece.
        inputs = [(batches, self._input(batches, step, state)) for batches in due.values()]
        outputs = [batches[0].model.forward(model_input) for batches, model_input in inputs]
        decisions: Decisions = {}
        for (batches, model_input), output in zip(inputs, outputs, strict=True):
            _decide(batches, model_input, output, state, decisions)
        return decisions

    def _map(self, agent: AgentId, step: Step, state: _State) -> _Mapped:
        """Map `agent` in the lanes in which that is due."""
        agent_step, lanes = step.agents[agent], len(step.done)
        if agent not in state.agents:
            state.agents[agent] = _Mapped(np.empty(lanes, object), np.ones(lanes, bool))
        mapped = state.agents[agent]
        assert mapped.unmapped is not None
        is_due = agent_step.present if self.mapping.maps_when_paid else agent_step.acts
        for lane in (is_due & mapped.unmapped).nonzero()[0].tolist():
            mapped.unmapped[lane] = not agent_step.acts[lane]
            if step.time:  # The mapping function may read how far the episode has come.
                state.episodes[lane].episode.at(step, lane)
            is_replaced = agent_step.replaced is not None and agent_step.replaced[lane]
            if is_replaced or not agent_step.acts[lane]:
                state.episodes[lane].note_absent(agent, self.env.agents)
                continue
            policy = state.episodes[lane].policy_of(agent, self.env.agents)
            if policy not in mapped.batches:
                mapped.batches[policy] = self._batch_for(agent, policy, state)
            mapped.batches[policy].add(agent, lane)
            mapped.policies[lane] = policy
        if not np.count_nonzero(mapped.unmapped):
            mapped.unmapped = None
        return mapped

    def _batch_for(self, agent: AgentId, policy: str, state: _State) -> AgentBatch:
        """Return the batch for `agent`. Only the latest is joined, so rows keep their order."""
        spec = self.env.agent_spec(agent)
        model = self.model_for(policy, agent, spec)
        encode = model.encoder(agent, spec)
        if policy not in state.latest or state.latest[policy].encode is not encode:
            state.latest[policy] = AgentBatch(policy, model, encode, len(state.episodes))
        return state.latest[policy]

    def _input(self, batches: Sequence[AgentBatch], step: Step, state: _State) -> ModelInput:
        inputs = join_rows([batch.inputs(step.agents) for batch in batches])
        recurrent, explain = join_rows([batch.history.state for batch in batches]), _NO_ROWS
        if (lanes := state.explain) is not None:
            explain = join_rows([np.tile(lanes, len(e.acting))[e.cells] for e in batches])
            explain = explain.nonzero()[0]

        def uniform(count: int) -> Any:
            draw = state.streams.uniform_of_all
            return join_rows([draw(e.acting, step.time, count)[e.cells] for e in batches])

        rows, is_greedy = partial(_rows, batches, step, state), batches[0].policy in self.greedy
        return ModelInput(inputs, recurrent, is_greedy, explain, uniform, rows)


def _decide(
    batches: Sequence[AgentBatch],
    model_input: ModelInput,
    output: ModelOutput,
    state: _State,
    decisions: Decisions,
) -> None:
    """Choose actions from a model's output, and enter them in the histories and in `decisions`."""
    model, distribution = batches[0].model, batches[0].model.distribution
    rows = sum([batch.history.count for batch in batches])
    actions = choose(batches[0].policy, distribution, output, model_input)
    for_env = map_leaves(model.for_env, distribution.space, actions)
    columns = {"action": to_column(distribution.space, for_env, rows)}
    if len(model_input.explain):
        explain = np.zeros(rows, bool)
        explain[model_input.explain] = True
        columns |= explanation(distribution, output, explain)
    start, whole = 0, (actions, list(output.state), columns)
    for batch in batches:
        part = slice(start, start := start + batch.history.count)
        own_actions, own_state, own_columns = take_rows(whole, part) if batches[1:] else whole
        batch.history.remember(own_actions, own_state)
        _enter(batch, own_columns, state, decisions)


def _enter(
    batch: AgentBatch, columns: Mapping[str, Array], state: _State, decisions: Decisions
) -> None:
    """Spread the columns of a batch's acting rows over the decisions of its agents."""
    lanes, space, wide = len(state.episodes), batch.model.distribution.space, {}
    size = lanes * len(batch.acting)
    for name, values in columns.items():
        is_action = name == "action"
        wide[name] = blank_column(space, size) if is_action else unknown(size, values.shape[1:])
        wide[name][batch.cells] = values
    for place, agent in enumerate(batch.acting):
        own = {name: values[place * lanes : (place + 1) * lanes] for name, values in wide.items()}
        policies = state.agents[agent].policies
        if agent not in decisions:
            decisions[agent] = AgentDecision(policy=policies, **own)
        else:  # It has other policies in other lanes.
            ours = policies == batch.policy
            fill(decisions[agent], ours, {name: values[ours] for name, values in own.items()})


def _rows(batches: Sequence[AgentBatch], step: Step, state: _State) -> list[Row]:
    return [
        Row(agent, state.episodes[lane].episode.at(step, lane))
        for batch in batches
        for agent, lane in batch.acting_rows()
    ]
