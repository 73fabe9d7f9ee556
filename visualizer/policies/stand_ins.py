"""How an agent acts when it is absent from a coalition."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from visualizer.core import AgentDecision, AgentId, Array, Decisions, EnvSpec, Mask, Space, Step
from visualizer.errors import Flag, UserError
from visualizer.options.playing import Behaviour
from visualizer.policies.random_play import random_actions
from visualizer.spaces.batches import blank_column, map_leaves, objects, where
from visualizer.system.randomness import RandomStreams


@dataclass(frozen=True)
class StandIn:
    """A rule that plays an absent agent."""

    behaviour: Behaviour = "idle"


class StandInPolicy:
    """Plays the stand-ins of one batch of episodes."""

    def __init__(
        self,
        env: EnvSpec,
        seeds: Sequence[int],
        trained_space: Callable[[AgentId, Sequence[AgentId]], Space | None],
        idle_action: Any = None,
    ) -> None:
        """`trained_space` gives an agent's action space, for an env that declares none.

        An `idle_action` takes the place of the one that the env declares.
        """
        self._given_idle_action = idle_action
        self._env, self._lanes, self._trained_space = env, len(seeds), trained_space
        self._streams = RandomStreams(seeds, "stand-ins")
        self._spaces: dict[AgentId, Space | None] = {}
        self._idle: dict[tuple[StandIn, AgentId], Array] = {}

    def check(self, stand_in: StandIn, agent: AgentId) -> None:
        """Refuse an agent that `stand_in` cannot play."""
        if stand_in.behaviour == "random":
            self._random(agent, Step(0, {}, np.zeros(self._lanes, bool)))
        else:
            self._idle_actions(stand_in, agent)

    def decide(
        self,
        stand_in: StandIn,
        agent: AgentId,
        step: Step,
        others: Decisions,
        absent: Mapping[AgentId, Mask],
    ) -> AgentDecision:
        """Decide for `agent` in all lanes. `others` holds the decisions of the present agents."""
        if stand_in.behaviour == "random":
            actions = self._random(agent, step)
        else:
            actions = self._idle_actions(stand_in, agent)
        if stand_in.behaviour == "random_player_action":
            # Each present teammate draws a number, and the highest is copied.
            highest = np.zeros(self._lanes)
            for other, decision in others.items():
                if other != agent and self._space(other) == self._space(agent):
                    is_present = step.agents[other].acts & ~absent[other]
                    draw = self._streams.uniform((agent, other), step.time, 1)[:, 0] * is_present
                    actions = where(draw > highest, decision.action, actions)
                    highest = np.maximum(draw, highest)
        return AgentDecision(actions, np.full(self._lanes, stand_in.behaviour, object))

    def _space(self, agent: AgentId) -> Space | None:
        if agent not in self._spaces:
            declared = self._env.agent_spec(agent).action_space
            is_declared = declared is not None
            self._spaces[agent] = (
                declared if is_declared else self._trained_space(agent, self._env.agents)
            )
        return self._spaces[agent]

    def _random(self, agent: AgentId, step: Step) -> Array:
        harmless = self._env.agent_spec(agent).harmless_actions
        return random_actions(self._space(agent), self._streams, agent, step, harmless)

    def _idle_actions(self, stand_in: StandIn, agent: AgentId) -> Array:
        if (stand_in, agent) not in self._idle:
            space = self._space(agent)
            column = objects([self._idle_action(stand_in, agent)] * self._lanes)
            is_typed = space is not None and blank_column(space, 0).dtype != object
            self._idle[stand_in, agent] = np.array(column.tolist()) if is_typed else column
        return self._idle[stand_in, agent]

    def _idle_action(self, stand_in: StandIn, agent: AgentId) -> Any:
        given, space = self._given_idle_action, self._space(agent)
        action = self._env.agent_spec(agent).idle_action if given is None else given
        if action is None:
            raise UserError(
                f"The env declares no action that does nothing, which {stand_in.behaviour} "
                f"stand-ins need. Pass {Flag('idle_action')} with one from {space}, give the env "
                f"an `idle_action` attribute, or use {Flag('missing_agents_behaviour', 'random')}."
            )
        return action if space is None else _as_action(action, space, agent)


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
            f"Pass {Flag('idle_action')} with one that is, as JSON."
        ) from error
