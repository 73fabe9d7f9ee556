"""A coalition is a policy wrapped around a policy: absent agents are played by stand-ins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Discrete

from visualizer.core import (
    AgentId,
    Array,
    BatchEnv,
    Decision,
    Decisions,
    Mask,
    Policy,
    Space,
    Step,
    UserError,
)
from visualizer.policies.mapping import matches
from visualizer.policies.uniform import random_actions
from visualizer.randomness import Streams
from visualizer.spaces import blank_column, map_leaves, objects

Behaviour = Literal["idle", "random", "random_player_action"]


@dataclass(frozen=True)
class StandIn:
    behaviour: Behaviour = "idle"
    idle_action: Any = None  # as parsed from JSON; None for what the env declares


@dataclass
class Memory:
    inner: Any
    streams: Streams
    absent: dict[AgentId, Mask] = field(default_factory=dict)
    spaces: dict[AgentId, Space | None] = field(default_factory=dict)
    idle: dict[AgentId, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Coalition:
    policy: Policy
    env: BatchEnv
    absent: Sequence[Sequence[str]]  # for each lane, patterns of the agents that are not in it
    stand_in: StandIn
    trained_space: Callable[[AgentId], Space | None]  # for an env that declares none

    def start(self, seeds: Sequence[int], explain: Mask | None = None) -> Memory:
        return Memory(self.policy.start(seeds, explain), Streams(seeds, "stand-ins"))

    def act(self, step: Step, memory: Memory) -> Decisions:
        for agent in step.agents.keys() - memory.absent.keys():
            memory.absent[agent] = np.array(
                [any(matches(agent, p) for p in each) for each in self.absent]
            )
            memory.spaces[agent] = self.action_space(agent)
        marked = {
            agent: replace(news, replaced=memory.absent[agent])
            for agent, news in step.agents.items()
        }
        decisions = self.policy.act(Step(step.time, marked, step.done), memory.inner)
        replacements = {}
        for agent, news in step.agents.items():
            if (lanes := news.acts & memory.absent[agent]).any():
                actions = self._stand_in(agent, step, decisions, memory)
                name = self.stand_in.behaviour
                replacements[agent] = _overlay(decisions.get(agent), actions, lanes, name)
        return decisions | replacements

    def check(self, agent: AgentId) -> None:
        """Refuse an agent for which there can be no stand-in."""
        if self.stand_in.behaviour == "random":
            random_actions(self.action_space(agent), Streams([0], "check"), agent, 0)
        else:
            self.idle_action(agent)

    def action_space(self, agent: AgentId) -> Space | None:
        declared = self.env.traits(agent).action_space
        return self.trained_space(agent) if declared is None else declared

    def idle_action(self, agent: AgentId) -> Any:
        given, space = self.stand_in.idle_action, self.action_space(agent)
        action = self.env.traits(agent).idle_action if given is None else given
        if action is None:
            raise UserError(
                f"The env declares no action that does nothing, which {self.stand_in.behaviour} "
                f"stand-ins need. Pass --idle-action with one from {space}, give the env an "
                "`idle_action` attribute, or use --missing-agents-behaviour random."
            )
        return action if space is None else _as_action(action, space, agent)

    def _stand_in(self, agent: AgentId, step: Step, decisions: Decisions, memory: Memory) -> Array:
        space, lanes = memory.spaces[agent], len(step.done)
        if self.stand_in.behaviour == "random":
            if harmless := self.env.traits(agent).harmless_actions:
                picks = random_actions(Discrete(len(harmless)), memory.streams, agent, step.time)
                return np.asarray(harmless)[picks]
            return random_actions(space, memory.streams, agent, step.time)
        if agent not in memory.idle:
            column = objects([self.idle_action(agent)] * lanes)
            is_typed = space is not None and blank_column(space, 0).dtype != object
            memory.idle[agent] = np.array(column.tolist()) if is_typed else column
        if self.stand_in.behaviour == "idle":
            return memory.idle[agent]
        return self._copy_teammate(agent, step, decisions, memory)

    def _copy_teammate(
        self, agent: AgentId, step: Step, decisions: Decisions, memory: Memory
    ) -> Array:
        column, best = memory.idle[agent], np.zeros(len(step.done))
        for other, decision in decisions.items():
            if other != agent and memory.spaces[other] == memory.spaces[agent]:
                # Each candidate draws a lot, and the highest is copied.
                is_candidate = step.agents[other].acts & ~memory.absent[other]
                lot = memory.streams.uniform((agent, other), step.time, 1)[:, 0] * is_candidate
                column, best = _where(lot > best, decision.action, column), np.maximum(lot, best)
        return column


def _overlay(decision: Decision | None, actions: Array, lanes: Mask, name: str) -> Decision:
    if decision is None:
        return Decision(actions, np.full(len(lanes), name, object))
    merged = Decision(
        _where(lanes, actions, decision.action), np.where(lanes, name, decision.policy)
    )
    if decision.probabilities is not None:
        merged.probabilities = np.where(lanes[:, None], np.nan, decision.probabilities)
    if decision.value is not None:
        merged.value = np.where(lanes, np.nan, decision.value)
    return merged


def _where(lanes: Mask, chosen: Array, otherwise: Array) -> Array:
    if object in (chosen.dtype, otherwise.dtype):
        chosen, otherwise = objects(chosen), objects(otherwise)
    return np.where(lanes.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)


def _as_action(value: Any, space: Space, agent: AgentId) -> Any:
    def convert(leaf: Space, part: Any) -> Any:
        typed = np.asarray(part, leaf.dtype)
        if not np.allclose(typed, part) or not leaf.contains(typed):
            raise ValueError(part)
        return typed[()]

    try:
        return map_leaves(convert, space, value)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise UserError(
            f"The idle action {value!r} is not in the action space of agent {agent!r}, {space}. "
            "Pass --idle-action with one that is, as JSON."
        ) from error
