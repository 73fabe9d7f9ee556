"""The results that are tables of estimates with a chart, read from the folder that a run wrote."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from typing_extensions import override

from visualizer.api.results import Result
from visualizer.errors import UserError, check_choice
from visualizer.outputs.summaries.comparisons import crossplay_summaries, schelling_summaries
from visualizer.outputs.summaries.shapley import effects_summary, shapley_summary
from visualizer.outputs.summaries.sweep import seeds_summary, sweep_summary
from visualizer.outputs.summary import Summary, image, side_by_side

if TYPE_CHECKING:
    from visualizer.outputs.plots.chart import Chart


class _PlottedResult(Result):
    def plot(self) -> "Chart":
        raise NotImplementedError

    def _charts(self) -> list["Chart"]:
        return [self.plot()]

    def _draw(self, name: str) -> "Chart":
        from visualizer.outputs.plots.charts import draw

        return draw(name, lambda table: self._table(f"{table}.csv"), self.info)

    def _repr_html_(self) -> str:
        charts = self._charts() if self.info["complete"] else []
        tables = [each.html() for each in self.summaries()]
        return side_by_side([*tables, *(image(each.png(), "Chart") for each in charts)])


class ShapleyResult(_PlottedResult):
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
        """The table in shapley_time.csv: its value for the collective reward of each span."""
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
            table: Which one. That of the values has a bar for each agent, with its interval.
        """
        check_choice("table", table, ("values", "effects", "time", "interactions"))
        return self._draw("shapley" if table == "values" else self._name_of(table))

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
        effects = effects_summary(self.effects) if self._has("shapley_effects") else []
        return [shapley_summary(self.values, self.info), *effects]


class SweepResult(_PlottedResult):
    """Measures over the checkpoints of trials. In a notebook it shows as a table and a chart."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table in sweep.csv: a row for each trial, checkpoint, env, measure and agent."""
        return self._table("sweep.csv")

    @cached_property
    def over_seeds(self) -> pd.DataFrame:
        """The table in sweep_seeds.csv: each group's estimates over its training seeds."""
        if not self._has_trials:
            raise UserError("This sweep is incomplete, or has one trial. Its `table` says it all.")
        return self._table("sweep_seeds.csv")

    def plot(self) -> "Chart":
        """Draw each measure over training, with intervals."""
        from visualizer.outputs.plots.sweep import sweep_chart

        return sweep_chart(self.table, self.over_seeds if self._has_trials else None, self.info)

    @property
    def _has_trials(self) -> bool:
        return bool(self.info["complete"] and len(self.info.get("trials", ())) > 1)

    @override
    def _summaries(self) -> list[Summary]:
        if self._has_trials:
            return [seeds_summary(self.over_seeds, self.table, self.info)]
        return [sweep_summary(self.table, self.info)]


class CrossplayResult(_PlottedResult):
    """Every entrant against every other. In a notebook it shows as tables and a heat map."""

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
        return self._draw("crossplay")

    @override
    def _summaries(self) -> list[Summary]:
        is_complete = self.info["complete"]
        return crossplay_summaries(self.table, self.ratings, self.info) if is_complete else []


class SchellingResult(_PlottedResult):
    """What cooperating and defecting pay. In a notebook it shows as tables and the diagram."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table in schelling.csv: a row for each role and number of others who cooperate."""
        return self._table("schelling.csv")

    @property
    def verdict(self) -> dict[str, Any]:
        """Whether it is a `dilemma`, whether by `fear` or `greed`, and the other conditions.

        Each is True, False, or None where the intervals leave it open.
        """
        self._table("schelling.csv")  # It refuses a run that is incomplete, or was replaced.
        return dict(self.info["verdict"])

    def plot(self) -> "Chart":
        """Draw the Schelling diagram."""
        return self._draw("schelling")

    @override
    def _summaries(self) -> list[Summary]:
        return schelling_summaries(self.table, self.info) if self.info["complete"] else []
