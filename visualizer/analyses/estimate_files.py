"""The files of the analyses that end in a few tables of estimates, and their charts."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from typing_extensions import override

from visualizer.storage.output import Output, Report
from visualizer.storage.tables import read_table, write_table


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
        from visualizer.analyses.charts import draw

        path = self.folder.path
        for name in filter(self._written.__contains__, self.charts):
            chart = draw(name, lambda table: read_table(path / f"{table}.csv"), self.folder.info)
            chart.write(path / self.chart_file(name))
