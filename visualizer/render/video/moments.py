"""An episode as the pictures show it, one step after another."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import EpisodeData

Marks = Mapping[str, Sequence[float]]  # each agent's place across and down the picture, from 0 to 1


class Moment(NamedTuple):
    """The state after some steps."""

    frame: Array
    step: int
    returns: Sequence[float]  # so far, in the order of the episode's agents
    marks: Marks


def moments(episode: EpisodeData) -> Iterator[Moment]:
    """Yield each moment that has a picture."""
    agents = {agent.agent: index for index, agent in enumerate(episode.totals.agents)}
    returns = np.zeros(len(agents))
    for block in episode.blocks():
        if block.frames is None:
            return
        paid = np.zeros((len(block.frames), len(agents)))
        for agent, track in block.tracks.items():
            rows = track["step"] + 1 - block.first_frame
            paid[rows[rows < len(paid)], agents[agent]] = track["reward"][rows < len(paid)]
        marks: dict[int, dict[str, Sequence[float]]] = defaultdict(dict)
        for agent, places in block.marks().items():
            for step, *place in places.tolist() if agent in agents else ():
                marks[int(step)][agent] = place
        for step, frame in enumerate(block.frames, block.first_frame):
            returns += paid[step - block.first_frame]
            yield Moment(frame, step, returns.tolist(), marks[step])


def short_names(agents: Sequence[str]) -> dict[str, str]:
    """Return a short name for each agent, which is its id without the start that all ids share."""
    start = os.path.commonprefix(list(agents))  # noqa: RUF071
    are_numbered = len(agents) > 1 and all(each[len(start) :][:1].isdigit() for each in agents)
    shared = re.sub(r"\d+$" if are_numbered else r"[^\W_]+$", "", start)
    return {agent: agent.removeprefix(shared) or agent for agent in agents}
