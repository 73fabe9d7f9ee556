"""The simplest rules: how an absent agent acts, and the baselines that take one action."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from typing_extensions import override

from visualizer.core import AgentDecision, AgentId, Array, Decisions, EnvSpec, Mask, Step
from visualizer.errors import Flag, UserError, listed
from visualizer.options.playing import PlayOptions
from visualizer.policies.random_play import random_actions
from visualizer.policies.source import ScriptedSource
from visualizer.spaces.batches import as_column, as_member, first_action, where
from visualizer.system.randomness import RandomStreams

BEHAVIOURS = ("idle", "random", "random_player_action")
CONSTANT, EVERY_CONSTANT, _MOST_CONSTANTS = "constant:", "constant:*", 48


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


@dataclass(frozen=True)
class Constant(StandIn):
    """Always takes one action. Its label is constant:ACTION, with the action as JSON."""

    copies_others = False

    @classmethod
    @override
    def is_named_by(cls, reference: object) -> bool:
        if not (isinstance(reference, str) and reference.startswith(CONSTANT)):
            return False
        # A function of the user's may lie in a module of that name.
        return not (
            reference.removeprefix(CONSTANT).isidentifier() and Path("constant.py").exists()
        )

    @override
    def mode(self, options: PlayOptions) -> str:
        return "deterministic"

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> "StandInPolicy":
        return _ConstantPolicy(self.label, env)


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


class _ConstantPolicy(StandInPolicy):
    @override
    def _idle_action(self, agent: AgentId) -> Any:
        text, spec = self._behaviour.removeprefix(CONSTANT), self._spec(agent)
        space, names = spec.action_space, list(map(str, spec.action_names or ()))
        if text == "*":
            raise UserError(
                f"{EVERY_CONSTANT} stands for several entrants, which `evaluate` and `crossplay` "
                f"compare. Here, name one action, as in {CONSTANT}0."
            )
        try:
            action = first_action(space) + names.index(text) if text in names else json.loads(text)
            return as_member(space, action)
        except ValueError as error:
            raise UserError(
                f"{self._behaviour} names no action of agent {agent!r}. Give one from {space}, as "
                f"JSON{f' or by its name: {listed(names)}' if names else ''}."
            ) from error


def every_constant(env: EnvSpec, agents: Sequence[AgentId]) -> list[str]:
    """Return a reference for each discrete action that all of `agents` have."""
    spaces = [env.agent_spec(agent).action_space for agent in agents]
    discrete = [each for each in spaces if isinstance(each, Discrete)]
    if not spaces or len(discrete) < len(spaces):
        raise UserError(
            f"{EVERY_CONSTANT} needs an env that declares its agents and their discrete actions. "
            f"Name each action instead, as in '{CONSTANT}[0.5]'."
        )
    first = max(int(each.start) for each in discrete)
    end = min(int(each.start) + int(each.n) for each in discrete)
    if end - first > _MOST_CONSTANTS:
        raise UserError(
            f"{EVERY_CONSTANT} stands for {end - first:,} actions, and the limit is "
            f"{_MOST_CONSTANTS}. Name a few of them, as in {CONSTANT}{first}."
        )
    return [f"{CONSTANT}{action}" for action in range(first, end)]
