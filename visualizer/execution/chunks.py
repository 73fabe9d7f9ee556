"""An evaluation is what an analysis wants to have played. It is split into chunks of episodes."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count, islice, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.noise import with_noise
from visualizer.core import BatchEnv, Policy, Transition
from visualizer.episodes.data import EpisodeData, EpisodeTotals
from visualizer.episodes.fingerprints import Fingerprints, are_all_same
from visualizer.episodes.spool import Capture
from visualizer.loading.plan import Condition, Plan, is_thread_safe, sources_in
from visualizer.options.playing import PlayOptions
from visualizer.policies.fork import Fork, ForkedEnv, ForkedPolicy
from visualizer.policies.lineup import Lineup, policy_for
from visualizer.policies.source import PolicySource
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.rollout import run_episodes
from visualizer.system.randomness import stable_hash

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
    def is_one(self) -> bool:
        """Whether the episodes of each condition are all the same."""
        return are_all_same(*self.fingerprints)

    @property
    def repeats(self) -> int:
        """The number of episodes that repeat an earlier one of their condition."""
        return sum(len(each) - len(set(each)) for each in self.fingerprints)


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
    regroups: bool = False  # whether the episodes of `only` share batches, in place of their own
    goes_on: bool = False  # whether the next evaluation continues its plain loop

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
    full_horizon: int | None  # that of a whole episode, where `horizon` may cut one short
    width: Width
    ends_loop: bool  # whether a plain loop ends with it, so that it can be played anywhere
    is_compared: bool

    @property
    def seeds(self) -> list[int]:
        """The seed of each lane."""
        return [self.options.seed_of(0 if lane.fork else lane.episode) for lane in self.lanes]

    @property
    def is_thread_safe(self) -> bool:
        """Whether none of the user's code runs, so that chunks may share a process."""
        return is_thread_safe(self.env, self.sources)

    @property
    def users_parts(self) -> list[object]:
        """The objects through which all of the user's code that plays can be reached."""
        return [*self.env.users_parts, *(part for e in self.sources for part in e.users_parts)]

    def transitions(
        self, env: BatchEnv, around: Callable[[Policy], Policy] = lambda policy: policy
    ) -> Generator[Transition, None, None]:
        """Play the lanes side by side in `env`. `around` may put another policy in front."""
        lanes, seeds = self.lanes, self.seeds
        # The user's modules and connectors may draw from the global generators.
        own = None if self.is_thread_safe else IsolatedRandomState(stable_hash("chunk", seeds[0]))
        with own or nullcontext():
            noisy = with_noise(env, [lane.noise for lane in lanes])
            policy = policy_for([lane.lineup for lane in lanes], noisy, self.options)
            if forks := [lane.fork for lane in lanes if lane.fork]:
                numbers = [lane.episode for lane in lanes]
                policy = ForkedPolicy(policy, forks, numbers)
                noisy = cast(BatchEnv, ForkedEnv(noisy, forks[0].opening.step, numbers))
            explain = np.array(
                [bool((c := e.capture) and (c.details or c.estimates)) for e in lanes]
            )
            yield from run_episodes(noisy, around(policy), seeds, self.horizon, explain)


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
    # Only whole conditions can be spread over cores. Alone, each episode is handed on as it ends.
    is_spread = plan.cores is None or (plan.cores > 1 and len(evaluation.conditions) > 1)
    ends_loop = plan.is_plain_loop and is_spread
    rest = first.horizon, Width(), ends_loop, first.is_compared
    return Chunk((), first.env, horizon, options, sources, plan, *rest)


def split(
    evaluation: Evaluation, plan: Plan, capture: CaptureFor, options: PlayOptions
) -> Iterator[Chunk]:
    """Yield the chunks of an evaluation, in order."""
    empty, lanes = empty_chunk(evaluation, plan, options), lanes_of(evaluation.conditions, capture)
    whole = (len(each.episodes) for each in evaluation.conditions if each.episodes)
    sizes = whole if empty.ends_loop else repeat(plan.batch_size)
    while taken := list(islice(lanes, next(sizes, 0))):
        yield replace(empty, lanes=taken)
