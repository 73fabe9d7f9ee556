"""The observer that every run has: each agent's totals, kept for all lanes at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from visualizer.core import AgentId, Array, Infos, Mask, Transition
from visualizer.episodes.data import INFO, AgentTotals, EpisodeData, RewardSpans
from visualizer.episodes.info_totals import RunningInfos
from visualizer.infos import infos_of

MAX_SPANS = 20
# Reducing many steps in one call is far quicker than reducing each, but they take memory meanwhile.
_STEPS_AT_ONCE, _NUMBERS_AT_ONCE = 64, 2**15
_NO_AGENT = ...  # This holds the infos that belong to no agent.
_NO_NAME = np.array("", object)


class _RunningSums:
    """The actions and rewards of all agents, with a cell for each agent in each lane.

    Attributes:
        acts: For each decision that is not yet reduced, the agent and where it acted.
        outcomes: Likewise, an agent, a step, where the agent was present, and its rewards.
        spans: The reward of all agents, in spans that widen to 1, 5, 10, 50 steps and so on.
    """

    def __init__(self, lanes: int) -> None:
        self.acts: list[tuple[AgentId, Mask]] = []
        self.outcomes: list[tuple[AgentId, int, Mask, Array]] = []
        self.width, self.spans, self._lanes = 1, np.zeros((MAX_SPANS, lanes)), np.arange(lanes)
        self._rows: dict[AgentId, int] = defaultdict(count().__next__)
        self._rewards = np.zeros(0)
        # The rows hold an agent's number of actions, its number of gains, the sum of the steps with
        # a gain, and one more than the last step on which it was present.
        self._counts = np.zeros((4, 0), int)

    def reduce(self) -> None:
        if self.acts:
            (agents, acts), self.acts = zip(*self.acts, strict=True), []
            cells = self._cells_of(agents)
            np.add.at(self._counts[0], cells, np.concatenate(acts, dtype=int))
        if self.outcomes:
            (agents, times, present, paid), self.outcomes = zip(*self.outcomes, strict=True), []
            cells, rewards = self._cells_of(agents), np.concatenate(paid, dtype=float)
            steps = np.repeat(times, len(self._lanes))
            _, gains, gain_times, stay = self._counts
            # This adds in the order of the steps, whatever the number of lanes.
            np.add.at(self._rewards, cells, rewards)
            gained = (rewards > 0).nonzero()[0]
            np.add.at(gains, cells[gained], 1)
            np.add.at(gain_times, cells[gained], steps[gained])
            np.maximum.at(stay, cells, np.concatenate(present) * (steps + 1))
            while times[-1] >= self.width * MAX_SPANS:
                factor = 5 if str(self.width).startswith("1") else 2
                self.width, self.spans = self.width * factor, widened(self.spans, factor)
            np.add.at(self.spans.ravel(), self._cells(np.array(times) // self.width), rewards)

    def _cells_of(self, agents: Sequence[AgentId]) -> Array:
        rows = np.fromiter(map(self._rows.__getitem__, agents), int)
        if new := len(self._rows) * len(self._lanes) - len(self._rewards):
            blank = np.zeros((4, new), int)
            self._rewards = np.concatenate([self._rewards, blank[0]])
            self._counts = np.concatenate([self._counts, blank], axis=1)
        return self._cells(rows)

    def _cells(self, rows: Array) -> Array:
        return np.ravel(rows[:, None] * len(self._lanes) + self._lanes)

    def of(self, agent: AgentId, lane: int) -> list[Any]:
        """Return an agent's reward in one lane, and its four counts."""
        if (row := self._rows.get(agent)) is None:
            return [0.0, 0, 0, 0, 0]
        cell = row * len(self._lanes) + lane
        return [self._rewards.item(cell), *self._counts[:, cell].tolist()]


class _Names:
    """The policy that plays each agent in each lane."""

    def __init__(self) -> None:
        self._names: dict[AgentId, Array] = {}
        self._unnamed: dict[AgentId, Mask] = {}
        self._complete: set[AgentId] = set()

    def add(self, transition: Transition) -> None:
        if self._complete.issuperset(transition.decisions):
            return
        for agent in transition.decisions.keys() - self._complete:
            acts = transition.before.agents[agent].acts
            policy = transition.decisions[agent].policy
            self._names[agent] = np.where(acts, policy, self._names.get(agent, _NO_NAME))
            self._unnamed[agent] = self._unnamed.get(agent, True) & ~acts
            if not any(self._unnamed[agent].tobytes()):
                self._complete.add(agent)

    def of(self, agent: AgentId, lane: int) -> str:
        return self._names[agent][lane] if agent in self._names else ""


def widened(sums: Array, factor: int) -> Array:
    """Return the `MAX_SPANS` sums of spans that are `factor` times as wide."""
    wider = np.zeros_like(sums)
    np.add.at(wider, np.arange(MAX_SPANS) // factor, sums)
    return wider


class TotalsObserver:
    """Sums rewards, actions and infos by agent and lane, and counts each lane's steps."""

    def __init__(self, lanes: int, from_step: int | None = None) -> None:
        """`from_step` is the step at which other policies may take agents over."""
        self._from_step, self._most_pending = from_step, _NUMBERS_AT_ONCE // lanes
        self._steps, self.done = np.zeros(lanes, int), np.zeros(lanes, bool)
        self._ended: list[Mask] = []  # before each step that is not yet counted
        self.at_horizon: Mask | None = None
        self._sums, self._infos = _RunningSums(lanes), RunningInfos(lanes)
        self._names, self._earlier_names = _Names(), _Names()
        self._at_reset: dict[AgentId, tuple[Mask, Infos]] = {}

    def add(self, transition: Transition) -> None:
        """Take one transition."""
        before, after, sums = transition.before, transition.after, self._sums
        holders = {**after.agents, _NO_AGENT: after.common} if after.common else after.agents
        if transition.is_reset:
            self._at_reset = {a: (each.present, infos_of(each)) for a, each in holders.items()}
        else:
            time, acting = before.time, before.agents
            if time == self._from_step:
                self._earlier_names, self._names = self._names, _Names()
            self._names.add(transition)
            sums.acts += [(agent, acting[agent].acts) for agent in transition.decisions]
            sums.outcomes += [(a, time, e.present, e.reward) for a, e in after.agents.items()]
            self._infos.add(holders, time)
            self._ended.append(before.done)
            if len(self._ended) == _STEPS_AT_ONCE or len(sums.outcomes) >= self._most_pending:
                self._reduce()
        self.done, self.at_horizon = after.done, after.at_horizon

    def _reduce(self) -> None:
        if self._ended:
            self._sums.reduce()
            self._infos.reduce()
            ended, self._ended = np.concatenate(self._ended).reshape(-1, len(self.done)), []
            self._steps += len(ended) - ended.sum(axis=0)

    @property
    def steps(self) -> Array:
        """How many steps each lane has taken."""
        self._reduce()
        return self._steps

    def common(self, lane: int) -> AgentTotals:
        """Return the totals of the infos in `lane` that belong to no agent."""
        steps = self.steps.item(lane)
        totals = self._with_infos(AgentTotals("", actions=steps), _NO_AGENT, lane, steps - 1)
        return totals if totals.infos or _NO_AGENT in self._at_reset else AgentTotals("")

    def spans(self, lane: int) -> RewardSpans:
        """Return the collective reward in `lane` by span of steps."""
        self._reduce()
        return RewardSpans(self._sums.width, self._sums.spans[:, lane].tolist())

    def totals(self, lane: int, order: Sequence[AgentId]) -> list[AgentTotals]:
        """Return the totals of the agents that took part in `lane`, in this order."""
        self._reduce()
        found = []
        for agent in order:
            *sums, stay = self._sums.of(agent, lane)
            if stay or (agent in self._at_reset and self._at_reset[agent][0][lane]):
                earlier = self._earlier_names.of(agent, lane)
                totals = AgentTotals(str(agent), self._names.of(agent, lane) or earlier, *sums)
                if self._from_step and earlier not in ("", totals.policy):
                    totals.earlier_policy, totals.from_step = earlier, self._from_step
                found.append(self._with_infos(totals, agent, lane, max(stay - 1, 0)))
        return found

    def _with_infos(
        self, totals: AgentTotals, agent: AgentId, lane: int, last_step: int
    ) -> AgentTotals:
        self._infos.enter(totals, agent, lane, last_step)
        if agent in self._at_reset:
            pairs = ((key, row.item(lane)) for key, row in self._at_reset[agent][1].numbers())
            totals.first_infos = {str(key): value for key, value in pairs if value == value}
        return totals


def with_info_totals(episode: EpisodeData) -> EpisodeData:
    """Return a recorded episode with all totals of its infos, of which a recording has the sums."""
    totals, flags = episode.totals, {e.key for e in episode.totals.kpis if e.reduction == "ever"}
    holders = [*totals.agents, AgentTotals("", actions=totals.steps)]
    running, last_steps = RunningInfos(1), dict[str, int]()
    for block in episode.blocks():
        for agent, track in {**block.tracks, "": block.common or {}}.items():
            if infos := {k.removeprefix(INFO): v for k, v in track.items() if k.startswith(INFO)}:
                running.add_track(agent, infos, steps := track["step"].tolist())
                last_steps[agent] = steps[-1]
    for place, each in enumerate(holders):
        running.flags[each.agent], found = flags, AgentTotals(each.agent, actions=each.actions)
        running.enter(found, each.agent, 0, last_steps.get(each.agent, 0))
        names = ("infos", "info_totals", "info_courses", "flags")
        holders[place] = replace(each, **{name: getattr(found, name) for name in names})
    return replace(episode, totals=replace(totals, agents=holders[:-1], of_no_agent=holders[-1]))
