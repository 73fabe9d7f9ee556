"""The files of a sweep."""

import csv
import json
from collections.abc import Sequence
from typing import Any

from typing_extensions import override

from visualizer.analyses.sweep.table import HEADER, SEEDS_HEADER, grid_columns, over_seeds
from visualizer.analyses.tiled_video import TiledVideo
from visualizer.storage.output import Estimates, Folder, Output
from visualizer.storage.tables import cells, read_table, write_table
from visualizer.system.files import atomic_file


class SweepFiles(Output):
    """Writes sweep.csv, which grows as checkpoints are finished, sweep_seeds.csv and a chart.

    Each report is also kept in scratch space, because training may have pruned its checkpoint by
    the time that the sweep is resumed.
    """

    @override
    def writes(self, name: str) -> bool:
        return name in ("sweep.csv", "sweep_seeds.csv", self.chart_file("sweep"))

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._table = folder.path / "sweep.csv"
        self._trials = list(folder.info.get("trials", ()))
        self._header = (*HEADER, *grid_columns(folder.info))
        self._known = {path.name for path in folder.scratch.glob("*.rows")}
        self._write_whole()

    @override
    def add_estimates(self, report: Estimates) -> None:
        rows = report.rows["sweep"]
        name = self._name_of(rows[0], report.part)
        with atomic_file(self.folder.scratch / name) as path:
            path.write_text(json.dumps(rows))
        if name not in self._known:
            with self._table.open("a", encoding="utf-8", errors="replace", newline="") as file:
                csv.writer(file).writerows(map(cells, rows))

    @override
    def close(self) -> None:
        self._write_whole()

    @override
    def finish(self) -> None:
        from visualizer.analyses.sweep.chart import sweep_chart

        table, info, seeds = read_table(self._table), self.folder.info, None
        if len(self._trials) > 1:
            path = self.folder.path / "sweep_seeds.csv"
            write_table(path, (*SEEDS_HEADER, *grid_columns(info)), over_seeds(table, info))
            seeds = read_table(path)
        sweep_chart(table, seeds, info).write(self.folder.path / self.chart_file("sweep"))

    def _name_of(self, row: Sequence[Any], cell: int) -> str:
        """Name the file of a report.

        The names sort by trial, checkpoint and env, and the returns come first.
        """
        checkpoint, measure, trial = row[0], row[1], row[HEADER.index("trial")]
        parts = [f"{self._trials.index(trial):09}"] * (len(self._trials) > 1)
        parts += [f"{checkpoint:020}", *[f"{cell:09}"] * (len(self._header) > len(HEADER))]
        return "_".join([*parts, str(int(measure in ("shapley", "banzhaf")))]) + ".rows"

    def _write_whole(self) -> None:
        parts = sorted(self.folder.scratch.glob("*.rows"))
        rows = (row for path in parts for row in json.loads(path.read_text()))
        # The rows of the first release have neither the trial nor its env steps.
        filled = (row if len(row) >= len(HEADER) else [*row, self._trials[0], ""] for row in rows)
        write_table(self._table, self._header, filled)


class SweepVideo(TiledVideo):
    """Writes sweep.mp4."""

    stem = "sweep"
