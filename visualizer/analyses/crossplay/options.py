"""The options of cross-play."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from visualizer.options.declaration import (
    as_text,
    option,
)
from visualizer.options.playing import MAX_EPISODES, METRIC_HELP, AnalysisOptions


@dataclass(frozen=True, kw_only=True)
class CrossplayOptions(AnalysisOptions, group="Comparison"):
    """The options of cross-play."""

    focal: Sequence[str] = option(
        (), "The agents that a row's entrant plays, by glob. By default each in turn, alone."
    )
    metric: Any = option(
        None, f"The value, if not the focal agents' mean return: {METRIC_HELP}", text=as_text(str)
    )
    budget: int | None = option(
        None, "Sample, playing at most this many pairs.", least=1, most=MAX_EPISODES
    )
