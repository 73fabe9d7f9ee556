"""A user's env as a batch: one fresh copy for each episode."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from visualizer.adapters.dialects import MultiAgent, Report
from visualizer.adapters.wrappers import as_rgb, find_camera
from visualizer.core import AgentId, AgentStep, AgentTraits, Array, EnvError, Step, UserError
from visualizer.randomness import PrivateGlobals

MAX_AGENTS = 10_000
Result = TypeVar("Result")


class Lane:
    """One episode: its env, and the global random state that only this env sees."""

    def __init__(self, make: Callable[[], MultiAgent], seed: int) -> None:
        self.seed, self.globals = seed, PrivateGlobals(seed)
        self.env = self.call(None, make)
        self.waiting: list[AgentId] = []  # who acts next, in the env's own order
        self.in_play: set[AgentId] = set()
        self.camera: Callable[[], Any] | None = None

    def call(self, time: int | None, function: Callable[..., Result], *args: Any) -> Result:
        try:
            with self.globals:
                return function(*args)
        except UserError:
            raise
        except Exception as error:
            raise EnvError(self.seed, time) from error

    @cached_property
    def _drawing(self) -> PrivateGlobals:
        """Drawing must not use up the episode's random numbers."""
        return PrivateGlobals(self.seed)

    def picture(self) -> Any:
        with self._drawing:
            if self.camera:
                return self.camera()
            camera, picture = find_camera(self.env.stack)
            self.camera = camera or (lambda: None)
            return picture


class Copies:
    def __init__(
        self, make: Callable[[], MultiAgent], sample: MultiAgent, *, ends_with_last_agent: bool
    ) -> None:
        """`sample` is a copy made earlier, to ask about agents before there are any lanes."""
        self._make, self._sample, self._ends_with_last_agent = make, sample, ends_with_last_agent
        self._agents: dict[AgentId, AgentTraits | None] = dict.fromkeys(sample.agents())
        self._lanes: list[Lane] = []
        self._last_seen_in: dict[AgentId, MultiAgent] = {}

    @property
    def agents(self) -> Sequence[AgentId]:
        return list(self._agents)

    def traits(self, agent: AgentId) -> AgentTraits:
        env = self._last_seen_in.get(agent, self._sample)
        traits = self._agents.get(agent) or env.traits(agent)
        if agent in self._last_seen_in:
            self._agents[agent] = traits
        return traits

    def reset(self, seeds: Sequence[int]) -> Step:
        self.close()
        self._time, self._done = 0, np.zeros(len(seeds), bool)
        for seed in seeds:
            self._lanes.append(Lane(self._make, seed))
        reports = [lane.call(None, lane.env.reset, lane.seed) for lane in self._lanes]
        return self._gather(dict(enumerate(reports)))

    def step(self, actions: Mapping[AgentId, Array]) -> Step:
        reports = {}
        for index in np.flatnonzero(~self._done).tolist():
            lane = self._lanes[index]
            chosen = {agent: _detached(actions[agent][index]) for agent in lane.waiting}
            reports[index] = lane.call(self._time, lane.env.step, chosen)
        self._time += 1
        return self._gather(reports)

    def frame(self, lane: int) -> Array | None:
        last_step = self._time - 1 if self._time else None
        picture = self._lanes[lane].call(last_step, self._lanes[lane].picture)
        return None if picture is None else as_rgb(picture)

    def close(self) -> None:
        while self._lanes:
            self._lanes.pop().env.close()

    def _gather(self, reports: Mapping[int, Report]) -> Step:
        agents: dict[AgentId, AgentStep] = {}
        self._done = self._done.copy()
        for index, report in reports.items():
            lane = self._lanes[index]
            self._done[index] = over = self._note_progress(lane, report)
            for agent in {**report.observations, **report.rewards, **report.left}:
                if agent not in agents:
                    agents[agent] = self._blank(agent, lane)
                _enter(agents[agent], index, agent, report, over)
        return Step(self._time, agents, self._done)

    def _note_progress(self, lane: Lane, report: Report) -> bool:
        """Return whether the episode is over."""
        if not isinstance(report.observations, Mapping):
            raise UserError(
                f"The env gave a {type(report.observations).__name__} where a multi-agent env "
                "gives a dict of observations by agent. Check --env against the run."
            )
        lane.waiting = [agent for agent in report.observations if not report.left.get(agent)]
        leaving = [agent for agent, left in report.left.items() if left]
        lane.in_play.update(lane.waiting)
        lane.in_play.difference_update(leaving)
        return bool(report.over or (self._ends_with_last_agent and leaving and not lane.in_play))

    def _blank(self, agent: AgentId, lane: Lane) -> AgentStep:
        self._agents.setdefault(agent, None)
        self._last_seen_in[agent] = lane.env
        if len(self._agents) > MAX_AGENTS:
            raise UserError(
                f"These episodes have more than {MAX_AGENTS:,} distinct agents, which is the "
                "limit. Play fewer at once with --batch-size, or shorter ones with --horizon."
            )
        lanes = len(self._lanes)
        observed, acts, present, left = np.zeros((4, lanes), bool)
        observation, raw_info = np.empty((2, lanes), object)
        return AgentStep(observation, observed, acts, present, np.zeros(lanes), left, {}, raw_info)


def _enter(news: AgentStep, lane: int, agent: AgentId, report: Report, over: bool) -> None:
    news.left[lane] = left = over or bool(report.left.get(agent))
    if agent in report.observations:
        news.observation[lane] = _detached(report.observations[agent])
        news.observed[lane], news.acts[lane], news.present[lane] = True, not left, True
    if (reward := report.rewards.get(agent)) is not None:
        news.reward[lane] = reward if isinstance(reward, Real) else np.asarray(reward).item()
        news.present[lane] = True
    info = report.infos.get(agent)
    if news.raw_info is not None and isinstance(info, Mapping) and info:
        news.raw_info[lane] = dict(info)
        for key, value in info.items():
            if isinstance(value, Real | np.bool_):
                if str(key) not in news.infos:
                    news.infos[str(key)] = np.full(len(news.reward), np.nan)
                news.infos[str(key)][lane] = value


def _detached(value: Any) -> Any:
    """Envs may go on changing what they returned, or change what they are given."""
    if isinstance(value, np.ndarray):
        return value.copy()
    return value if isinstance(value, np.generic | int) else copy.deepcopy(value)
