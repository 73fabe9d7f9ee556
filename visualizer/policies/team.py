"""The fast policy: one forward pass for each policy id, over all its agents and lanes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from visualizer.core import (
    AgentId,
    AgentStep,
    AgentTraits,
    Array,
    BatchEnv,
    Decision,
    Decisions,
    Mask,
    Step,
)
from visualizer.policies.actor import Actor, Encoder, Request, choose, explanation, fill, join_rows
from visualizer.policies.mapping import PolicyMap
from visualizer.policies.past import Past
from visualizer.randomness import Streams
from visualizer.spaces import blank_column, map_leaves, to_column


@dataclass
class Seat:
    """One agent under one policy."""

    agent: AgentId
    actor: Actor
    lanes: Mask  # where the mapping chose this policy
    encode: Encoder
    past: Past


@dataclass
class Memory:
    seeds: Sequence[int]
    explain: Mask
    streams: Streams
    policies: dict[AgentId, Array] = field(default_factory=dict)  # [B] names, None until mapped
    mapped: dict[AgentId, Mask] = field(default_factory=dict)
    seats: dict[AgentId, dict[str, Seat]] = field(default_factory=dict)


@dataclass(frozen=True)
class Team:
    actor_for: Callable[[str, AgentId, AgentTraits], Actor]
    mapping: PolicyMap
    env: BatchEnv
    greedy: bool

    def start(self, seeds: Sequence[int], explain: Mask | None = None) -> Memory:
        explain = np.zeros(len(seeds), bool) if explain is None else explain
        return Memory(seeds, explain, Streams(seeds, "policy"))

    def act(self, step: Step, memory: Memory) -> Decisions:
        due: dict[str, list[Seat]] = defaultdict(list)
        for agent, news in step.agents.items():
            acts = news.acts if news.replaced is None else news.acts & ~news.replaced
            for policy, seat in self._seats(agent, acts, memory).items():
                if seat.past.advance(news.reward, acts & seat.lanes):
                    due[policy].append(seat)
        decisions: Decisions = {}
        for policy, seats in due.items():
            self._decide(policy, seats, step, memory, decisions)
        return decisions

    def _seats(self, agent: AgentId, acts: Mask, memory: Memory) -> dict[str, Seat]:
        lanes = len(acts)
        if agent not in memory.seats:
            memory.seats[agent], memory.mapped[agent] = {}, np.zeros(lanes, bool)
            memory.policies[agent] = np.empty(lanes, object)
        seats = memory.seats[agent]
        for lane in (acts > memory.mapped[agent]).nonzero()[0].tolist():
            policy = self.mapping.choose(agent, memory.seeds[lane], self.env.agents)
            if policy not in seats:
                traits = self.env.traits(agent)
                actor = self.actor_for(policy, agent, traits)
                past = Past(lanes, actor.sampler.space, actor.initial_state())
                seats[policy] = Seat(
                    agent, actor, np.zeros(lanes, bool), actor.encoder(agent, traits), past
                )
            seats[policy].lanes[lane] = memory.mapped[agent][lane] = True
            memory.policies[agent][lane] = policy
        return seats

    def _decide(
        self, policy: str, seats: list[Seat], step: Step, memory: Memory, decisions: Decisions
    ) -> None:
        actor, sampler = seats[0].actor, seats[0].actor.sampler
        inputs = join_rows([_encode(seat, step.agents[seat.agent]) for seat in seats])
        explain = join_rows([memory.explain[seat.past.rows] for seat in seats])
        state = join_rows([seat.past.state for seat in seats])

        def luck(count: int) -> Any:
            draw = memory.streams.uniform
            return join_rows([draw(seat.agent, step.time, count)[seat.past.rows] for seat in seats])

        request = Request(inputs, state, self.greedy, explain.nonzero()[0], luck)
        output = actor.forward(request)
        actions = choose(policy, sampler, output, request)
        for_env = map_leaves(actor.for_env, sampler.space, actions)
        columns = {"action": to_column(sampler.space, for_env, len(explain))}
        if explain.any():
            columns |= explanation(sampler, output, explain)
        start = 0
        for seat in seats:
            part = slice(start, start := start + seat.past.count)
            seat.past.remember(actions, output.state, part)
            if seat.agent not in decisions:
                blank = blank_column(sampler.space, len(memory.seeds))
                decisions[seat.agent] = Decision(blank, memory.policies[seat.agent])
            fill(decisions[seat.agent], seat.past.rows, {k: v[part] for k, v in columns.items()})


def _encode(seat: Seat, news: AgentStep) -> Any:
    return seat.encode(news.observation[seat.past.rows], seat.past)
