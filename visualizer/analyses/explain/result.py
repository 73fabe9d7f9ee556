"""The result of an explanation."""

import json
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd
import tree
from typing_extensions import override

from visualizer.analyses.explain import summary
from visualizer.analyses.result import PlottedResult, stored_table
from visualizer.errors import Flag, UserError
from visualizer.render.summary import Summary

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class ExplainResult(PlottedResult):
    """What the policies attend to, or what other actions would have earned."""

    prints_findings = True

    more_metrics = stored_table("more_metrics", "each action's outcome in each further metric.")

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The table in importance.csv: how far each feature moves each policy's action."""
        if self._is_what_if:
            raise UserError(
                f"This explanation tried other actions. Drop {Flag('step')} for importance."
            )
        return self._table("importance.csv")

    @cached_property
    def what_if(self) -> pd.DataFrame:
        """The table in what_if.csv: the outcome of each action at one step."""
        if not self._is_what_if:
            raise UserError(
                f"This explanation tried no other actions. Pass {Flag('step')} for that."
            )
        return self._table("what_if.csv")

    @property
    def falls(self) -> pd.DataFrame:
        """The steps of the first episode after which a value estimate fell most."""
        return pd.DataFrame(self.info.get("falls", []), columns=["agent", "step", "value", "then"])

    def plot(self) -> "Chart":
        """Draw the importance of the features, or the outcomes of the actions."""
        from visualizer.analyses.explain.chart import importance_chart

        return self._draw("what_if") if self._is_what_if else importance_chart(self.importance)

    @property
    def _is_what_if(self) -> bool:
        return self.info["settings"]["step"] is not None

    @override
    def _figures(self) -> list[bytes]:
        return self._stored_figures() or super()._figures()

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        if name != "what_if.csv":
            return table
        try:
            numbers = [tree.flatten(json.loads(each)) for each in table["action"]]
        except ValueError as error:
            raise UserError(
                f"{self.folder / name} has an action that is not JSON: {error}. Put back the file "
                "that the run wrote."
            ) from error
        return table.iloc[sorted(range(len(table)), key=numbers.__getitem__)].reset_index(drop=True)

    @override
    def _summaries(self) -> list[Summary]:
        if self._is_what_if:
            found = [summary.what_if_summary(self.what_if, self.info)]
            if command := self.info.get("by_hand"):
                found.append(Summary("To play on by hand", (), [], note=command, is_advice=True))
            return found
        return summary.importance_summaries(self.importance, self.info)

    @override
    def _findings(self) -> list[str]:
        if self._is_what_if:
            return [summary.what_if_finding(self.what_if, self.info)]
        return summary.importance_findings(self.importance)
