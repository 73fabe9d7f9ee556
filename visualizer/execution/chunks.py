"""An evaluation is what an analysis wants to have played. It is split into chunks of episodes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, NamedTuple

from visualizer.adapters.factory import EnvFactory
from visualizer.episodes.data import EpisodeData, EpisodeTotals
from visualizer.episodes.fingerprints import Fingerprints, count_distinct
from visualizer.episodes.spool import Capture
from visualizer.loading.plan import Condition, Plan, is_thread_safe, sources_in
from visualizer.options.playing import PlayOptions
from visualizer.policies.fork import Fork
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource

# It takes an episode's number, and returns None if only the totals are needed.
CaptureFor = Callable[[int], Capture | None]


class Measured(list[list[Any]]):
    """What was measured, as one list for each condition, with one value for each episode.

    Attributes:
        fingerprints: The episodes' fingerprints, in the same lists.
    """

    def __init__(
        self, values: Iterable[list[Any]], fingerprints: Sequence[Fingerprints] = ()
    ) -> None:
        super().__init__(values)
        self.fingerprints = fingerprints

    @property
    def distinct(self) -> int:
        """How many seeds differ from one another, if all conditions play the same seeds."""
        return count_distinct(*self.fingerprints)

    @property
    def repeats(self) -> int:
        """The number of episodes that repeat an earlier one of their condition."""
        return sum(len(each) - count_distinct(each) for each in self.fingerprints)


@dataclass(frozen=True)
class Evaluation:
    """Conditions with the same env and horizon, whose episodes are batched together."""

    name: str  # its key in the journal
    conditions: Sequence[Condition]
    measure: Callable[[EpisodeTotals], Any]  # what is kept of an episode, as JSON data
    batch_size: int | None = None  # if set, it takes the place of the option
    in_order: bool = False  # whether episodes must reach the outputs in order
    # a limit over all episodes together. The last episode is cut short to fit.
    step_limit: int | None = None
    for_tables: bool = False  # whether its episodes go to the outputs that write tables
    for_pictures: bool = False  # whether they go to the outputs that film or record
    cut_at: int | None = None  # if set, episodes are ended after so many steps
    only: Collection[int] | None = None  # if set, only these episodes are played, for a second time
    # If set, it gives each episode of `only` as it was first played, and nothing is played again.
    kept: Callable[[int], EpisodeData] | None = None

    @property
    def episode_count(self) -> int:
        """How many episodes there are, unless the step limit ends them sooner."""
        return sum(len(condition.episodes) for condition in self.conditions)


class Lane(NamedTuple):
    """One episode of a chunk."""

    position: int  # its place among all episodes of its evaluation
    episode: int
    lineup: Lineup
    label: str = ""
    capture: Capture | None = None
    noise: float = 0.0
    fork: Fork | None = None


@dataclass
class Width:
    """How many episodes fit into memory side by side. The chunks of an evaluation share this."""

    most: int | None = None  # It is known only once a batch has outgrown its memory.


@dataclass(frozen=True, eq=False)
class Chunk:
    """Episodes that share an env and a horizon."""

    lanes: Sequence[Lane]
    env: EnvFactory
    horizon: int | None
    options: PlayOptions
    # all sources of the evaluation, so that workers load them only once
    sources: Sequence[PolicySource]
    plan: Plan
    full_horizon: int | None  # the horizon of the episodes before it, if one copy plays them all
    width: Width

    @property
    def seeds(self) -> list[int]:
        """The seed of each lane."""
        return [self.options.seed + (0 if lane.fork else lane.episode) for lane in self.lanes]

    @property
    def is_thread_safe(self) -> bool:
        """Whether none of the user's code runs, so that chunks may share a process."""
        return is_thread_safe(self.env, self.sources)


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


def empty_chunk(evaluation: Evaluation, plan: Plan, options: PlayOptions) -> Chunk:
    """Return what all chunks of an evaluation have in common."""
    first, sources = evaluation.conditions[0], sources_in(evaluation.conditions)
    horizon = evaluation.cut_at or first.horizon
    return Chunk((), first.env, horizon, options, sources, plan, first.horizon, Width())


def split(
    evaluation: Evaluation, plan: Plan, capture: CaptureFor, options: PlayOptions
) -> Iterator[Chunk]:
    """Yield the chunks of an evaluation, in order."""
    empty, lanes = empty_chunk(evaluation, plan, options), lanes_of(evaluation.conditions, capture)
    while taken := list(islice(lanes, plan.batch_size)):
        yield replace(empty, lanes=taken)
