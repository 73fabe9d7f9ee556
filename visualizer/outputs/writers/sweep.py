"""The files of a sweep."""

import csv
import json

from typing_extensions import override

from visualizer.files import atomic_file
from visualizer.outputs.output import Folder, Output, Report
from visualizer.outputs.tables import cells, read_table, write_table

_HEADER = ("checkpoint", "measure", "agent", "value", "ci_low", "ci_high")


class SweepFiles(Output):
    """Writes sweep.csv, which grows as checkpoints are finished, and sweep.png.

    Each report is also kept in scratch space, since its checkpoint may be gone on resuming.
    """

    command = "sweep"
    files = (r"sweep\.(csv|png)",)

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._table = folder.path / "sweep.csv"
        self._known = {path.name for path in folder.scratch.glob("*.rows")}
        self._write_whole()

    @override
    def add_report(self, report: Report) -> None:
        rows = report.rows["sweep"]
        checkpoint, measure, *_ = rows[0]
        # Returns come before contributions.
        name = f"{checkpoint:020}_{int(measure in ('shapley', 'banzhaf'))}.rows"
        if name not in self._known:
            with atomic_file(self.folder.scratch / name) as path:
                path.write_text(json.dumps(rows))
            with self._table.open("a", encoding="utf-8", errors="replace", newline="") as file:
                csv.writer(file).writerows(map(cells, rows))

    @override
    def close(self) -> None:
        self._write_whole()

    @override
    def finish(self) -> None:
        from visualizer.outputs.plots import sweep_chart

        chart = sweep_chart(read_table(self._table), self.folder.info["colors"])
        chart.write(self.folder.path / "sweep.png")

    def _write_whole(self) -> None:
        parts = sorted(self.folder.scratch.glob("*.rows"))
        rows = (row for path in parts for row in json.loads(path.read_text()))
        write_table(self._table, _HEADER, rows)
