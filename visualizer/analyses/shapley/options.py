"""The options of a Shapley run."""

from collections.abc import Sequence
from dataclasses import dataclass

from visualizer.options.declaration import (
    option,
)
from visualizer.options.playing import MAX_EPISODES, AnalysisOptions, MetricOptions
from visualizer.stats.shapley import Index


@dataclass(frozen=True, kw_only=True)
class AttributionOptions(
    MetricOptions, group="Attribution", defaults={"metric": "collective_return"}
):
    """The options that say what is attributed to which agents."""

    index: Index = option("shapley", "How contributions are weighed.")
    budget: int | None = option(
        None, "Play a sample of at most this many coalitions.", least=1, most=MAX_EPISODES
    )
    players: Sequence[str] = option(
        (), "Attribute only the agents that match this glob. The other agents always play."
    )


@dataclass(frozen=True, kw_only=True)
class ShapleyOptions(AttributionOptions, AnalysisOptions):
    """The options of a Shapley run."""
