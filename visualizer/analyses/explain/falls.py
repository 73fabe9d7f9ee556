"""Find the decisions after which a policy's value estimate fell most."""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from visualizer.episodes.data import EpisodeData

_FALLS = 3


def largest_falls(episode: EpisodeData, explains: Callable[[str], bool]) -> list[dict[str, Any]]:
    """Return the agent, the step and the two estimates of each of the largest falls."""
    falls = (each for each in _changes(episode, explains) if each[0] > 1e-6)
    return [
        {"agent": agent, "step": step, "value": value, "then": value - fall}
        for fall, agent, step, value in heapq.nlargest(_FALLS, falls)
    ]


def _changes(
    episode: EpisodeData, explains: Callable[[str], bool]
) -> Iterator[tuple[float, str, int, float]]:
    """Yield by how much each estimate exceeds the next one and the rewards in between.

    A reward that was expected and has been collected is then no fall.
    """
    latest: dict[str, tuple[int, float, float]] = {}  # the step, its value and the rewards since
    for block in episode.blocks():
        for agent in filter(explains, block.tracks):
            track = block.tracks[agent]
            values = np.where(track["action"] == "", np.nan, track.get("value", np.nan))
            for step, value, reward in zip(
                track["step"].tolist(), values.tolist(), track["reward"].tolist(), strict=True
            ):
                when, expected, paid = latest.get(agent, (0, np.nan, 0.0))
                if np.isnan(value):
                    latest[agent] = when, expected, paid + reward
                else:
                    yield expected - paid - value, agent, when, expected
                    latest[agent] = step, value, reward
    # An episode that is merely cut off has no fall at its end. One that is lost has.
    for agent, (when, expected, paid) in latest.items():
        if paid < 0:
            yield expected - paid, agent, when, expected
