"""The result of an evaluation."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd
from typing_extensions import override

from visualizer.analyses.evaluate.files import EvaluateFiles
from visualizer.analyses.evaluate.summary import answers, evaluate_summaries
from visualizer.analyses.result import PlottedResult
from visualizer.render.summary import Summary

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class EvaluateResult(PlottedResult):
    """Each entrant's scores, and their differences. A notebook shows the answer and the chart."""

    prints_findings = True

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The table in scores.csv: a row for each condition, metric and entrant."""
        return self._table("scores.csv")

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The table in differences.csv: a row for each condition, metric and pair of entrants."""
        return self._table("differences.csv")

    @cached_property
    def by_episode(self) -> pd.DataFrame:
        """The table in score_episodes.csv: the value of each metric in each trial and episode."""
        return self._table("score_episodes.csv")

    def plot(self) -> "Chart":
        """Draw the scores with their intervals, or their curves over the levels of noise."""
        return self._draw(EvaluateFiles, "scores")

    @override
    def _summaries(self) -> list[Summary]:
        is_complete = self.info["complete"]
        return evaluate_summaries(self.scores, self.differences, self.info) if is_complete else []

    @override
    def _findings(self) -> list[str]:
        return answers(self.scores, self.differences, self.info)
