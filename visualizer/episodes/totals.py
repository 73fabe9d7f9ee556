"""The observer that every run has: each agent's totals, kept for all lanes at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from visualizer.core import AgentId, AgentStep, Array, Mask, Transition
from visualizer.episodes.data import (
    INFO,
    AgentTotals,
    EpisodeData,
    FlagTotals,
    InfoCourse,
    InfoTotals,
    RewardSpans,
)

MAX_SPANS = 20
_STEPS_AT_ONCE = 64  # Reducing many steps in one call is far quicker than reducing each.


class _RunningInfo:
    """The totals of one info in all lanes."""

    def __init__(self, lanes: int) -> None:
        self._sum, self._count = np.zeros((2, lanes))
        self._last, self._min, self._max = np.full((3, lanes), np.nan)
        self._nonzero, self._given_at = np.zeros((2, lanes), int)
        self._has_fraction, self._rises, self._falls = np.zeros((3, lanes), bool)
        self._pending: list[Array] = []
        self._steps: list[int] = []
        self.is_flag = False

    def add(self, values: Array, step: int) -> None:
        self._pending.append(values)
        self._steps.append(step)
        if len(self._pending) == _STEPS_AT_ONCE:
            self._reduce()

    def totals(self, lane: int) -> InfoTotals | None:
        if self._pending:
            self._reduce()
        if not (count := self._count.item(lane)):
            return None
        total, *rest = (each.item(lane) for each in (self._sum, self._last, self._min, self._max))
        return InfoTotals(total, total / count, *rest)

    def course(self, lane: int, last_step: int) -> InfoCourse:
        """Return how it went in a lane whose `totals` are known."""
        counts = int(self._count.item(lane)), self._nonzero.item(lane)
        trend = self._rises.item(lane), self._falls.item(lane)
        is_at_end = self._given_at.item(lane) == last_step
        return InfoCourse(*counts, not self._has_fraction.item(lane), *trend, is_at_end)

    def as_flag(self, lane: int, steps: int, last_step: int) -> FlagTotals | None:
        """Return the totals of a flag, for an agent that took so many steps."""
        if not self.is_flag or (given := self.totals(lane)) is None:
            return None
        count, is_at_end = self._count.item(lane), self._given_at.item(lane) == last_step
        last, lowest = given.last if is_at_end else 0.0, given.min if count >= steps else 0.0
        totals = given._replace(mean=given.sum / max(steps, count), last=last, min=lowest)
        return FlagTotals(totals, is_early=count > 1 or not is_at_end)

    def _reduce(self) -> None:
        values, self._pending = np.array(self._pending, float), []
        given = ~np.isnan(values)
        # A running sum adds in the order of the steps, whatever the number of lanes.
        self._sum = np.vstack([self._sum, np.where(given, values, 0)]).cumsum(axis=0)[-1]
        self._count = self._count + given.sum(axis=0)
        self._min = np.fmin(self._min, np.fmin.reduce(values))
        self._max = np.fmax(self._max, np.fmax.reduce(values))
        self._nonzero += (given & (values != 0)).sum(axis=0)
        self._has_fraction |= (given & (values != np.trunc(values))).any(axis=0)
        # Each row now holds the latest value so far, and the first row that of earlier steps.
        rows = np.maximum.accumulate(given * np.arange(1, len(values) + 1)[:, None])
        latest = np.take_along_axis(np.vstack([self._last, values]), rows, 0)
        earlier = np.vstack([self._last, latest[:-1]])
        self._rises |= (latest > earlier).any(axis=0)
        self._falls |= (latest < earlier).any(axis=0)
        steps, self._steps, self._last = np.array([0, *self._steps]), [], latest[-1]
        self._given_at = np.where(rows[-1], steps[rows[-1]], self._given_at)


class _RunningTotals:
    def __init__(self, lanes: int) -> None:
        self.seen = np.zeros(lanes, bool)
        self.policy, self.earlier_policy = np.full((2, lanes), "", object)
        self.is_named = np.zeros(lanes, bool)
        self.reward = np.zeros(lanes)
        self.actions, self.gains, self.gain_times, self.tagged = np.zeros((4, lanes), int)
        self.last_step = np.zeros(lanes, int)  # in which it was present
        self.first_infos: Mapping[str, Array] = {}
        self.infos: dict[str, _RunningInfo] = defaultdict(lambda: _RunningInfo(lanes))

    def add_reward(self, agent_step: AgentStep, step: int) -> None:
        self.reward += agent_step.reward
        gained = agent_step.reward > 0
        self.gains += gained
        self.gain_times += gained * step
        for key, values in agent_step.infos.items():
            self.infos[key].add(values, step)
        for key in agent_step.flags:
            self.infos[key].is_flag = True
        if "tagged" in agent_step.infos:
            self.tagged += agent_step.infos["tagged"] > 0

    def totals(self, agent: AgentId, lane: int, from_step: int | None) -> AgentTotals:
        reduced = {key: found for key, each in self.infos.items() if (found := each.totals(lane))}
        infos = {key: each.sum for key, each in reduced.items()}
        counts = (int(each[lane]) for each in (self.actions, self.gains, self.gain_times))
        totals = AgentTotals(str(agent), self.policy[lane], float(self.reward[lane]), infos=infos)
        totals.info_totals, span = reduced, (self.actions.item(lane), self.last_step.item(lane))
        totals.flags = {k: flag for k, e in self.infos.items() if (flag := e.as_flag(lane, *span))}
        totals.info_courses = {key: self.infos[key].course(lane, span[1]) for key in reduced}
        first = ((str(key), values.item(lane)) for key, values in self.first_infos.items())
        totals.first_infos = {key: value for key, value in first if value == value}
        if from_step and self.earlier_policy[lane] not in ("", totals.policy):
            totals.earlier_policy, totals.from_step = self.earlier_policy[lane], from_step
        totals.actions, totals.gains, totals.gain_times = counts
        totals.tagged = int(self.tagged[lane]) if "tagged" in infos else None
        return totals


class _RunningSpans:
    """Sums rewards over spans that widen to 1, 5, 10, 50 steps and so on as the episodes go on."""

    def __init__(self, lanes: int) -> None:
        self.width, self.sums = 1, np.zeros((MAX_SPANS, lanes))

    def add(self, reward: Array, step: int) -> None:
        if step >= self.width * MAX_SPANS:
            factor = 5 if str(self.width).startswith("1") else 2
            self.width, self.sums = self.width * factor, widened(self.sums, factor)
        self.sums[step // self.width] += reward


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
        self.steps, self.done = np.zeros(lanes, int), np.zeros(lanes, bool)
        self.at_horizon: Mask | None = None
        self._running: dict[AgentId, _RunningTotals] = defaultdict(lambda: _RunningTotals(lanes))
        self._spans, self._common = _RunningSpans(lanes), _RunningTotals(lanes)

    def add(self, transition: Transition) -> None:
        """Take one transition."""
        before, after = transition.before, transition.after
        for running in self._running.values() if before.time == self._from_step else ():
            running.earlier_policy[:], running.is_named[:] = running.policy, False
        for agent, decision in transition.decisions.items():
            running, acts = self._running[agent], before.agents[agent].acts
            if not running.is_named.all():
                np.copyto(running.policy, decision.policy, where=acts)
                running.is_named |= acts
            running.actions += acts
        for agent, agent_step in after.agents.items():
            self._running[agent].seen |= agent_step.present
            if transition.is_reset:
                self._running[agent].first_infos = agent_step.infos
            else:
                self._running[agent].add_reward(agent_step, before.time)
                self._running[agent].last_step[agent_step.present] = before.time
                self._spans.add(agent_step.reward, before.time)
        if not transition.is_reset:
            self.steps += ~before.done
            if after.common:
                self._common.add_reward(after.common, before.time)
        elif after.common:
            self._common.first_infos = after.common.infos
        self.done, self.at_horizon = after.done, after.at_horizon

    def common(self, lane: int) -> AgentTotals:
        """Return the totals of the infos in `lane` that belong to no agent."""
        if not (self._common.infos or self._common.first_infos):
            return AgentTotals("")
        self._common.actions, self._common.last_step = self.steps, self.steps - 1
        return self._common.totals("", lane, None)

    def spans(self, lane: int) -> RewardSpans:
        """Return the collective reward in `lane` by span of steps."""
        return RewardSpans(self._spans.width, self._spans.sums[:, lane].tolist())

    def totals(self, lane: int, order: Sequence[AgentId]) -> list[AgentTotals]:
        """Return the totals of the agents that took part in `lane`, in this order."""
        running_totals = ((agent, self._running.get(agent)) for agent in order)
        return [
            running.totals(agent, lane, self._from_step)
            for agent, running in running_totals
            if running and running.seen[lane]
        ]


def with_info_totals(episode: EpisodeData) -> EpisodeData:
    """Return a recorded episode with all totals of its infos, of which a recording has the sums."""
    totals, flags = episode.totals, {e.key for e in episode.totals.kpis if e.reduction == "ever"}
    holders = [*totals.agents, AgentTotals("", actions=totals.steps)]
    running = {each.agent: _RunningTotals(1) for each in holders}
    for block in episode.blocks():
        for agent, track in {**block.tracks, "": block.common or {}}.items():
            for column in (name for name in track if name.startswith(INFO)):
                info = running[agent].infos[key := column.removeprefix(INFO)]
                info.is_flag = key in flags
                for values, step in zip(track[column][:, None], track["step"], strict=True):
                    info.add(values, step)
                running[agent].last_step[:] = track["step"][-1]
    for place, each in enumerate(holders):
        running[each.agent].actions[:] = each.actions
        own = running[each.agent].totals(each.agent, 0, None)
        names = ("infos", "info_totals", "info_courses", "flags")
        holders[place] = replace(each, **{name: getattr(own, name) for name in names})
    return replace(episode, totals=replace(totals, agents=holders[:-1], of_no_agent=holders[-1]))
