"""What a rule is given about one trial, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from visualizer.analyses.check.spaces import AgentSpaces
from visualizer.analyses.direction import direction_of
from visualizer.analyses.find.episodes import FirstInfos
from visualizer.core import Array
from visualizer.episodes.kpis import is_success
from visualizer.render.numbers import measure_name, short
from visualizer.stats.correlations import trend
from visualizer.stats.differences import p_of_lead

RANDOM, TRAINED = "random", "trained"  # as overview.csv names those players


@dataclass(frozen=True, eq=False)
class Played:
    """The episodes of one player. Episode k has the same seed for every player.

    Attributes:
        name: What a sentence calls the player.
        totals: The table of totals. Among opponents, it has the mean over the sides.
        returns: The return of each agent, with a row for each episode.
        steps: The table of steps of its first episodes, if those were kept.
        resets: The infos of each episode's reset.
    """

    name: str
    totals: pd.DataFrame
    returns: pd.DataFrame = field(default_factory=pd.DataFrame)
    steps: pd.DataFrame | None = None
    resets: Sequence[FirstInfos] = ()

    def mean(self, measure: str) -> float:
        """Return the mean of a column of the totals."""
        return float(self.totals[measure].mean())

    @cached_property
    def turns(self) -> pd.DataFrame:
        """The steps in which an agent acted."""
        return pd.DataFrame() if self.steps is None else self.steps[self.steps["action"].notna()]


class Example(NamedTuple):
    """A moment that shows a finding."""

    played: Played
    episode: int
    step: int = 0
    agent: str = ""


class Claim(NamedTuple):
    """The outcome of one test. It becomes a finding if it stays clear among all tests together.

    Attributes:
        p_value: It is 1 if the effect is too small to matter, and 0 for a plain fact.
        stake: Roughly which share of what was learnt, or of the episodes, it is about.
        subject: The agent, policy, measure or observation that it is about.
        text: What was seen, with its figures.
        advice: What to look at or try.
        cause: Claims with the same cause are told as one. By default that is the kind and subject.
        example: Where it can be seen.
        brief: A clause that adds it to a claim of the same kind. By default it is only named.
    """

    p_value: float = 1.0
    stake: float = 0.0
    subject: str = ""
    text: str = ""
    advice: str = ""
    cause: str = ""
    example: Example | None = None
    brief: str = ""


MISLED = "the reward pays for something else"  # a cause that several rules find
NOTHING = Claim()  # A rule yields this for a test that has found nothing.


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that was played of one trial.

    Attributes:
        own: The checkpoint that is checked, as its config has it play.
        trial: The trial's name.
        checkpoint: That checkpoint's number.
        earlier: The trial's earlier checkpoints, by number and in order.
        other_mode: It with the best action if it usually samples, or the reverse.
        samples: Whether it usually samples.
        baselines: Random play and the best constant action, by their reference.
        without: It with one agent acting at random, by that agent.
        reward: The measure that holds the return.
        metric: The measure that says how good play is.
        kpis: How each KPI is reduced, by its name.
        lower_is_better: What the user has said that of.
        spaces: What each agent observes and can do.
        are_opposed: Whether the agents are. Each player then took each side against `own`.
        sees_raw_numbers: Whether it is known that nothing scales the policies' observations.
    """

    own: Played
    trial: str = ""
    checkpoint: int | None = None
    earlier: Mapping[int, Played] = field(default_factory=dict)
    other_mode: Played | None = None
    samples: bool = True
    baselines: Mapping[str, Played] = field(default_factory=dict)
    without: Mapping[str, Played] = field(default_factory=dict)
    reward: str = "collective_return"
    metric: str = "collective_return"
    kpis: Mapping[str, str] = field(default_factory=dict)
    lower_is_better: Sequence[str] = ()
    spaces: Mapping[str, AgentSpaces] = field(default_factory=dict)
    are_opposed: bool = False
    sees_raw_numbers: bool = False

    def sign(self, measure: str) -> int:
        """Return 1 if more of a measure is better, -1 if less is, and 0 if that is unknown."""
        trained = (self.own, *self.earlier.values())
        found = trend([(each.totals[measure], each.totals[self.reward]) for each in trained])
        usual = 1 if measure in self.successes else found
        return direction_of(measure, self.lower_is_better, usual).sign

    def is_told_lower(self, measure: str) -> bool:
        """Tell whether the user has said that less of a measure is better."""
        return direction_of(measure, self.lower_is_better).sign < 0

    @property
    def successes(self) -> list[str]:
        """The KPIs that are true or false, and say that an episode has gone well."""
        values = self.own.totals[[name for name in self.kpis if is_success(name)]]
        return [str(name) for name, own in values.items() if own.dropna().isin([0, 1]).all()]

    @cached_property
    def judge(self) -> str:
        """The measure by which players are compared. One with no known direction cannot be that."""
        return self.metric if self.sign(self.metric) else self.reward

    def scores(self, played: Played) -> Array:
        """Return how good each episode is."""
        return np.asarray(self._upwards * played.totals[self.judge].to_numpy(float))

    @cached_property
    def _upwards(self) -> int:
        return self.sign(self.judge)

    def lead(self, first: Played, second: Played) -> float:
        """Return by how much one player is better than another, in the episodes that they share."""
        return float(self._gaps(first, second).mean())

    def _gaps(self, first: Played, second: Played) -> "pd.Series[float]":
        return self._upwards * (first.totals[self.judge] - second.totals[self.judge]).dropna()

    def p_of_lead(self, first: Played, second: Played, margin: float = 0.0) -> float:
        """Test whether one player, with `margin` added to its scores, is better than another."""
        return p_of_lead(self.scores(first) + margin, self.scores(second))

    @cached_property
    def spread(self) -> float:
        """How much the scores differ from episode to episode. It is never 0."""
        scores = self.scores(self.own)
        players = [self.own, *([self.baselines[RANDOM]] if RANDOM in self.baselines else [])]
        variance = np.mean([np.nanvar(self.scores(each)) for each in players])
        return float(max(variance**0.5, 0.02 * abs(np.nanmean(scores)), 1e-6))

    @cached_property
    def learnt(self) -> float:
        """How far training has led beyond random play. A gap matters if it is a share of this."""
        random = self.baselines.get(RANDOM)
        trained = filter(None, (self.own, self.other_mode, *self.earlier.values()))
        leads = [self.lead(e, random) for e in trained] if random else [self.own.mean(self.judge)]
        return max(self.spread, *map(abs, leads))

    def worst_for(self, played: Played, other: Played) -> Example:
        """Return an episode in which a player is well behind another, but not an extreme one."""
        gaps = self._gaps(other, played).sort_values(kind="stable")
        return Example(played, int(gaps.index[len(gaps) * 9 // 10]) if len(gaps) else 0)

    def amount(self, played: Played, measure: str) -> str:
        """Write a player's mean. That of a flag is a percentage."""
        is_flag = measure in self.successes or self.kpis.get(measure) == "ever true"
        return f"{played.mean(measure):.0%}" if is_flag else short(played.mean(measure))

    def words(self, measure: str) -> str:
        """Return what a sentence calls a measure."""
        if measure == self.reward:
            return "the return against the trained policies" if self.are_opposed else "the return"
        return measure if measure in self.kpis else measure_name(measure)
