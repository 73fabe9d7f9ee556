"""A person as a policy source."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from typing_extensions import override

from visualizer.core import AgentDecision, AgentId, Array, Decisions, EnvSpec, Mask, Policy, Step
from visualizer.options.playing import PlayOptions
from visualizer.policies.random_play import random_actions
from visualizer.policies.source import PolicySource, ScriptedSource
from visualizer.system.randomness import RandomStreams

HUMAN = "human"


class Turn(NamedTuple):
    """A decision that is up to the person."""

    seed: int
    step: Step
    agent: AgentId
    env: EnvSpec
    advice: AgentDecision | None  # what the run's own policy would do


class Person(Protocol):
    """Whoever answers for a human seat."""

    def move(self, turn: Turn) -> Array | None:
        """Wait for the action, and return it as a column of one row.

        Return None for an episode that the person does not play, such as a trial of the env.
        """


@dataclass(frozen=True, eq=False)
class Human(ScriptedSource):
    """The source behind the reference `human`. A rollout gives it a person and an adviser."""

    label: str = HUMAN
    person: Person | None = None
    adviser: PolicySource | None = None
    is_thread_safe = allows_batches = False
    has_memory = True  # The adviser must see the steps before the person takes over.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    @override
    def is_named_by(cls, reference: object) -> bool:
        return isinstance(reference, str) and reference == HUMAN and not os.path.isdir(reference)  # noqa: PTH112

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        # Advice is the best action. RLlib's own sampler has one mode for all seats, and keeps it.
        if self.adviser and self.adviser.allows_batches:
            options = replace(options, deterministic=True, sample=False)
        # A trained policy must be given the env itself, and not the view of a scripted source.
        adviser = self.adviser.policy(getattr(env, "env", env), options) if self.adviser else None
        return _HumanPolicy(self.person, adviser, env, options.from_step or 0)

    @override
    def mode(self, options: PlayOptions) -> str:
        return "scripted"


@dataclass
class _State:
    seed: int
    adviser: Any
    streams: RandomStreams
    last: dict[AgentId, tuple[Mask, Array]]  # the person's actions in the last step


@dataclass(frozen=True)
class _HumanPolicy:
    person: Person | None
    adviser: Policy | None
    env: EnvSpec
    from_step: int

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        advised = self.adviser and self.adviser.initial_state(seeds, np.ones(1, bool))
        return _State(seeds[0], advised, RandomStreams(seeds, HUMAN), {})

    def act(self, step: Step, state: _State) -> Decisions:
        seen = replace(step, overridden={**step.overridden, **state.last})
        advice = self.adviser.act(seen, state.adviser) if self.adviser else {}
        agents = [
            a for a, each in step.agents.items() if each.is_ours[0] and step.time >= self.from_step
        ]
        decisions = {}
        for agent in agents:
            turn = Turn(state.seed, step, agent, self.env, advice.get(agent))
            if (action := self.person.move(turn) if self.person else None) is None:
                action = random_actions(
                    self.env.agent_spec(agent).action_space, state.streams, agent, step
                )
            decisions[agent] = AgentDecision(action, np.array([HUMAN], object))
        state.last = {agent: (np.ones(1, bool), each.action) for agent, each in decisions.items()}
        return decisions
