"""The observer that every run has: each agent's totals, kept for all lanes at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from visualizer.core import AgentId, AgentStep, Array, Mask, Transition
from visualizer.episodes.data import AgentTotals, RewardSpans

MAX_SPANS = 20


class _RunningTotals:
    def __init__(self, lanes: int) -> None:
        self.seen = np.zeros(lanes, bool)
        self.policy = np.full(lanes, "", object)
        self.reward = np.zeros(lanes)
        self.actions, self.gains, self.gain_times, self.tagged = np.zeros((4, lanes), int)
        self.infos: dict[str, Array] = defaultdict(lambda: np.zeros(lanes))
        self.reported: dict[str, Mask] = defaultdict(lambda: np.zeros(lanes, bool))

    def add_reward(self, agent_step: AgentStep, step: int) -> None:
        self.reward += agent_step.reward
        gained = agent_step.reward > 0
        self.gains += gained
        self.gain_times += gained * step
        for key, values in agent_step.infos.items():
            given = values == values  # not NaN
            np.add(self.infos[key], values, out=self.infos[key], where=given)
            self.reported[key] |= given
        if "tagged" in agent_step.infos:
            self.tagged += agent_step.infos["tagged"] > 0

    def totals(self, agent: AgentId, lane: int) -> AgentTotals:
        infos = {
            key: float(sums[lane]) for key, sums in self.infos.items() if self.reported[key][lane]
        }
        counts = (int(each[lane]) for each in (self.actions, self.gains, self.gain_times))
        totals = AgentTotals(str(agent), self.policy[lane], float(self.reward[lane]), infos=infos)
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

    def __init__(self, lanes: int) -> None:
        self.steps, self.done = np.zeros(lanes, int), np.zeros(lanes, bool)
        self._running: dict[AgentId, _RunningTotals] = defaultdict(lambda: _RunningTotals(lanes))
        self._spans = _RunningSpans(lanes)

    def add(self, transition: Transition) -> None:
        """Take one transition."""
        before, after = transition.before, transition.after
        for agent, decision in transition.decisions.items():
            running, acts = self._running[agent], before.agents[agent].acts
            if not running.actions.all():
                np.copyto(running.policy, decision.policy, where=acts)
            running.actions += acts
        for agent, agent_step in after.agents.items():
            self._running[agent].seen |= agent_step.present
            if not transition.is_reset:
                self._running[agent].add_reward(agent_step, before.time)
                self._spans.add(agent_step.reward, before.time)
        if not transition.is_reset:
            self.steps += ~before.done
        self.done = after.done

    def spans(self, lane: int) -> RewardSpans:
        """Return the collective reward in `lane` by span of steps."""
        return RewardSpans(self._spans.width, self._spans.sums[:, lane].tolist())

    def totals(self, lane: int, order: Sequence[AgentId]) -> list[AgentTotals]:
        """Return the totals of the agents that took part in `lane`, in this order."""
        running_totals = ((agent, self._running.get(agent)) for agent in order)
        return [
            running.totals(agent, lane)
            for agent, running in running_totals
            if running and running.seen[lane]
        ]
