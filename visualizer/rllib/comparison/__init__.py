"""Compare our play with that of RLlib's own sampler. These classes hold what was found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from visualizer.options.playing import PlayOptions


class Choice(NamedTuple):
    """What one side did with an observation."""

    policy: str | None
    action: str | None  # as JSON; None if it did not act
    probabilities: list[float] | None = None


class Disagreement(NamedTuple):
    """A step on which the two sides act differently."""

    episode: int
    step: int
    agent: str
    ours: Choice
    rllibs: Choice


class EnvDifference(NamedTuple):
    """A step on which the two envs differ, although they were given the same actions."""

    episode: int
    step: int
    what: str  # such as "the observation of agent a"
    ours: str
    rllibs: str


@dataclass
class Findings:
    """How our play compares with RLlib's. `Verification` describes the fields."""

    ray_version: str
    actions: int = 0
    agreeing: int = 0
    first_disagreement: Disagreement | None = None
    random_policies: list[str] = field(default_factory=list)
    env_difference: EnvDifference | None = None
    env_left_out: str = ""

    @property
    def passed(self) -> bool:
        """Whether actions were compared, and neither they nor the envs differ."""
        return self.agreeing == self.actions > 0 and self.env_difference is None


class Sample(NamedTuple):
    """The episodes that are compared.

    Attributes:
        seeds: The seed of each.
        steps: The number of steps after which each is cut.
        mode: How the policies choose their actions.
        enough: The number of steps in all, after which no further episode is begun.
        looks_for_chance: Whether to find out if a difference between the envs is due to chance.
    """

    seeds: Sequence[int]
    steps: int
    mode: PlayOptions = PlayOptions(deterministic=True)
    enough: float = math.inf
    looks_for_chance: bool = False
