"""The options of cross-play."""

from collections.abc import Sequence
from dataclasses import dataclass

from visualizer.options.declaration import (
    option,
)
from visualizer.options.metric import MetricOptions
from visualizer.options.playing import MAX_EPISODES, AnalysisOptions


@dataclass(frozen=True, kw_only=True)
class CrossplayOptions(MetricOptions, AnalysisOptions, group="Comparison"):
    """The options of cross-play."""

    focal: Sequence[str] = option(
        (), "The agents that a row's entrant plays, by glob. By default each in turn, alone."
    )
    budget: int | None = option(
        None, "Sample, playing at most this many pairs.", least=1, most=MAX_EPISODES
    )
