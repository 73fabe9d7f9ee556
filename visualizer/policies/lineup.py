"""A lineup says which policy source plays each agent of an episode."""

import warnings
from collections.abc import Iterable, Sequence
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
from visualizer.errors import Flag, UserError, listed
from visualizer.options.playing import PlayOptions
from visualizer.policies.source import EnvView, PolicySource, ScriptedSource
from visualizer.portable.globs import first_match
from visualizer.spaces.batches import where


class Seat(NamedTuple):
    """The agents that match a glob, and what plays them."""

    pattern: str
    source: PolicySource


@dataclass(frozen=True)
class Lineup:
    """An agent is played from the first seat that matches it, or else by the default source.

    Attributes:
        earlier: The lineup that plays before step `from_step`, if this one takes over only then.
    """

    default: PolicySource
    seats: tuple[Seat, ...] = ()
    earlier: "Lineup | None" = None
    from_step: int = 0

    @property
    def sources(self) -> list[PolicySource]:
        """The default source, then those of the seats, and then those of the earlier lineup."""
        earlier = self.earlier.sources if self.earlier else []
        return [self.default, *(seat.source for seat in self.seats), *earlier]

    @property
    def playing(self) -> list[PolicySource]:
        """The sources that may act. The default source cannot if a seat matches every agent."""
        is_full = any(seat.pattern == "*" for seat in self.seats)
        own = [self.default, *(seat.source for seat in self.seats)][is_full:]
        return list(dict.fromkeys([*own, *(self.earlier.playing if self.earlier else ())]))

    def after(self, earlier: "Lineup", step: int) -> Self:
        """Return the lineup that takes over from `earlier` at this step."""
        return replace(self, earlier=earlier, from_step=step)

    def at(self, time: int) -> "Lineup":
        """Return the lineup that plays at this step."""
        return self.earlier if self.earlier and time < self.from_step else self

    def warn_if_too_short(self, lengths: Iterable[int]) -> None:
        """Warn if an episode of one of these lengths ends before this lineup takes over."""
        if self.earlier and any(steps <= self.from_step for steps in lengths):
            warnings.warn(
                f"Some episodes end before {Flag('from_step', self.from_step)}, so nothing takes "
                "over in them.",
                stacklevel=2,
            )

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

    def check(self, env: EnvSpec, options: PlayOptions, length: int | None = None) -> None:
        """Refuse now what would otherwise fail in play, where an episode has `length` steps."""
        if length and self.from_step >= length:
            raise UserError(
                f"{Flag('from_step', self.from_step)} would never come, since an episode has at "
                f"most {length} steps. Give an earlier step, or a longer {Flag('horizon')}."
            )
        for agent in env.agents:
            if isinstance(source := self.source_for(agent), ScriptedSource):
                source.check_agent(self.env_for(source, env), agent, options)
        if self.earlier:
            self.earlier.check(env, options)
            names = zip(
                env.agents, self.earlier.policy_names(env.agents, options.seed), strict=True
            )
            if unplayed := [agent for agent, name in names if not name]:
                raise UserError(
                    f"{Flag('from_step')} needs the run's own policies to play until step "
                    f"{self.from_step}, and none of them fits {listed(unplayed)}. Drop it."
                )


def policy_for(lineups: Sequence[Lineup], env: EnvSpec, options: PlayOptions) -> Policy:
    """Return the policy that plays one lineup in each lane."""
    if all(each == Lineup(lineups[0].default) for each in lineups):
        return lineups[0].default.policy(env, options)
    only, *others = {source for lineup in set(lineups) for source in lineup.playing}
    if not (others or _copies_others(only)):
        return only.policy(lineups[0].env_for(only, env), options)
    return LineupPolicy(lineups, env, options)


@dataclass
class _State:
    inner: dict[PolicySource, Any]
    lanes: dict[AgentId, dict[PolicySource, Mask]] = field(default_factory=dict)
    # the same, with the lanes in which the source follows the agent in order to take it over
    followed: dict[AgentId, dict[PolicySource, Mask]] = field(default_factory=dict)
    # for each source, the actions of the last step that others chose
    overridden: dict[PolicySource, dict[AgentId, tuple[Mask, Array]]] = field(default_factory=dict)


class LineupPolicy:
    """Asks each source for the agents and lanes that are its own, and joins the answers."""

    def __init__(self, lineups: Sequence[Lineup], env: EnvSpec, options: PlayOptions) -> None:
        self._lineups, self._takeovers = lineups, {each.from_step for each in lineups}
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
        if step.time in self._takeovers:
            state.lanes.clear()
        for agent in step.agents.keys() - state.lanes.keys():
            self._assign(agent, step.time, state)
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
        nowhere = np.zeros_like(step.done)
        for source in self._policies:
            state.overridden[source] = {
                agent: (
                    step.agents[agent].acts & ~state.lanes[agent].get(source, nowhere),
                    each.action,
                )
                for agent, each in decisions.items()
            }
        return decisions

    def _assign(self, agent: AgentId, time: int, state: _State) -> None:
        now = [lineup.at(time).source_for(agent) for lineup in self._lineups]
        state.lanes[agent] = state.followed[agent] = _lanes_by_source(now)
        if time < max(self._takeovers):
            followed = state.followed[agent] = dict(state.lanes[agent])
            later = _lanes_by_source([lineup.source_for(agent) for lineup in self._lineups])
            for source, lanes in later.items():
                if not isinstance(source, ScriptedSource) or source.has_memory:
                    followed[source] = lanes | followed.get(source, False)


def _lanes_by_source(sources: Sequence[PolicySource]) -> dict[PolicySource, Mask]:
    return {one: np.array([each == one for each in sources]) for one in dict.fromkeys(sources)}


def _copies_others(source: PolicySource) -> bool:
    return isinstance(source, ScriptedSource) and source.copies_others


def _view(step: Step, source: PolicySource, state: _State) -> Step:
    """Return the step as `source` sees it, with the agents and actions of other sources marked."""
    nowhere = np.zeros_like(step.done)
    agents = {
        agent: replace(agent_step, replaced=~state.followed[agent].get(source, nowhere))
        for agent, agent_step in step.agents.items()
    }
    overridden = dict(state.overridden.get(source, {}))
    for agent, (lanes, taken) in step.overridden.items():  # Those were changed after our decision.
        overridden[agent] = lanes | overridden.get(agent, (nowhere,))[0], taken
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
