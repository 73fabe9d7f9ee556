"""The result of a sweep."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd
from typing_extensions import override

from visualizer.analyses.result import PlottedResult
from visualizer.analyses.sweep.summary import seeds_summary, sweep_findings, sweep_summary
from visualizer.errors import UserError
from visualizer.render.summary import Summary

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class SweepResult(PlottedResult):
    """The measures at each checkpoint of some trials. A notebook shows a table and a chart."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table in sweep.csv: a row for each trial, checkpoint, env, measure and agent."""
        return self._table("sweep.csv")

    @cached_property
    def over_seeds(self) -> pd.DataFrame:
        """The table in sweep_seeds.csv: each group's estimates over its training seeds."""
        if not self._has_trials:
            raise UserError(
                "This sweep is incomplete or has only one trial, so it has no estimates over "
                "training seeds. Use its `table`."
            )
        return self._table("sweep_seeds.csv")

    def plot(self) -> "Chart":
        """Draw each measure over training, with intervals."""
        from visualizer.analyses.sweep.chart import sweep_chart

        return sweep_chart(self.table, self.over_seeds if self._has_trials else None, self.info)

    @property
    def _has_trials(self) -> bool:
        return bool(self.info["complete"] and len(self.info.get("trials", ())) > 1)

    @override
    def _summaries(self) -> list[Summary]:
        if self._has_trials:
            return [seeds_summary(self.over_seeds, self.table, self.info)]
        return [sweep_summary(self.table, self.info)]

    @override
    def _findings(self) -> list[str]:
        return sweep_findings(
            self.over_seeds if self._has_trials else self.table, self.table, self.info
        )
