"""The result of a Shapley run."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal

import pandas as pd
from typing_extensions import override

from visualizer.analyses.result import PlottedResult
from visualizer.analyses.shapley.files import ShapleyFiles
from visualizer.analyses.shapley.summary import effects_summary, shapley_summary
from visualizer.errors import UserError, check_choice
from visualizer.render.numbers import estimate_text, measure_name
from visualizer.render.summary import Summary

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class ShapleyResult(PlottedResult):
    """Each agent's contribution. In a notebook it shows as tables and charts."""

    @cached_property
    def values(self) -> pd.DataFrame:
        """The table in shapley.csv: each agent's value, with its 95% interval."""
        return self._table("shapley.csv")

    @cached_property
    def coalitions(self) -> pd.DataFrame:
        """The table in coalitions.csv: the value of each coalition in each episode."""
        return self._table("coalitions.csv")

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The table in shapley_effects.csv: each agent's value for each agent's own return."""
        return self._table(f"{self._name_of('effects')}.csv")

    @cached_property
    def time(self) -> pd.DataFrame:
        """The table in shapley_time.csv, which has each agent's value in each span of steps."""
        return self._table(f"{self._name_of('time')}.csv")

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """The table in shapley_interactions.csv: what each pair adds beyond its two members."""
        return self._table(f"{self._name_of('interactions')}.csv")

    def plot(
        self, table: Literal["values", "effects", "time", "interactions"] = "values"
    ) -> "Chart":
        """Draw a chart.

        Args:
            table: The table to draw. The chart of "values" has a bar and an interval for each
                agent.
        """
        check_choice("table", table, ("values", "effects", "time", "interactions"))
        return self._draw(ShapleyFiles, "shapley" if table == "values" else self._name_of(table))

    def _name_of(self, table: str) -> str:
        if not self._has(name := f"shapley_{table}"):
            usual = "it has one player, is incomplete, or is from an earlier release"
            reason = self.info.get("left_out", {}).get(name, usual)
            raise UserError(f"This run has no {name}.csv: {reason}.")
        return name

    def _has(self, name: str) -> bool:
        return f"{name}.csv" in self.info.get("files", ())

    @override
    def _charts(self) -> list["Chart"]:
        has_others = self._has("shapley_effects") and self.effects["on_agent"].nunique() > 1
        return [self.plot(), self.plot("effects")] if has_others else [self.plot()]

    @override
    def _summaries(self) -> list[Summary]:
        if not self.info["complete"]:
            return []
        effects = effects_summary(self.effects, self.info) if self._has("shapley_effects") else []
        return [shapley_summary(self.values, self.info), *effects]

    @override
    def _findings(self) -> list[str]:
        ranked = self.values.sort_values("value", ascending=False, kind="stable").to_numpy()
        most, least = (f"{row[0]}, with {estimate_text(*row[1:])}" for row in ranked[[0, -1]])
        metric = measure_name(self.info["settings"]["metric"])
        ending = f" The smallest is that of {least}." * (len(ranked) > 1)
        return [f"The largest estimated contribution to {metric} is that of {most}.{ending}"]
