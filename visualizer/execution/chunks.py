"""A chunk of episodes that are played in lockstep, and how work is split into chunks."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.weight import copies_that_fit
from visualizer.episodes.spool import Capture
from visualizer.execution.conditions import Condition, Evaluation
from visualizer.execution.series import Series, series_of
from visualizer.options.playing import PlayOptions
from visualizer.policies.fork import Fork
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.rllib.envs.probes import allows_only_one_instance

# It takes an episode's number, and returns None if only the totals are needed.
CaptureFor = Callable[[int], Capture | None]
# For each env that was tried, whether it allows only one copy of itself at a time.
SOLITARY: WeakKeyDictionary[EnvFactory, bool] = WeakKeyDictionary()
_FITTING: WeakKeyDictionary[EnvFactory, int] = WeakKeyDictionary()
# A light env gets wider chunks, which share each policy call among more episodes. There must still
# be enough chunks to spread evenly over cores.
_FEWEST_WIDE_CHUNKS = 16


class Lane(NamedTuple):
    """One episode of a chunk."""

    position: int  # its place among all episodes of its evaluation
    episode: int
    lineup: Lineup
    label: str = ""
    capture: Capture | None = None
    noise: float = 0.0
    fork: Fork | None = None


@dataclass(frozen=True, eq=False)
class Chunk:
    """Episodes that share an env and a horizon."""

    lanes: Sequence[Lane]
    env: EnvFactory
    horizon: int | None
    options: PlayOptions
    # all sources of the evaluation, so that workers load them only once
    sources: Sequence[PolicySource]
    series: Series | None = None  # if set, there is one lane, and earlier episodes affect it
    may_narrow: bool = True  # false if the user has set the batch size

    @property
    def seeds(self) -> list[int]:
        """The seed of each lane."""
        return [self.options.seed + (0 if lane.fork else lane.episode) for lane in self.lanes]

    @property
    def is_thread_safe(self) -> bool:
        """Whether none of the user's code runs, so that chunks may share a process."""
        return self.env.is_thread_safe and all(each.is_thread_safe for each in self.sources)


def chunk_size(evaluation: Evaluation, options: PlayOptions) -> int:
    """Return the number of lanes in a chunk.

    It depends only on the work and never on the machine, so that the results do not either.
    """
    size, first = base_chunk_size(evaluation, options), evaluation.conditions[0]
    wide = evaluation.episode_count // _FEWEST_WIDE_CHUNKS
    if evaluation.batch_size or evaluation.step_limit or first.env.is_thread_safe:
        return size
    if not 1 < size < wide:
        return size
    if first.env not in _FITTING:
        _FITTING[first.env] = copies_that_fit(first.env, first.env.max_lanes, options.reset_options)
    return min(wide, _FITTING[first.env]) if _FITTING[first.env] > first.env.max_lanes else size


def base_chunk_size(evaluation: Evaluation, options: PlayOptions) -> int:
    """Return the number of lanes that suits any env, however much memory a copy of it takes."""
    env, episodes = evaluation.conditions[0].env, evaluation.episode_count
    if not (env.allows_batches and all(source.allows_batches for source in evaluation.sources)):
        return 1
    if series_of(evaluation, options):
        return 1
    if evaluation.batch_size:
        return evaluation.batch_size
    if episodes > 1 and not env.is_thread_safe and _is_solitary(evaluation.conditions[0], options):
        return 1
    chunks = math.ceil(episodes / env.max_lanes)
    if env.is_thread_safe and episodes >= 32:
        chunks += chunks % 2  # An even number of chunks keeps a second core busy.
    return math.ceil(episodes / chunks)


def _is_solitary(condition: Condition, options: PlayOptions) -> bool:
    if condition.env not in SOLITARY:
        SOLITARY[condition.env] = allows_only_one_instance(condition.env, condition.lineup, options)
        if SOLITARY[condition.env]:
            warnings.warn(
                "Two copies of the env cannot run at once, so episodes are played one at a time.",
                stacklevel=2,
            )
    return SOLITARY[condition.env]


def lanes_of(conditions: Sequence[Condition], capture: CaptureFor) -> Iterator[Lane]:
    """Yield every episode of every condition, in order."""
    positions = count()
    for condition in conditions:
        for episode in condition.episodes:
            changes = condition.noise, condition.fork
            yield Lane(
                next(positions),
                episode,
                condition.lineup,
                condition.label,
                capture(episode),
                *changes,
            )


def split(evaluation: Evaluation, capture: CaptureFor, options: PlayOptions) -> Iterator[Chunk]:
    """Yield the chunks of an evaluation, in order."""
    first, size = evaluation.conditions[0], chunk_size(evaluation, options)
    horizon, series = evaluation.cut_at or first.horizon, series_of(evaluation, options)
    lanes = lanes_of(evaluation.conditions, capture)
    while taken := list(islice(lanes, size)):
        may_narrow = not evaluation.batch_size
        yield Chunk(taken, first.env, horizon, options, evaluation.sources, series, may_narrow)
