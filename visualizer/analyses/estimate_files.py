"""The output of an analysis that ends in a few tables of estimates and their charts."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from typing_extensions import override

from visualizer.storage.output import Estimates, Output
from visualizer.storage.run_file import RunInfo
from visualizer.storage.tables import read_table, write_table

if TYPE_CHECKING:
    import pandas as pd

    from visualizer.render.charts.chart import Chart

TableReader = Callable[[str], "pd.DataFrame"]  # takes the name of a table, without ".csv"


class EstimateFiles(Output):
    """Writes each table that a report has rows for, and the charts of those tables.

    Attributes:
        headers: The columns of each table, by its name.
        charts: The tables that have a chart of the same name.
    """

    headers: ClassVar[Mapping[str, Sequence[str]]] = {}
    charts: ClassVar[Sequence[str]] = ()
    _written: Sequence[str] = ()

    @staticmethod
    def draw(name: str, table: TableReader, info: RunInfo) -> "Chart":
        """Draw one of `charts`. `info` is the content of run.json."""
        raise NotImplementedError

    @override
    def writes(self, name: str) -> bool:
        stem, _, ending = name.rpartition(".")
        return stem in {"csv": self.headers, self.options.plot_format: self.charts}.get(ending, ())

    @override
    def add_estimates(self, report: Estimates) -> None:
        for name in filter(report.rows.__contains__, self.headers):
            self._written = [*self._written, name]
            write_table(self.folder.path / f"{name}.csv", self.headers[name], report.rows[name])

    @override
    def finish(self) -> None:
        path = self.folder.path
        for name in filter(self._written.__contains__, self.charts):
            chart = self.draw(
                name, lambda table: read_table(path / f"{table}.csv"), self.folder.info
            )
            chart.write(path / self.chart_file(name))
