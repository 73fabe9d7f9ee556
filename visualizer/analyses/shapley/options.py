"""The options of a Shapley run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from visualizer.options.declaration import (
    Options,
    as_text,
    option,
)
from visualizer.options.playing import MAX_EPISODES, METRIC_HELP, AnalysisOptions

Index = Literal["shapley", "banzhaf"]


@dataclass(frozen=True, kw_only=True)
class AttributionOptions(Options, group="Attribution"):
    """What is attributed to whom."""

    index: Index = option("shapley", "How contributions are weighed.")
    metric: Any = option("collective_return", f"What is measured: {METRIC_HELP}", text=as_text(str))
    budget: int | None = option(
        None, "Sample, playing at most this many coalitions.", least=1, most=MAX_EPISODES
    )
    players: Sequence[str] = option(
        (), "Attribute only the agents that match this glob; the rest always play."
    )


@dataclass(frozen=True, kw_only=True)
class ShapleyOptions(AttributionOptions, AnalysisOptions):
    """The options of a Shapley run."""
