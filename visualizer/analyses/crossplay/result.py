"""The result of cross-play."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd
from typing_extensions import override

from visualizer.analyses.crossplay.files import CrossplayFiles
from visualizer.analyses.crossplay.summary import crossplay_summaries
from visualizer.analyses.result import PlottedResult
from visualizer.render.numbers import estimate_text
from visualizer.render.summary import Summary, short_labels

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class CrossplayResult(PlottedResult):
    """How each entrant does against every other. A notebook shows tables and a heat map."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table in crossplay.csv: a row for each focal and background entrant."""
        return self._table("crossplay.csv")

    @cached_property
    def ratings(self) -> pd.DataFrame:
        """The table in ratings.csv: each entrant's rating on the Elo scale, the highest first."""
        return self._table("ratings.csv")

    def plot(self) -> "Chart":
        """Draw heat maps of the values and of the wins, beside the ratings."""
        return self._draw(CrossplayFiles, "crossplay")

    @override
    def _summaries(self) -> list[Summary]:
        is_complete = self.info["complete"]
        return crossplay_summaries(self.table, self.ratings, self.info) if is_complete else []

    @override
    def _findings(self) -> list[str]:
        labels = short_labels(self.info)
        first, second = (
            f"{labels[row[0]]}, {estimate_text(*row[1:])}" for row in self.ratings.to_numpy()[:2]
        )
        warning = " The results have a cycle, so this ranking misleads." * bool(self.info["cycle"])
        return [
            f"The highest Elo rating is that of {first}. The next is that of {second}.{warning}"
        ]
