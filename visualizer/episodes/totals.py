"""The observer that every run has: each agent's totals, kept for all lanes at once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from visualizer.core import AgentId, AgentStep, Array, Infos, Mask, Transition
from visualizer.episodes.data import INFO, AgentTotals, EpisodeData, RewardSpans
from visualizer.episodes.info_totals import RunningInfos
from visualizer.infos import infos_of

MAX_SPANS = 20
# Reducing many steps in one call is far quicker than reducing each, but they take memory meanwhile.
_STEPS_AT_ONCE, _AGENT_STEPS_AT_ONCE = 64, 2**17


class _RunningTotals:
    """The totals of one agent in all lanes."""

    def __init__(self, agent: AgentId, lanes: int, infos: RunningInfos) -> None:
        """`infos` may be shared with other agents, and is reduced by its owner."""
        self._agent, self._infos = agent, infos
        self.seen = np.zeros(lanes, bool)
        self.policy, self.earlier_policy = np.full((2, lanes), "", object)
        self.unnamed: Mask | None = np.ones(lanes, bool)  # None once each lane has its policy
        self.reward = np.zeros(lanes)
        self.actions, self.gains, self.gain_times = np.zeros((3, lanes), int)
        self.last_step = np.zeros(lanes, int)  # in which it was present
        self.first_infos: Infos | None = None
        self._acts: list[Mask] = []
        self._outcomes: list[tuple[int, Mask, Array]] = []  # steps, presence and rewards

    def add_action(self, acts: Mask, policy: Array) -> None:
        self._acts.append(acts)
        if self.unnamed is not None:
            np.copyto(self.policy, policy, where=acts)
            unnamed = self.unnamed & ~acts
            self.unnamed = unnamed if unnamed.any() else None

    def add_outcome(self, agent_step: AgentStep, step: int) -> None:
        self._outcomes.append((step, agent_step.present, agent_step.reward))
        self._infos.add(self._agent, agent_step.infos, step)

    def reduce(self) -> None:
        if self._acts:
            self.actions, self._acts = self.actions + np.array(self._acts).sum(axis=0), []
        if not self._outcomes:
            return
        steps, present, rewards = map(np.array, zip(*self._outcomes, strict=True))
        self._outcomes, gained = [], rewards > 0
        # A running sum adds in the order of the steps, whatever the number of lanes.
        self.reward = np.vstack([self.reward, rewards]).cumsum(axis=0)[-1]
        self.gains += gained.sum(axis=0)
        self.gain_times += (gained * steps[:, None]).sum(axis=0)
        self.seen |= present.any(axis=0)
        self.last_step = np.maximum(self.last_step, (present * steps[:, None]).max(axis=0))

    def totals(self, lane: int, from_step: int | None) -> AgentTotals:
        actions, last_step = self.actions.item(lane), self.last_step.item(lane)
        counts = actions, self.gains.item(lane), self.gain_times.item(lane)
        totals = AgentTotals(str(self._agent), self.policy[lane], self.reward.item(lane), *counts)
        flags = self._infos.flags[self._agent]
        for key, each in self._infos.in_lane(self._agent, lane).items():
            totals.infos[key], totals.info_totals[key] = each.sum, each.totals()
            totals.info_courses[key] = each.course(last_step)
            if key in flags:
                totals.flags[key] = each.as_flag(actions, last_step)
            if key == "tagged":
                totals.tagged = int(each.positive)
        numbers = self.first_infos.numbers() if self.first_infos else ()
        first = ((str(key), values.item(lane)) for key, values in numbers)
        totals.first_infos = {key: value for key, value in first if value == value}
        if from_step and self.earlier_policy[lane] not in ("", totals.policy):
            totals.earlier_policy, totals.from_step = self.earlier_policy[lane], from_step
        return totals


class _ByAgent(dict[AgentId, _RunningTotals]):
    def __init__(self, lanes: int, infos: RunningInfos) -> None:
        self._lanes, self._infos = lanes, infos

    def __missing__(self, agent: AgentId) -> _RunningTotals:
        return self.setdefault(agent, _RunningTotals(agent, self._lanes, self._infos))


class _RunningSpans:
    """Sums rewards over spans that widen to 1, 5, 10, 50 steps and so on as the episodes go on."""

    def __init__(self, lanes: int) -> None:
        self.width, self.sums = 1, np.zeros((MAX_SPANS, lanes))
        self._pending: list[tuple[int, Array]] = []  # each reward with its step

    def add(self, agent_steps: Iterable[AgentStep], step: int) -> None:
        if step >= self.width * MAX_SPANS:
            self.reduce()
            factor = 5 if str(self.width).startswith("1") else 2
            self.width, self.sums = self.width * factor, widened(self.sums, factor)
        self._pending += [(step, each.reward) for each in agent_steps]

    def reduce(self) -> None:
        if self._pending:
            (steps, rewards), self._pending = zip(*self._pending, strict=True), []
            cells = np.arange(self.sums.size).reshape(self.sums.shape)[
                np.array(steps) // self.width
            ]
            np.add.at(self.sums.ravel(), cells.ravel(), np.concatenate(rewards))


def widened(sums: Array, factor: int) -> Array:
    """Return the `MAX_SPANS` sums of spans that are `factor` times as wide."""
    wider = np.zeros_like(sums)
    np.add.at(wider, np.arange(MAX_SPANS) // factor, sums)
    return wider


class TotalsObserver:
    """Sums rewards, actions and infos by agent and lane, and counts each lane's steps."""

    def __init__(self, lanes: int, from_step: int | None = None) -> None:
        """`from_step` is the step at which other policies may take agents over."""
        self._from_step = from_step
        self._steps, self.done = np.zeros(lanes, int), np.zeros(lanes, bool)
        self._ended: list[Mask] = []  # before each step that is not yet counted
        self.at_horizon: Mask | None = None
        self._infos, self._common_infos = RunningInfos(lanes), RunningInfos(lanes)
        self._running = _ByAgent(lanes, self._infos)
        self._spans = _RunningSpans(lanes)
        self._common = _RunningTotals("", lanes, self._common_infos)
        self._pending = 0  # the steps of agents in lanes that are not yet reduced

    def add(self, transition: Transition) -> None:
        """Take one transition."""
        before, after = transition.before, transition.after
        for running in self._running.values() if before.time == self._from_step else ():
            running.earlier_policy[:], running.unnamed = running.policy, np.ones_like(self.done)
        for agent, decision in transition.decisions.items():
            self._running[agent].add_action(before.agents[agent].acts, decision.policy)
        if transition.is_reset:
            for agent, each in after.agents.items():
                self._running[agent].seen |= each.present
                self._running[agent].first_infos = infos_of(each)
            self._common.first_infos = infos_of(after.common) if after.common else None
        else:
            for agent, each in after.agents.items():
                self._running[agent].add_outcome(each, before.time)
            if after.agents:
                self._spans.add(after.agents.values(), before.time)
            if after.common:
                self._common.add_outcome(after.common, before.time)
            self._ended.append(before.done)
            self._pending += (len(after.agents) or 1) * len(self.done)
            if after.time % _STEPS_AT_ONCE == 0 or self._pending >= _AGENT_STEPS_AT_ONCE:
                self._reduce()
        self.done, self.at_horizon = after.done, after.at_horizon

    def _reduce(self) -> None:
        if self._pending:
            for each in (*self._running.values(), self._common):
                each.reduce()
            self._spans.reduce()
            self._infos.reduce()
            self._common_infos.reduce()
            self._steps += (~np.array(self._ended)).sum(axis=0)
            self._pending, self._ended = 0, []

    @property
    def steps(self) -> Array:
        """How many steps each lane has taken."""
        self._reduce()
        return self._steps

    def common(self, lane: int) -> AgentTotals:
        """Return the totals of the infos in `lane` that belong to no agent."""
        self._reduce()
        if not (self._common_infos.in_lane("", lane) or self._common.first_infos):
            return AgentTotals("")
        self._common.actions, self._common.last_step = self.steps, self.steps - 1
        return self._common.totals(lane, None)

    def spans(self, lane: int) -> RewardSpans:
        """Return the collective reward in `lane` by span of steps."""
        self._reduce()
        return RewardSpans(self._spans.width, self._spans.sums[:, lane].tolist())

    def totals(self, lane: int, order: Sequence[AgentId]) -> list[AgentTotals]:
        """Return the totals of the agents that took part in `lane`, in this order."""
        self._reduce()
        found = filter(None, map(self._running.get, order))
        return [each.totals(lane, self._from_step) for each in found if each.seen[lane]]


def with_info_totals(episode: EpisodeData) -> EpisodeData:
    """Return a recorded episode with all totals of its infos, of which a recording has the sums."""
    totals, flags = episode.totals, {e.key for e in episode.totals.kpis if e.reduction == "ever"}
    holders = [*totals.agents, AgentTotals("", actions=totals.steps)]
    running = _ByAgent(1, reduced := RunningInfos(1))
    for block in episode.blocks():
        for agent, track in {**block.tracks, "": block.common or {}}.items():
            infos = {k.removeprefix(INFO): v for k, v in track.items() if k.startswith(INFO)}
            if not infos:
                continue
            table = np.array(list(infos.values()), float)
            for row, step in enumerate(track["step"].tolist()):
                reduced.add(agent, Infos(tuple(infos), table[:, row, None]), step)
            reduced.reduce()
            running[agent].last_step[:] = track["step"][-1]
    for place, each in enumerate(holders):
        running[each.agent].actions[:], reduced.flags[each.agent] = each.actions, flags
        found = running[each.agent].totals(0, None)
        names = ("infos", "info_totals", "info_courses", "flags")
        holders[place] = replace(each, **{name: getattr(found, name) for name in names})
    return replace(episode, totals=replace(totals, agents=holders[:-1], of_no_agent=holders[-1]))
