"""The options of cross-play."""

from collections.abc import Sequence
from dataclasses import dataclass

from visualizer.options.declaration import (
    option,
)
from visualizer.options.playing import MAX_EPISODES, AnalysisOptions, MetricOptions


@dataclass(frozen=True, kw_only=True)
class CrossplayOptions(MetricOptions, AnalysisOptions, group="Comparison"):
    """The options of cross-play."""

    focal: Sequence[str] = option(
        (),
        "A glob of the agents that the entrant of a row plays. By default it plays each "
        "agent in turn, alone.",
    )
    budget: int | None = option(
        None, "Play a sample of at most this many pairs of entrants.", least=1, most=MAX_EPISODES
    )
