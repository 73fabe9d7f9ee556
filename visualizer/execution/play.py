"""Play one chunk, in this thread."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visualizer.adapters.noise import with_noise
from visualizer.adapters.pictures import color_as_rgb
from visualizer.adapters.vector_env import TooManyAgents
from visualizer.core import AgentId, AgentSpec, BatchEnv, EndEpisode, PlayAgain, Transition
from visualizer.episodes.data import Appearance, EpisodeData, EpisodeTotals
from visualizer.episodes.observations import ObservationLayout
from visualizer.episodes.repeats import FingerprintObserver
from visualizer.episodes.spool import Capture, SpoolWriter, read_spool
from visualizer.episodes.statistics import TotalsObserver
from visualizer.errors import EpisodeError
from visualizer.execution.chunks import Chunk
from visualizer.execution.series import env_in_series
from visualizer.policies.fork import ForkedPolicy
from visualizer.policies.lineup import policy_for
from visualizer.rollout import run_episodes
from visualizer.spaces.batches import first_action
from visualizer.system.randomness import IsolatedRandomState, stable_hash


class FinishedEpisode(NamedTuple):
    """The totals of an episode that has ended, and the spool file of its steps."""

    position: int
    label: str
    totals: EpisodeTotals
    appearance: dict[str, Appearance]
    spool: Path | None

    def data(self) -> EpisodeData:
        """Return the episode as outputs read it.

        Its steps can be read while the spool file exists.
        """
        blocks = partial(read_spool, self.spool) if self.spool else lambda: iter(())
        return EpisodeData(self.totals, self.appearance, blocks, self.label)


# It is called after each step, with the transition and a function that gives a lane's totals.
StepCallback = Callable[[Transition, Callable[[int], FinishedEpisode]], None]


def play_chunk(
    chunk: Chunk,
    scratch: Path,
    finished: list[FinishedEpisode],
    on_step: StepCallback | None = None,
) -> None:
    """Play `chunk`, and add each episode that ends to `finished`, even if another one fails."""
    count = len(finished)
    try:
        while not _play_together(chunk, scratch, finished, on_step):
            del finished[count:]
    except TooManyAgents:
        if len(chunk.lanes) == 1:
            raise
        # Each episode has agent ids of its own, so the episodes are played one at a time instead.
        del finished[count:]
        for lane in chunk.lanes:
            _play_together(replace(chunk, lanes=[lane]), scratch, finished, on_step)


def _play_together(
    chunk: Chunk, scratch: Path, finished: list[FinishedEpisode], on_step: StepCallback | None
) -> bool:
    """Play a chunk, and return False if it must be played again."""
    seeds = chunk.seeds
    # The user's modules and connectors may draw from the global generators.
    isolation = (
        nullcontext()
        if chunk.is_thread_safe
        else IsolatedRandomState(stable_hash("chunk", seeds[0]))
    )
    with isolation, open_env(chunk) as env:
        policy = policy_for([lane.lineup for lane in chunk.lanes], env, chunk.options)
        if forks := [lane.fork for lane in chunk.lanes if lane.fork]:
            policy = ForkedPolicy(policy, forks, [lane.episode for lane in chunk.lanes])
        explain = np.array([bool(lane.capture and lane.capture.details) for lane in chunk.lanes])
        observers = _Observers(chunk, env, scratch)
        try:
            for transition in run_episodes(env, policy, seeds, chunk.horizon, explain):
                observers.add(transition)
                if on_step:
                    on_step(transition, observers.episode)
        except PlayAgain:
            return False
        except EndEpisode:
            observers.end()
        except EpisodeError as error:
            error.episode = chunk.lanes[seeds.index(error.seed)].episode
            raise
        finally:
            finished += observers.finished()
    return True


def open_env(chunk: Chunk) -> AbstractContextManager[BatchEnv]:
    """Give the env in which a chunk is played, for the length of a block."""
    if chunk.series is None:
        env = chunk.env.open(chunk.horizon, reset_options=chunk.options.reset_options)
        return closing(with_noise(env, [lane.noise for lane in chunk.lanes]))
    (lane,), (seed,) = chunk.lanes, chunk.seeds
    return env_in_series(chunk.env, chunk.series, seed, lane.lineup, lane.noise, chunk.options)


class _Observers:
    def __init__(self, chunk: Chunk, env: BatchEnv, scratch: Path) -> None:
        self._lanes, self._seeds, self._env = chunk.lanes, chunk.seeds, env
        self._totals = TotalsObserver(len(chunk.lanes), chunk.options.from_step)
        self._fingerprints = FingerprintObserver(len(chunk.lanes))
        self._appearance: dict[AgentId, Appearance] = {}
        self._spools: dict[int, Path] = {}
        groups: dict[Capture, dict[int, Path]] = defaultdict(dict)
        for index, lane in enumerate(chunk.lanes):
            if lane.capture:
                path = scratch / f"{lane.position}.spool"
                path.unlink(missing_ok=True)
                self._spools[index] = groups[lane.capture][index] = path
        self._writers = [
            SpoolWriter(capture, paths, len(chunk.lanes), env.agent_spec)
            for capture, paths in groups.items()
        ]

    def add(self, transition: Transition) -> None:
        for writer in self._writers:
            writer.add(transition)
        self._fingerprints.add(transition)
        self._totals.add(transition)  # This comes last, because it marks a lane as finished.

    def end(self) -> None:
        """Count each episode that has had a step as finished."""
        self._totals.done = self._totals.steps > 0

    def episode(self, index: int) -> FinishedEpisode:
        lane, agents = self._lanes[index], self._env.agents
        steps, by_agent = int(self._totals.steps[index]), self._totals.totals(index, agents)
        names = {each.agent for each in by_agent}
        appearance = {str(a): self._appearance_in(index, a) for a in agents if str(a) in names}
        fingerprint = int(self._fingerprints.values[index])
        unrecorded = self._totals.spans(index), fingerprint, self._totals.common(index)
        totals = EpisodeTotals(lane.episode, self._seeds[index], steps, by_agent, *unrecorded)
        return FinishedEpisode(
            lane.position, lane.label, totals, appearance, self._spools.get(index)
        )

    def _appearance_in(self, index: int, agent: AgentId) -> Appearance:
        if agent not in self._appearance:
            self._appearance[agent] = appearance_of(self._env.agent_spec(agent))
        if not self._lanes[index].capture:
            return self._appearance[agent]
        return replace(self._appearance[agent], color=color_as_rgb(self._env.color(agent, index)))

    def finished(self) -> list[FinishedEpisode]:
        lanes = self._totals.done.nonzero()[0].tolist()
        for writer in self._writers if lanes else ():
            writer.flush()
        return [self.episode(index) for index in lanes]


def appearance_of(spec: AgentSpec) -> Appearance:
    """Return an agent's colour, and the names of its actions and observations, as plain data."""
    names = None if spec.action_names is None else [str(name) for name in spec.action_names]
    layout, first = ObservationLayout(spec), first_action(spec.action_space)
    return Appearance(color_as_rgb(spec.color), names, first, layout.names or None, layout.left_out)
