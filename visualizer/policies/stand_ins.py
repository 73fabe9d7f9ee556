"""How an agent acts when it is absent from a coalition."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.core import AgentDecision, AgentId, Array, Decisions, EnvSpec, Mask, Step
from visualizer.errors import Flag, UserError
from visualizer.options.playing import PlayOptions
from visualizer.policies.random_play import random_actions
from visualizer.policies.source import ScriptedSource
from visualizer.spaces.batches import as_column, as_member, where
from visualizer.system.randomness import RandomStreams

BEHAVIOURS = ("idle", "random", "random_player_action")


@dataclass(frozen=True)
class StandIn(ScriptedSource):
    """A built-in rule that plays an absent agent. Its label is one of `BEHAVIOURS`."""

    label: str = "idle"
    copies_others = True

    @classmethod
    @override
    def is_named_by(cls, reference: object) -> bool:
        return isinstance(reference, str) and reference in BEHAVIOURS

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> "StandInPolicy":
        return StandInPolicy(self.label, env, options.idle_action)

    @override
    def check_agent(self, env: EnvSpec, agent: AgentId, options: PlayOptions) -> None:
        policy = self.policy(env, options)
        policy.actions(agent, Step(0, {}, np.zeros(1, bool)), policy.initial_state([0]))


class StandInPolicy:
    """Plays one kind of stand-in in one batch of episodes."""

    def __init__(self, behaviour: str, env: EnvSpec, idle_action: Any = None) -> None:
        """An `idle_action` takes the place of the one that the env declares."""
        self._behaviour, self._given_idle_action = behaviour, idle_action
        self._spec, self._idle = cache(env.agent_spec), dict[AgentId, Array]()

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> RandomStreams:
        """Return the episodes' random streams."""
        return RandomStreams(seeds, "stand-ins")

    def act(self, step: Step, state: RandomStreams) -> Decisions:
        """Decide in all lanes for each agent that is absent in any of them."""
        names = np.full(len(step.done), self._behaviour, object)
        absent = (agent for agent, agent_step in step.agents.items() if agent_step.is_ours.any())
        return {agent: AgentDecision(self.actions(agent, step, state), names) for agent in absent}

    def actions(self, agent: AgentId, step: Step, streams: RandomStreams) -> Array:
        """Return the column of one agent's actions."""
        spec = self._spec(agent)
        if self._behaviour == "random":
            return random_actions(spec.action_space, streams, agent, step, spec.harmless_actions)
        if agent not in self._idle:
            self._idle[agent] = as_column(
                spec.action_space, [self._idle_action(agent)] * len(step.done)
            )
        actions, highest = self._idle[agent], np.zeros(len(step.done))
        teammates = step.chosen if self._behaviour == "random_player_action" else {}
        # Each teammate that is present draws a number, and the one with the highest is copied.
        for other, (is_present, chosen) in teammates.items():
            if other != agent and self._spec(other).action_space == spec.action_space:
                draw = streams.uniform((agent, other), step.time, 1)[:, 0]
                draw = draw * (step.agents[other].acts & is_present)
                actions, highest = where(draw > highest, chosen, actions), np.maximum(draw, highest)
        return actions

    def _idle_action(self, agent: AgentId) -> Any:
        given, space = self._given_idle_action, self._spec(agent).action_space
        action = self._spec(agent).idle_action if given is None else given
        if action is None:
            raise UserError(
                f"The env declares no action that does nothing, which {self._behaviour} stand-ins "
                f"need. Pass {Flag('idle_action')} with an action from {space}, give the env an "
                f"`idle_action` attribute, or use {Flag('missing_agents_behaviour', 'random')}."
            )
        try:
            return as_member(space, action)
        except ValueError as error:
            raise UserError(
                f"The idle action {action!r} is not in the action space of agent {agent!r}, "
                f"{space}. Pass an action from that space in {Flag('idle_action')}."
            ) from error
