"""Shapley and Banzhaf values measure each agent's contribution."""

from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import override

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.options.declaration import (
    option,
)
from visualizer.options.playing import MAX_EPISODES, AnalysisOptions, MeasuringOptions
from visualizer.stats import Index


@dataclass(frozen=True, kw_only=True)
class AttributionOptions(
    MeasuringOptions, group="Attribution", defaults={"metric": "collective_return"}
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

    @property
    @override
    def has_stand_ins(self) -> bool:
        return True


_TABLES = {
    "coalitions": ("coalition", "episode", "seed", "value"),
    "shapley": ("agent", *ESTIMATE),
    "shapley_effects": ("agent", "on_agent", *ESTIMATE),
    "shapley_time": ("agent", "first_step", "last_step", *ESTIMATE),
    "shapley_interactions": ("agent", "other", *ESTIMATE),
}
COMMAND = Command(
    package=__name__,
    help="Measure what each agent contributes.",
    options=ShapleyOptions,
    tables=_TABLES | {"more_metrics": ("metric", "agent", *ESTIMATE)},
    charts={name: (name,) for name in _TABLES if name != "coalitions"},
)
