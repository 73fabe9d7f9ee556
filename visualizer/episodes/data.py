"""An episode as plain columns, the same whether it was just played or read from a recording."""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import AgentId, Array, Step
from visualizer.errors import check_choice

# One agent's rows, one for each step in which it acted, was observed or was paid:
#   step, reward, action (JSON text, empty if it did not act), info_KEY for each numeric info,
#   text_KEY for each info that is text, and where known: probabilities, value, q_values, left
#   (whether it is done after the step), and what it acted on: view (an image), grid_NAME
#   (channels of cells) and observation (numbers). A built-in game adds facing, before and after.
Track = dict[str, Array]
INFO, TEXT, GRID = "info_", "text_", "grid_"


class InfoTotals(NamedTuple):
    """A numeric info, reduced in each way over the steps in which the env gave it."""

    sum: float
    mean: float
    last: float
    min: float
    max: float


class FlagTotals(NamedTuple):
    """An info that is true or false, reduced over all steps, with false where it was absent."""

    totals: InfoTotals
    is_early: bool  # whether it was given before the last step


class InfoCourse(NamedTuple):
    """How a numeric info went, which shows whether it counts events or is a level."""

    given: int  # on how many steps
    nonzero: int
    is_whole: bool  # whether all its values are whole numbers
    rises: bool
    falls: bool
    is_given_at_end: bool


class Kpi(NamedTuple):
    """An info that is shown under a name, and how it is reduced over steps and agents."""

    name: str
    key: str
    reduction: str


def over_agents(values: Collection[float], reduction: str) -> float:
    """Join the agents' values of an info, each already reduced over its steps. None gives NaN."""
    ways: dict[str, Any] = {"mean": fmean, "min": min, "max": max}
    return float(ways.get(reduction, sum)(values)) if values else math.nan


@dataclass(slots=True)
class AgentTotals:
    """What one agent did and earned in an episode."""

    agent: str
    policy: str = ""
    reward: float = 0.0
    actions: int = 0
    gains: int = 0  # the number of steps with a positive reward
    gain_times: int = 0  # the sum of those steps' numbers
    # the number of steps in which it was tagged, or None if the env does not report that
    tagged: int | None = None
    infos: dict[str, float] = field(default_factory=dict)  # the sum of each
    # Recordings hold only the sums.
    info_totals: dict[str, InfoTotals] = field(default_factory=dict, compare=False, repr=False)
    flags: dict[str, FlagTotals] = field(default_factory=dict, compare=False, repr=False)
    info_courses: dict[str, InfoCourse] = field(default_factory=dict, compare=False, repr=False)
    first_infos: dict[str, float] = field(default_factory=dict, compare=False)  # those of the reset
    # how often it took each discrete action, by the action's name
    action_counts: dict[str, int] = field(default_factory=dict, compare=False, repr=False)
    earlier_policy: str = ""  # the policy that played it before `from_step`, if another took over
    from_step: int = 0

    def policy_at(self, steps: Array) -> Array:
        """Return the name of the policy that played the agent at each of these steps."""
        return np.array([self.policy, self.earlier_policy], object).take(steps < self.from_step)

    @property
    def played_by(self) -> str:
        """Its policy, for a caption. If that took over in mid-episode, both are named."""
        if not self.from_step:
            return self.policy
        return f"{self.earlier_policy}, from step {self.from_step} {self.policy}"


class RewardSpans(NamedTuple):
    """The reward of all agents together, summed over spans of steps."""

    width: int  # in steps. Every smaller width divides every larger one.
    sums: Sequence[float]


@dataclass(slots=True)
class EpisodeTotals:
    """The totals of one episode. A function that is given as `metric` is called with them.

    Attributes:
        episode: Its number.
        seed: The seed that it was played with.
        steps: Its length.
        agents: The totals of each agent that took part.
    """

    episode: int
    seed: int
    steps: int
    agents: Sequence[AgentTotals]
    spans: RewardSpans | None = field(default=None, compare=False, repr=False)  # not recorded
    # the same for episodes that repeat one another. It is not recorded either.
    fingerprint: int | None = field(default=None, compare=False, repr=False)
    # It holds the infos that belong to no agent. They are not recorded either.
    of_no_agent: AgentTotals = field(
        default_factory=lambda: AgentTotals(""), compare=False, repr=False
    )
    # whether a limit on all steps, or a person, ended it early. Nor is this recorded.
    is_cut: bool = field(default=False, compare=False, repr=False)
    # those that its pictures show. They are chosen only if its steps are kept.
    kpis: Sequence[Kpi] = field(default=(), compare=False, repr=False)

    def among(self, agents: Collection[str] | None) -> "EpisodeTotals":
        """Return the same episode with fewer agents.

        Args:
            agents: The ids of those to keep, or None for all.
        """
        kept = [each for each in self.agents if agents is None or each.agent in agents]
        return self if agents is None else replace(self, agents=kept)

    @property
    def is_whole(self) -> bool:
        """Whether it counts in a mean: it was not cut short, and some agent acted in it."""
        return not self.is_cut and any(each.actions for each in self.agents)

    @property
    def returns(self) -> dict[str, float]:
        """Each agent's return."""
        return {agent.agent: agent.reward for agent in self.agents}

    @property
    def policies(self) -> dict[str, str]:
        """The name of the policy that played each agent."""
        return {agent.agent: agent.policy for agent in self.agents}

    @property
    def infos(self) -> dict[str, dict[str, float]]:
        """For each agent, the sum of each numeric info. Nested infos have dotted keys."""
        return {agent.agent: agent.infos for agent in self.agents}

    @property
    def common(self) -> dict[str, float]:
        """The sum of each info under `__common__`, by a key such as "common.demand"."""
        return self.of_no_agent.infos

    def info(self, key: str, reduction: str = "sum") -> float:
        """Return what the metric `info:KEY:REDUCTION` measures, or NaN if there is no such info.

        Args:
            key: The info's key, such as "cost.backlog" or "common.demand".
            reduction: "sum", "mean", "last", "min" or "max", which reduces an agent's steps. Then
                "sum" and "last" add the agents up, and the others reduce them in the same way.
        """
        check_choice("reduction", reduction, InfoTotals._fields)
        holders = (*self.agents, self.of_no_agent)
        own = [each.info_totals[key] for each in holders if key in each.info_totals]
        return over_agents([getattr(each, reduction) for each in own], reduction)


@dataclass
class Block:
    """A stretch of an episode, small enough to hold in memory."""

    first_frame: int  # frame t is the picture after t steps
    frames: Array | None  # [frames, H, W, 3]
    tracks: dict[str, Track]  # by agent, of the steps that lead to these frames
    positions: dict[str, Array] = field(default_factory=dict)  # by agent: [rows, 3] t, x and y
    extents: Array | None = None  # [rows, 5] t, and the positions at that picture's four edges
    common: Track | None = None  # the infos that belong to no agent
    # by agent: the step and the columns of its last observation, on which it did not act
    finals: dict[str, Track] = field(default_factory=dict)
    # by agent: the step at which the env first listed it as present
    joined: dict[str, int] = field(default_factory=dict)
    # Each step as policies saw it, with the actions taken. These are never recorded.
    steps: list[tuple[Step, dict[AgentId, Array]]] = field(default_factory=list)

    def marks(self) -> dict[str, Array]:
        """Return where each agent is in the picture, as rows of step, across and down.

        The last two run from 0 to 1. Rows that fall outside the picture are left out.
        """
        found = {}
        for agent, rows in self.positions.items() if self.extents is not None else ():
            assert self.extents is not None
            times, ours, theirs = np.intersect1d(
                rows[:, 0], self.extents[:, 0], return_indices=True
            )
            left, right, bottom, top = self.extents[theirs, 1:].T
            with np.errstate(all="ignore"):
                shares = (rows[ours, 1:] - np.c_[left, top]) / np.c_[right - left, bottom - top]
            found[agent] = np.c_[times, shares][((shares >= 0) & (shares <= 1)).all(axis=1)]
        return found

    def facings(self) -> dict[str, dict[int, int]]:
        """Return which way each agent faces in each picture, in quarter turns from the top."""
        return {
            agent: {
                step + later: way
                for step, ways in zip(track["step"].tolist(), track["facing"].tolist(), strict=True)
                for later, way in enumerate(ways)
            }
            for agent, track in self.tracks.items()
            if "facing" in track
        }


@dataclass(frozen=True)
class Appearance:
    """How pictures show an agent."""

    color: Sequence[int] | None = None
    action_names: Sequence[str] | None = None
    first_action: int = 0  # the action that the first name stands for
    observation_names: Sequence[str] | None = None  # of the columns of a track's `observation`
    left_out: Sequence[str] = ()  # describes each part of its observation that is not kept


class Bookmark(NamedTuple):
    """A stretch of an episode that is worth watching. By default it is the whole episode."""

    text: str
    agent: str = ""
    start: int = 0
    stop: int | None = None
    command: str = ""  # one that explains it
    table: Sequence[Sequence[str]] = ()  # figures to show with it, under their header


@dataclass(frozen=True)
class EpisodeData:
    """A whole episode. Each call of `blocks` reads its steps from the start."""

    totals: EpisodeTotals
    appearance: Mapping[str, Appearance]  # by agent
    blocks: Callable[[], Iterator[Block]]
    label: str = ""  # names the run. Beside other episodes, it says how this one differs from them.
    shared_label: str = ""  # says what it has in common with those episodes
    bookmarks: Sequence[Bookmark] = ()
    differences: Sequence[str] = ()  # those from the other episodes that its label has no room for

    def frames(self) -> Iterator[Array]:
        """Yield the pictures, starting with the picture after the reset."""
        for block in self.blocks():
            yield from () if block.frames is None else block.frames


class Clip(NamedTuple):
    """A stretch of an episode, to be filmed."""

    episode: EpisodeData
    bookmark: Bookmark


def join_tracks(tracks: Sequence[Track]) -> Track:
    """Concatenate tracks.

    A track that lacks a column gets NaN there, or zeros if the column does not hold floats.
    """
    examples = {name: values for track in tracks for name, values in track.items()}

    def column(track: Track, name: str) -> Array:
        if name in track:
            return track[name]
        like = examples[name]
        blank = np.zeros((len(track["step"]), *like.shape[1:]), like.dtype)
        return blank + np.nan if like.dtype.kind == "f" else blank

    return {name: np.concatenate([column(track, name) for track in tracks]) for name in examples}


def action_text(column: Array) -> Array:
    """Return each action as JSON text."""
    if column.ndim == 1 and column.dtype.kind in "iu":
        return column.astype(f"U{len(str(np.abs(column).max(initial=0))) + 1}")
    return np.array([json.dumps(action, default=_plain) for action in column], str)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
