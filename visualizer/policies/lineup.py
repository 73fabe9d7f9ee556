"""A lineup says which policy source plays each agent of an episode."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from visualizer.core import (
    EXPLANATIONS,
    AgentDecision,
    AgentId,
    Array,
    Decisions,
    EnvSpec,
    Mask,
    Policy,
    Step,
)
from visualizer.options.playing import PlayOptions
from visualizer.policies.globs import first_match
from visualizer.policies.source import EnvView, PolicySource, ScriptedSource
from visualizer.spaces.batches import where


class Seat(NamedTuple):
    """The agents that match a glob, and what plays them."""

    pattern: str
    source: PolicySource


@dataclass(frozen=True)
class Lineup:
    """An agent is played from the first seat that matches it, or else by the default source."""

    default: PolicySource
    seats: tuple[Seat, ...] = ()

    @property
    def sources(self) -> list[PolicySource]:
        """The default source, and then those of the seats."""
        return [self.default, *(seat.source for seat in self.seats)]

    @property
    def playing(self) -> list[PolicySource]:
        """The sources that may act. The default source cannot if a seat matches every agent."""
        is_full = any(seat.pattern == "*" for seat in self.seats)
        return list(dict.fromkeys(self.sources[is_full:]))

    def source_for(self, agent: AgentId) -> PolicySource:
        """Return what plays `agent`."""
        return first_match(agent, self.seats) or self.default

    def is_default(self, agent: AgentId) -> bool:
        """Tell whether the default source plays `agent`."""
        return self.source_for(agent) is self.default

    def without(self, patterns: Sequence[str], stand_in: PolicySource) -> Self:
        """Return the coalition in which `stand_in` plays the agents that match `patterns`."""
        return replace(self, seats=(*(Seat(each, stand_in) for each in patterns), *self.seats))

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return the name of each agent's policy in the episode with this seed."""
        sources = [self.source_for(agent) for agent in agents]
        names = {source: source.policy_names(agents, seed) for source in dict.fromkeys(sources)}
        return [names[source][index] for index, source in enumerate(sources)]

    def env_for(self, source: PolicySource, env: EnvSpec) -> EnvSpec:
        """Return the env as `source` sees it. A scripted source borrows the default's spaces."""
        return EnvView(env, trained=self.default) if isinstance(source, ScriptedSource) else env

    def check(self, env: EnvSpec, options: PlayOptions) -> None:
        """Refuse now what would otherwise fail when a scripted source first acts."""
        for agent in env.agents:
            if isinstance(source := self.source_for(agent), ScriptedSource):
                source.check_agent(self.env_for(source, env), agent, options)


def policy_for(lineups: Sequence[Lineup], env: EnvSpec, options: PlayOptions) -> Policy:
    """Return the policy that plays one lineup in each lane."""
    if all(each == Lineup(lineups[0].default) for each in lineups):
        return lineups[0].default.policy(env, options)
    return LineupPolicy(lineups, env, options)


@dataclass
class _State:
    inner: dict[PolicySource, Any]
    lanes: dict[AgentId, dict[PolicySource, Mask]] = field(default_factory=dict)
    last: Decisions = field(default_factory=dict)


class LineupPolicy:
    """Asks each source for the agents and lanes that are its own, and joins the answers."""

    def __init__(self, lineups: Sequence[Lineup], env: EnvSpec, options: PlayOptions) -> None:
        self._lineups = lineups
        sources = dict.fromkeys(source for lineup in lineups for source in lineup.playing)
        self._policies = {
            source: source.policy(lineups[0].env_for(source, env), options)
            for source in sorted(sources, key=_copies_others)
        }

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return the state of every source's policy."""
        return _State({k: each.initial_state(seeds, explain) for k, each in self._policies.items()})

    def act(self, step: Step, state: _State) -> Decisions:
        """Let each source decide in turn. Those that may copy the others come last."""
        for agent in step.agents.keys() - state.lanes.keys():
            sources = [lineup.source_for(agent) for lineup in self._lineups]
            state.lanes[agent] = {
                source: np.array([each == source for each in sources])
                for source in dict.fromkeys(sources)
            }
        decisions: Decisions = {}
        chosen: dict[AgentId, tuple[Mask, Array]] = {}
        for source, policy in self._policies.items():
            view = _view(step, source, state)
            view.chosen = chosen if _copies_others(source) else {}
            for agent, decision in policy.act(view, state.inner[source]).items():
                if (lanes := state.lanes[agent].get(source)) is None:
                    continue
                decisions[agent] = _overlay(decisions.get(agent), decision, lanes)
                if not _copies_others(source):
                    lanes = lanes | chosen[agent][0] if agent in chosen else lanes
                    chosen[agent] = lanes, decisions[agent].action
        state.last = decisions
        return decisions


def _copies_others(source: PolicySource) -> bool:
    return isinstance(source, ScriptedSource) and source.copies_others


def _view(step: Step, source: PolicySource, state: _State) -> Step:
    """Return the step as `source` sees it, with the agents and actions of other sources marked."""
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
