"""The sink that every run has: each agent's totals, kept for all lanes at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from visualizer.core import AgentId, AgentStep, Array, Mask, Transition
from visualizer.metrics import AgentTotals


class _Account:
    def __init__(self, lanes: int) -> None:
        self.seen = np.zeros(lanes, bool)
        self.policy = np.full(lanes, "", object)
        self.reward = np.zeros(lanes)
        self.actions, self.gains, self.gain_times, self.tagged = np.zeros((4, lanes), int)
        self.infos: dict[str, Array] = defaultdict(lambda: np.zeros(lanes))
        self.reported: dict[str, Mask] = defaultdict(lambda: np.zeros(lanes, bool))

    def pay(self, news: AgentStep, step: int) -> None:
        self.reward += news.reward
        gained = news.reward > 0
        self.gains += gained
        self.gain_times += gained * step
        for key, values in news.infos.items():
            given = values == values  # not NaN
            np.add(self.infos[key], values, out=self.infos[key], where=given)
            self.reported[key] |= given
        if "tagged" in news.infos:
            self.tagged += news.infos["tagged"] > 0

    def totals(self, agent: AgentId, lane: int) -> AgentTotals:
        infos = {
            key: float(sums[lane]) for key, sums in self.infos.items() if self.reported[key][lane]
        }
        counts = (int(each[lane]) for each in (self.actions, self.gains, self.gain_times))
        totals = AgentTotals(str(agent), self.policy[lane], float(self.reward[lane]), infos=infos)
        totals.actions, totals.gains, totals.gain_times = counts
        totals.tagged = int(self.tagged[lane]) if "tagged" in infos else None
        return totals


class Tally:
    def __init__(self, lanes: int) -> None:
        self.steps, self.done = np.zeros(lanes, int), np.zeros(lanes, bool)
        self._accounts: dict[AgentId, _Account] = defaultdict(lambda: _Account(lanes))

    def add(self, transition: Transition) -> None:
        before, after = transition.before, transition.after
        for agent, decision in transition.decisions.items():
            account, acts = self._accounts[agent], before.agents[agent].acts
            if not account.actions.all():
                np.copyto(account.policy, decision.policy, where=acts)
            account.actions += acts
        for agent, news in after.agents.items():
            self._accounts[agent].seen |= news.present
            if not transition.is_reset:
                self._accounts[agent].pay(news, before.time)
        if not transition.is_reset:
            self.steps += ~before.done
        self.done = after.done

    def totals(self, lane: int, order: Sequence[AgentId]) -> list[AgentTotals]:
        """Of the agents that took part in this lane."""
        accounts = ((agent, self._accounts.get(agent)) for agent in order)
        return [
            account.totals(agent, lane)
            for agent, account in accounts
            if account and account.seen[lane]
        ]
