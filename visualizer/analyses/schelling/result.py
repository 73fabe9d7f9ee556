"""The result of a Schelling diagram."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.result import PlottedResult
from visualizer.analyses.schelling.files import SchellingFiles
from visualizer.analyses.schelling.summary import schelling_summaries, verdict_text
from visualizer.render.summary import Summary

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class SchellingResult(PlottedResult):
    """What cooperating and defecting pay. In a notebook it shows as tables and the diagram."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table in schelling.csv: a row for each role and number of others who cooperate."""
        return self._table("schelling.csv")

    @property
    def verdict(self) -> dict[str, Any]:
        """Whether the game is a social dilemma, and which conditions for that hold.

        The keys include `dilemma`, and `fear` and `greed` for its two possible causes. Each
        value is True, False, or None if the intervals leave it open.
        """
        # Reading the table refuses a run that is incomplete or was replaced.
        self._table("schelling.csv")
        return dict(self.info["verdict"])

    def plot(self) -> "Chart":
        """Draw the Schelling diagram."""
        return self._draw(SchellingFiles, "schelling")

    @override
    def _summaries(self) -> list[Summary]:
        return schelling_summaries(self.table, self.info) if self.info["complete"] else []

    @override
    def _findings(self) -> list[str]:
        return [f"{verdict_text(self.verdict)}."]
