"""A chunk of episodes that are played in lockstep, and how work is split into chunks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from visualizer.adapters.factory import EnvFactory
from visualizer.episodes.spool import Capture
from visualizer.execution.conditions import Condition, Evaluation
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource

CaptureFor = Callable[[int], Capture | None]  # by episode; None if its totals are enough


class Lane(NamedTuple):
    """One episode of a chunk."""

    position: int  # among the episodes of its evaluation
    episode: int
    lineup: Lineup
    label: str = ""
    capture: Capture | None = None


@dataclass(frozen=True, eq=False)
class Chunk:
    """Episodes that share an env and a horizon."""

    lanes: Sequence[Lane]
    env: EnvFactory
    horizon: int | None
    options: PlayOptions
    sources: Sequence[PolicySource]  # of its whole evaluation, so that workers load them once

    @property
    def seeds(self) -> list[int]:
        """The seed of each lane."""
        return [self.options.seed + lane.episode for lane in self.lanes]

    @property
    def is_thread_safe(self) -> bool:
        """Whether none of the user's code runs, so that chunks may share a process."""
        return self.env.is_thread_safe and all(each.is_thread_safe for each in self.sources)


def chunk_size(evaluation: Evaluation) -> int:
    """Return the lanes of a chunk. As it depends on the work alone, results do too."""
    env, episodes = evaluation.conditions[0].env, evaluation.episode_count
    if not (env.allows_batches and all(source.allows_batches for source in evaluation.sources)):
        return 1
    if evaluation.batch_size:
        return evaluation.batch_size
    chunks = math.ceil(episodes / env.max_lanes)
    if env.is_thread_safe and episodes >= 32:
        chunks += chunks % 2  # so that a second core has its share
    return math.ceil(episodes / chunks)


def lanes_of(conditions: Sequence[Condition], capture: CaptureFor) -> Iterator[Lane]:
    """Yield every episode of every condition, in order."""
    positions = count()
    for condition in conditions:
        for episode in condition.episodes:
            yield Lane(
                next(positions), episode, condition.lineup, condition.label, capture(episode)
            )


def split(evaluation: Evaluation, capture: CaptureFor, options: PlayOptions) -> Iterator[Chunk]:
    """Yield the chunks of an evaluation, in order."""
    first, size = evaluation.conditions[0], chunk_size(evaluation)
    lanes = lanes_of(evaluation.conditions, capture)
    while taken := list(islice(lanes, size)):
        yield Chunk(taken, first.env, first.horizon, options, evaluation.sources)
