"""The files of a sweep."""

from collections.abc import Sequence
from typing import Any

from typing_extensions import override

from visualizer.outputs.output import Folder, Output, Report
from visualizer.outputs.tables import read_table, write_table

_HEADER = ("checkpoint", "measure", "agent", "value", "ci_low", "ci_high")


class SweepFiles(Output):
    """Writes sweep.csv, which grows as checkpoints are finished, and sweep.png."""

    command = "sweep"
    files = (r"sweep\.(csv|png)",)

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._rows: list[Sequence[Any]] = []

    @override
    def add_report(self, report: Report) -> None:
        self._rows += report.rows["sweep"]
        write_table(self.folder.path / "sweep.csv", _HEADER, self._rows)

    @override
    def finish(self) -> None:
        from visualizer.outputs.plots import sweep_chart

        chart = sweep_chart(read_table(self.folder.path / "sweep.csv"), self.folder.info["colors"])
        chart.write(self.folder.path / "sweep.png")
