"""The result of a Shapley run."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from typing_extensions import override

from visualizer.analyses.direction import direction_in
from visualizer.analyses.result import PlottedResult, stored_table
from visualizer.errors import UserError, check_choice
from visualizer.render.numbers import estimate_text, interval, measure_name, short
from visualizer.render.summary import Summary, count_episodes, how_played
from visualizer.storage.tables import in_order

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


_STRONGEST = 5


class ShapleyResult(PlottedResult):
    """Each agent's contribution. In a notebook it shows as tables and charts."""

    values = stored_table("shapley", "each agent's value, with its 95% interval.")
    coalitions = stored_table("coalitions", "the value of each coalition in each episode.")
    more_metrics = stored_table("more_metrics", "each agent's value for each further metric.")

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
        return self._draw("shapley" if table == "values" else self._name_of(table))

    def _name_of(self, table: str) -> str:
        if not self._has(name := f"shapley_{table}"):
            usual = "it has one player, is incomplete, or is from an earlier release"
            reason = self.info.get("left_out", {}).get(name, usual)
            raise UserError(f"This run has no {name}.csv: {reason}.")
        return name

    @override
    def _charts(self) -> list["Chart"]:
        has_others = self._has("shapley_effects") and self.effects["on_agent"].nunique() > 1
        return [self.plot(), self.plot("effects")] if has_others else [self.plot()]

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        players = self.info["settings"]["players"]
        return in_order(table, agent=players, other=players, first_step=None)

    @override
    def _summaries(self) -> list[Summary]:
        effects = effects_summary(self.effects, self.info) if self._has("shapley_effects") else []
        return [shapley_summary(self.values, self.info), *effects]

    @override
    def _findings(self) -> list[str]:
        ranked = self.values.sort_values("value", ascending=False, kind="stable").to_numpy()
        most, least = (f"{row[0]}, with {estimate_text(*row[1:])}" for row in ranked[[0, -1]])
        metric = measure_name(name := self.info["settings"]["metric"])
        if (direction := direction_in(self.info, name)).sign < 0:
            metric += f" ({direction})"
        ending = f" The smallest is that of {least}." * (len(ranked) > 1)
        return [f"The largest estimated contribution to {metric} is that of {most}.{ending}"]


def shapley_summary(values: pd.DataFrame, info: Mapping[str, Any]) -> Summary:
    """Summarise shapley.csv, and how its values were estimated."""
    settings = info["settings"]
    rows = [
        [agent, short(value), interval(low, high)]
        for agent, value, low, high in values.itertuples(index=False)
    ]
    note = (
        f"{'Exact' if info['exact'] else 'Sampled'}: {info['coalitions']} coalitions, "
        f"{count_episodes(len(info['seeds']))} each, {settings['stand_in']} stand-ins"
        f"{how_played(info)}."
    )
    if info["undefined_values"]:
        note += f" {info['undefined_values']} undefined values count as 0."
    for name, reason in info.get("left_out", {}).items():
        note += f" {name}.csv is left out: {reason}."
    title = f"{settings['index'].title()} values of {measure_name(settings['metric'])}"
    return Summary(title, ("agent", "value", "95% interval"), rows, note=note)


def effects_summary(effects: pd.DataFrame, info: Mapping[str, Any]) -> list[Summary]:
    """List the largest effects on other agents, among those whose interval does not include 0."""
    is_clear = (effects["ci_low"] > 0) | (effects["ci_high"] < 0)
    if len(info["seeds"]) > 1 and info["exact"]:  # An effect has no interval if all seeds agree.
        is_clear |= effects["ci_low"].isna() & (effects["value"].abs() > 0)
    clear = effects[is_clear & (effects["agent"] != effects["on_agent"])]
    largest = clear.sort_values("value", key=abs, ascending=False, kind="stable")
    rows = [
        [agent, "helps" if value > 0 else "harms", other, short(value), interval(low, high)]
        for agent, other, value, low, high in largest.itertuples(index=False)
    ]
    header = ("agent", "", "whom", "value", "95% interval")
    return [Summary("Effects on others", header, rows, 3, most_rows=_STRONGEST)] if rows else []
