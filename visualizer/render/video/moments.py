"""An episode as the pictures show it: one step after another, and how much it is enlarged."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import Block, EpisodeData
from visualizer.episodes.kpis import RunningKpis
from visualizer.episodes.spool import LARGEST_GRID, Capture
from visualizer.errors import Flag, UserError
from visualizer.options.playing import VideoOptions

# each agent's place across and down the picture, from 0 to 1, and if known the way that it faces
Marks = Mapping[str, Sequence[float]]
DEFAULT_SCALE, COMFORTABLE_SIDE, MAX_SIDE = 20, 1280, 8192


class Moment(NamedTuple):
    """The state after some steps."""

    frame: Array
    step: int
    returns: Sequence[float]  # so far, in the order of the episode's agents
    marks: Marks
    kpis: Sequence[float]  # so far, in the order of the episode's KPIs
    actions: Mapping[str, str] | None = None  # the name of what each agent does next


def moments(episode: EpisodeData, *, is_bare: bool = False) -> Iterator[Moment]:
    """Yield each moment that has a picture. One that `is_bare` has no marks and no KPIs."""
    agents = {agent.agent: index for index, agent in enumerate(episode.totals.agents)}
    returns = np.zeros(len(agents))
    kpis = RunningKpis(() if is_bare else episode.totals.kpis, list(agents))
    for block in episode.blocks():
        if block.frames is None:
            return
        kpis.add(block)
        paid = np.zeros((len(block.frames), len(agents)))
        for agent, track in block.tracks.items():
            rows = track["step"] + 1 - block.first_frame
            paid[rows[rows < len(paid)], agents[agent]] = track["reward"][rows < len(paid)]
        marks = _marks_by_step(block, () if is_bare else agents)
        for step, frame in enumerate(block.frames, block.first_frame):
            returns += paid[step - block.first_frame]
            yield Moment(frame, step, returns.tolist(), marks[step], kpis.after(step))


def _marks_by_step(block: Block, agents: Collection[str]) -> Mapping[int, Marks]:
    marks: dict[int, dict[str, Sequence[float]]] = defaultdict(dict)
    if agents:
        facings = block.facings()
        for agent, places in block.marks().items():
            ways = facings.get(agent, {})
            for step, *place in places.tolist() if agent in agents else ():
                marks[int(step)][agent] = [*place, ways[step]] if step in ways else place
    return marks


def short_names(agents: Sequence[str]) -> dict[str, str]:
    """Return a short name for each agent, which is its id without the start that all ids share."""
    start = os.path.commonprefix(list(agents))  # noqa: RUF071
    are_numbered = len(agents) > 1 and all(each[len(start) :][:1].isdigit() for each in agents)
    shared = re.sub(r"\d+$" if are_numbered else r"[^\W_]+$", "", start)
    return {agent: agent.removeprefix(shared) or agent for agent in agents}


def video_scale(wanted: int | None, frame: Array) -> int:
    """Return the pixels per cell, which is `wanted` or a default.

    Refuse a video that is too large.
    """
    side: int = max(frame.shape[:2])
    fitting = min(DEFAULT_SCALE, COMFORTABLE_SIDE // side) if side <= LARGEST_GRID else 1
    scale = wanted or fitting
    if side * scale > MAX_SIDE:
        most = MAX_SIDE // side
        fix = f"Use {Flag('scale', most)} or less" if most else "Render it smaller"
        raise UserError(
            f"A picture of {frame.shape[1]} x {frame.shape[0]} at {Flag('scale', scale)} is "
            f"{side * scale} pixels long; the limit is {MAX_SIDE}. {fix}."
        )
    return scale


def for_video(options: VideoOptions, position_key: str | None = None) -> Capture:
    """Return what must be kept of an episode to make its video."""
    return Capture(
        options.video_length + 1 if options.video_length else math.inf,
        positions=options.style == "pretty",
        position_key=position_key,
        check_frame=partial(video_scale, options.scale),
    )
