"""An episode as plain columns, the same whether it was just played or read from a recording."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import Array

# One agent's rows, one for each step in which it acted, was observed or was paid:
#   step, reward, action (JSON text, empty if it did not act), info_KEY for each numeric info,
#   and where known: probabilities, value, q_values, view (the image that it acted on),
#   observation (the other numbers that it acted on), left (whether it is done after the step).
Track = dict[str, Array]
INFO = "info_"


@dataclass(slots=True)
class AgentTotals:
    """What one agent did and earned in an episode."""

    agent: str
    policy: str = ""
    reward: float = 0.0
    actions: int = 0
    gains: int = 0  # steps with a positive reward
    gain_times: int = 0  # the sum of those steps' numbers
    tagged: int | None = None  # steps; None if the env does not report it
    infos: dict[str, float] = field(default_factory=dict)


class RewardSpans(NamedTuple):
    """The reward of all agents together, summed over spans of steps."""

    width: int  # in steps; a smaller width divides a larger one
    sums: Sequence[float]


@dataclass(slots=True)
class EpisodeTotals:
    """What an episode comes to. A function that is given as `metric` takes one.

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

    @property
    def returns(self) -> dict[str, float]:
        """Each agent's return."""
        return {agent.agent: agent.reward for agent in self.agents}

    @property
    def policies(self) -> dict[str, str]:
        """What played each agent."""
        return {agent.agent: agent.policy for agent in self.agents}

    @property
    def infos(self) -> dict[str, dict[str, float]]:
        """For each agent, the sum of each numeric info."""
        return {agent.agent: agent.infos for agent in self.agents}


@dataclass
class Block:
    """A stretch of an episode, small enough to hold in memory."""

    first_frame: int  # frame t is the picture after t steps
    frames: Array | None  # [frames, H, W, 3]
    tracks: dict[str, Track]  # by agent, of the steps that lead to these frames
    positions: dict[str, Array] = field(default_factory=dict)  # by agent: [rows, 3] t, x and y
    extents: Array | None = None  # [rows, 5] t, and the positions at that picture's four edges

    def marks(self) -> dict[str, Array]:
        """Return [rows, 3] t, and how far across and down its picture each agent is, 0 to 1."""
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


@dataclass(frozen=True)
class Appearance:
    """How pictures show an agent."""

    color: Sequence[int] | None = None
    action_names: Sequence[str] | None = None
    first_action: int = 0  # the action that the first name stands for
    observation_names: Sequence[str] | None = None  # of the columns of a track's `observation`


@dataclass(frozen=True)
class EpisodeData:
    """A whole episode. `blocks` reads its steps anew on each call."""

    totals: EpisodeTotals
    appearance: Mapping[str, Appearance]  # by agent
    blocks: Callable[[], Iterator[Block]]
    label: str = ""  # of the run; or beside other episodes, what sets this one apart
    shared_label: str = ""  # what it has in common with those

    def frames(self) -> Iterator[Array]:
        """Yield the pictures, from that of the reset on."""
        for block in self.blocks():
            yield from () if block.frames is None else block.frames


def join_tracks(tracks: Sequence[Track]) -> Track:
    """Concatenate tracks. Rows that lack a column get NaN there, or the zero of its type."""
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
