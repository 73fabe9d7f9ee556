"""Conditions and evaluations describe what an analysis wants to have played."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.noise import check_takes_noise
from visualizer.episodes.data import EpisodeData, EpisodeTotals
from visualizer.episodes.fingerprints import Fingerprints, count_distinct
from visualizer.errors import Flag, UserError
from visualizer.options.playing import PlayOptions
from visualizer.policies.fork import Fork
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.policies.stand_ins import StandIn


@dataclass(frozen=True, eq=False)
class Condition:
    """A lineup in an env. Episode k has the same seed under every condition."""

    label: str
    env: EnvFactory
    lineup: Lineup
    horizon: int | None
    episodes: range
    noise: float = 0.0  # the standard deviation of the noise on its observations
    fork: Fork | None = None  # If set, its episodes are continuations of the first seed's episode.

    def check(self, options: PlayOptions) -> None:
        """Refuse a lineup that cannot be played, before any episode starts."""
        env = self.env.open(reset_options=options.reset_options)
        self.lineup.check(env, options)
        if self.noise:
            check_takes_noise(env)
        length = self.horizon or self.env.episode_length
        if length and self.lineup.from_step >= length:
            raise UserError(
                f"{Flag('from_step', self.lineup.from_step)} would never come, since an episode "
                f"has at most {length} steps. Give an earlier step, or a longer {Flag('horizon')}."
            )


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
    batch_size: int | None = None
    in_order: bool = False  # whether episodes must reach the outputs in order
    # a limit over all episodes together. The last episode is cut short to fit.
    step_limit: int | None = None
    for_tables: bool = False  # whether its episodes go to the outputs that write tables
    for_pictures: bool = False  # whether they go to the outputs that film or record
    cut_at: int | None = None  # if set, episodes are ended after so many steps
    only: Collection[int] | None = None  # if set, only these episodes are played, for a second time
    # If set, it gives each episode of `only` as it was first played, and nothing is played again.
    kept: Callable[[int], EpisodeData] | None = None

    @cached_property
    def sources(self) -> list[PolicySource]:
        """The sources that a worker must load, each once. A stand-in needs no loading."""
        lineups = dict.fromkeys(condition.lineup for condition in self.conditions)
        sources = dict.fromkeys(source for lineup in lineups for source in lineup.sources)
        return [source for source in sources if not isinstance(source, StandIn)]

    @property
    def episode_count(self) -> int:
        """How many episodes there are, unless the step limit ends them sooner."""
        return sum(len(condition.episodes) for condition in self.conditions)
