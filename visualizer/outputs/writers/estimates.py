"""The files of the analyses that end in a few tables of estimates, and their charts."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from typing_extensions import override

from visualizer.outputs.output import Output, Report
from visualizer.outputs.tables import ESTIMATE, read_table, write_table


class EstimateFiles(Output):
    """Writes each table that a report has rows for."""

    command = ""
    headers: ClassVar[Mapping[str, Sequence[str]]] = {}
    charts: ClassVar[Sequence[str]] = ()

    @override
    def writes(self, name: str) -> bool:
        stem, _, ending = name.rpartition(".")
        return stem in {"csv": self.headers, self.options.plot_format: self.charts}.get(ending, ())

    @override
    def add_report(self, report: Report) -> None:
        self._written = [name for name in self.headers if name in report.rows]
        for name in self._written:
            write_table(self.folder.path / f"{name}.csv", self.headers[name], report.rows[name])

    @override
    def finish(self) -> None:
        from visualizer.outputs.plots.charts import draw

        path = self.folder.path
        for name in filter(self._written.__contains__, self.charts):
            chart = draw(name, lambda table: read_table(path / f"{table}.csv"), self.folder.info)
            chart.write(path / self.chart_file(name))


class ShapleyFiles(EstimateFiles):
    """Writes coalitions.csv, shapley.csv and the tables of effects, with their charts."""

    command = "shapley"
    headers: ClassVar = {
        "coalitions": ("coalition", "episode", "seed", "value"),
        "shapley": ("agent", *ESTIMATE),
        "shapley_effects": ("agent", "on_agent", *ESTIMATE),
        "shapley_time": ("agent", "first_step", "last_step", *ESTIMATE),
        "shapley_interactions": ("agent", "other", *ESTIMATE),
    }
    charts = tuple(headers)[1:]


class CrossplayFiles(EstimateFiles):
    """Writes crossplay.csv, ratings.csv and their chart."""

    command = "crossplay"
    headers: ClassVar = {
        "crossplay": ("focal", "background", *ESTIMATE, "episodes", "win", "draw", "loss"),
        "ratings": ("entrant", "elo", "ci_low", "ci_high"),
    }
    charts = ("crossplay",)


class SchellingFiles(EstimateFiles):
    """Writes schelling.csv and its chart."""

    command = "schelling"
    headers: ClassVar = {"schelling": ("others_cooperating", "role", *ESTIMATE)}
    charts = ("schelling",)
