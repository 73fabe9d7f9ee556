"""Lineups: for each agent of an episode, where its actions come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from visualizer.core import (
    EXPLANATIONS,
    AgentDecision,
    AgentId,
    Decisions,
    EnvSpec,
    Mask,
    Policy,
    Space,
    Step,
)
from visualizer.options.playing import PlayOptions
from visualizer.policies.mapping import matches
from visualizer.policies.stand_ins import StandIn, StandInPolicy
from visualizer.spaces.batches import where


class PolicySource(Protocol):
    """The policies of some run, or random play."""

    @property
    def is_thread_safe(self) -> bool:
        """Whether several of its policies may act in threads of one process."""

    @property
    def allows_batches(self) -> bool:
        """Whether its policies keep episodes apart, so that several can be played at once."""

    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        """Return the policy that plays every agent of `env`."""

    def check_env(self, env: EnvSpec) -> None:
        """Refuse an env with a declared agent that its policy cannot play."""

    def mode(self, options: PlayOptions) -> str:
        """Return how actions are chosen: "sampled", "deterministic", "mixed" or "random"."""

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return the policy of each agent in the episode with this seed."""

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        """Return the action space that the policy of `agent` was trained on, if that is known."""


class Seat(NamedTuple):
    """The agents that match a glob, and what plays them."""

    pattern: str
    source: PolicySource | StandIn


@dataclass(frozen=True)
class Lineup:
    """An agent is played from the first seat that matches it, or else by the default source."""

    default: PolicySource
    seats: tuple[Seat, ...] = ()

    @property
    def sources(self) -> list[PolicySource]:
        """The default source, then those of the seats that have no stand-in."""
        seated = (seat.source for seat in self.seats)
        return [self.default, *(each for each in seated if not isinstance(each, StandIn))]

    @property
    def playing(self) -> list[PolicySource]:
        """The sources that may act: all but a default for which the seats leave no agent."""
        is_full = any(seat.pattern == "*" for seat in self.seats)
        return list(dict.fromkeys(self.sources[is_full:]))

    def source_for(self, agent: AgentId) -> PolicySource | StandIn:
        """Return what plays `agent`."""
        seated = (seat.source for seat in self.seats if matches(agent, seat.pattern))
        return next(seated, self.default)

    def is_default(self, agent: AgentId) -> bool:
        """Tell whether the default source plays `agent`."""
        return self.source_for(agent) is self.default

    def without(self, patterns: Sequence[str], stand_in: StandIn) -> Self:
        """Return the coalition in which the agents that match `patterns` are absent."""
        return replace(self, seats=(*(Seat(each, stand_in) for each in patterns), *self.seats))

    def filled(self, first: Sequence[Seat], rest: PolicySource | StandIn) -> Self:
        """Return the lineup with these seats `first`, and `rest` in place of the default source."""
        kept = (Seat(glob, rest if each is self.default else each) for glob, each in self.seats)
        return replace(self, seats=(*first, *kept, Seat("*", rest)))

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return the policy or stand-in of each agent in the episode with this seed."""
        sources = [self.source_for(agent) for agent in agents]
        names = {
            source: [source.behaviour] * len(agents)
            if isinstance(source, StandIn)
            else source.policy_names(agents, seed)
            for source in dict.fromkeys(sources)
        }
        return [names[source][index] for index, source in enumerate(sources)]


def policy_for(lineups: Sequence[Lineup], env: EnvSpec, options: PlayOptions) -> Policy:
    """Return the policy that plays one lineup in each lane."""
    if all(each == Lineup(lineups[0].default) for each in lineups):
        return lineups[0].default.policy(env, options)
    return LineupPolicy(lineups, env, options)


@dataclass
class _State:
    inner: dict[PolicySource, Any]
    stand_ins: StandInPolicy
    lanes: dict[AgentId, dict[PolicySource | StandIn, Mask]] = field(default_factory=dict)
    absent: dict[AgentId, Mask] = field(default_factory=dict)
    last: Decisions = field(default_factory=dict)


class LineupPolicy:
    """Asks each source for the agents and lanes that are its own, and joins the answers."""

    def __init__(self, lineups: Sequence[Lineup], env: EnvSpec, options: PlayOptions) -> None:
        self._lineups, self._env, self._idle_action = lineups, env, options.idle_action
        sources = dict.fromkeys(source for lineup in lineups for source in lineup.playing)
        self._policies = {source: source.policy(env, options) for source in sources}

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return the state of every source's policy, and that of the stand-ins."""
        inner = {key: each.initial_state(seeds, explain) for key, each in self._policies.items()}
        spaces = self._lineups[0].default.action_space
        return _State(inner, StandInPolicy(self._env, seeds, spaces, self._idle_action))

    def act(self, step: Step, state: _State) -> Decisions:
        """Let the trained policies decide, then the stand-ins, which may copy them."""
        for agent in step.agents.keys() - state.lanes.keys():
            self._assign_lanes(agent, state)
        present: Decisions = {}
        for source, policy in self._policies.items():
            own = policy.act(_view(step, source, state), state.inner[source])
            for agent, decision in own.items():
                if (lanes := state.lanes[agent].get(source)) is not None:
                    present[agent] = _overlay(present.get(agent), decision, lanes)
        decisions = dict(present)
        for agent, agent_step in step.agents.items():
            for stand_in, lanes in state.lanes[agent].items():
                if isinstance(stand_in, StandIn) and (agent_step.acts & lanes).any():
                    decision = state.stand_ins.decide(stand_in, agent, step, present, state.absent)
                    decisions[agent] = _overlay(decisions.get(agent), decision, lanes)
        state.last = decisions
        return decisions

    def _assign_lanes(self, agent: AgentId, state: _State) -> None:
        sources = [lineup.source_for(agent) for lineup in self._lineups]
        state.lanes[agent] = {
            source: np.array([each == source for each in sources])
            for source in dict.fromkeys(sources)
        }
        state.absent[agent] = np.array([isinstance(each, StandIn) for each in sources])


def _view(step: Step, source: PolicySource, state: _State) -> Step:
    """The step with a mark on the agents and lanes that other sources play, and their actions."""
    nowhere = np.zeros_like(step.done)
    agents = {
        agent: replace(agent_step, replaced=~state.lanes[agent].get(source, nowhere))
        for agent, agent_step in step.agents.items()
    }
    overridden = {
        agent: (~state.lanes[agent].get(source, nowhere), decision.action)
        for agent, decision in state.last.items()
    }
    return Step(step.time, agents, step.done, overridden)


def _overlay(below: AgentDecision | None, above: AgentDecision, lanes: Mask) -> AgentDecision:
    if below is None:
        return above
    joined = AgentDecision(
        where(lanes, above.action, below.action), where(lanes, above.policy, below.policy)
    )
    for name in EXPLANATIONS:
        columns = [getattr(each, name) for each in (above, below)]
        if given := [column for column in columns if column is not None]:
            blank = np.full_like(given[0], np.nan)
            setattr(joined, name, where(lanes, *(blank if c is None else c for c in columns)))
    return joined
