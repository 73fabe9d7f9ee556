"""The options of a Schelling diagram."""

from dataclasses import dataclass

from visualizer.options.playing import AnalysisOptions


@dataclass(frozen=True, kw_only=True)
class SchellingOptions(AnalysisOptions):
    """The options of a Schelling diagram."""
