"""A result is read from the folder that a command wrote. That needs no Ray, torch or env."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from typing_extensions import override

from visualizer.analyses.command import command_named, keeps_results
from visualizer.episodes.data import EpisodeData
from visualizer.errors import UserError
from visualizer.execution.journal import episodes_finished
from visualizer.options.references import brief
from visualizer.render import summary
from visualizer.render.display import Display
from visualizer.render.numbers import interval, measure_name, short
from visualizer.render.summary import Summary
from visualizer.storage.growing_table import read_unpublished
from visualizer.storage.run_file import RunInfo, read_run_file, run_in, runs_by_command
from visualizer.storage.save_dir import JOURNAL, UNFINISHED
from visualizer.storage.tables import as_written, read_table
from visualizer.system.files import TemporaryFolder

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class Result:
    """What one command wrote.

    Attributes:
        folder: Where its files are.
    """

    prints_findings: ClassVar[bool] = False  # whether the terminal shows its sentences too
    _shows_unfinished: ClassVar[bool] = False  # whether an incomplete run has tables to show

    def __init__(self, folder: Path, temporary: TemporaryFolder | None = None) -> None:
        self.folder = folder
        self._temporary = temporary  # The temporary folder is deleted when this handle is dropped.
        self._run = run_in(folder)  # A folder that holds only recordings needs no run.json.

    @property
    def info(self) -> dict[str, Any]:
        """The content of run.json."""
        return self._run or read_run_file(self.folder)

    def summaries(self) -> list[Summary]:
        """Return the short tables that the command prints."""
        if not (self.prints_findings and self.info["complete"]):
            return self._tables()
        return [*self._tables(), Summary("The answer", (), [], note="\n".join(self._findings()))]

    def _tables(self) -> list[Summary]:
        return [*summary.of_missing(self.info), *self._tables_so_far()]

    def _tables_so_far(self) -> list[Summary]:
        if self.info["complete"]:
            more = (
                _further_metrics(self._table("more_metrics.csv"))
                if self._has("more_metrics")
                else []
            )
            return summary.with_interval_notes([*self._summaries(), *more], self.info)
        found = [summary.INCOMPLETE]
        with suppress(UserError):  # An incomplete run may have no tables yet.
            found += self._summaries() if self._shows_unfinished else []
        return found

    def _summaries(self) -> list[Summary]:
        raise NotImplementedError

    def _findings(self) -> list[str]:
        """Say in a sentence or a few what a complete run found."""
        return []

    def _figures(self) -> list[bytes]:
        """Return the charts of a complete run, as PNG or SVG."""
        return self._stored_figures()

    def _stored_figures(self) -> list[bytes]:
        paths = (self.folder / Path(name).name for name in self.info.get("files", ()))
        return [
            each.read_bytes() for each in paths if each.suffix in (".png", ".svg") and each.exists()
        ]

    def _scenes(self) -> list[list[EpisodeData]]:
        """Return the episodes that a display of this result plays."""
        return []

    def _display(self) -> Display:
        is_complete = self.info["complete"]
        findings, figures = (self._findings(), self._figures()) if is_complete else ([], [])
        return Display(findings, self._tables(), figures, self._scenes())

    def _repr_html_(self) -> str:
        return display_of(self).html()

    def _has(self, table: str) -> bool:
        return f"{table}.csv" in self.info.get("files", ())

    def _check_not_replaced(self) -> None:
        if self._run is None:
            return
        now: RunInfo = runs_by_command(run_in(self.folder)).get(self._run["command"], {"id": ""})

        if now.get("id") != self._run.get("id"):
            raise UserError(
                f"The files of this result, in {self.folder}, were removed or replaced by a later "
                "run. Open the folder again, or give each run a save_dir of its own."
            )

    def _table(self, name: str) -> pd.DataFrame:
        self._check_not_replaced()
        scratch = self.folder / UNFINISHED
        # The run is still playing, or was killed.
        if (scratch / name).exists() and not self.info["complete"]:
            return read_unpublished(scratch / name, episodes_finished(scratch / JOURNAL))
        table = read_table(path := self.folder / name)
        if self.info["complete"] and (shape := self.info.get("tables", {}).get(name)):
            table = as_written(table, path, shape)
        return self._in_order(name, table)

    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Undo any sorting by a spreadsheet, as far as a sentence or a chart depends on it."""
        return table

    def __repr__(self) -> str:
        return "\n\n".join(each.text() for each in self.summaries())


class PlottedResult(Result):
    """A result that has a chart. In a notebook it shows as its tables and its charts."""

    def plot(self) -> "Chart":
        """Draw the main chart."""
        return self._draw(next(iter(command_named(self.info["command"]).charts)))

    def _charts(self) -> list["Chart"]:
        return [self.plot()]

    def _draw(self, name: str) -> "Chart":
        chart: Chart = command_named(self.info["command"]).draw(name, self._table, self.info)
        return chart

    @override
    def _figures(self) -> list[bytes]:
        return [each.png() for each in self._charts()]


def _further_metrics(table: pd.DataFrame) -> list[Summary]:
    """Summarise more_metrics.csv, whose rows have a metric, some labels and an estimate."""
    labels = list(table.columns[1:-3])
    return [
        Summary(
            f"The same for {measure_name(str(metric))}",
            [*labels, "value", "95% interval"],
            [
                [*map(brief, row[1:-3]), short(row[-3]), interval(*row[-2:])]
                for row in own.to_numpy()
            ],
            len(labels),
        )
        for metric, own in table.groupby("metric", sort=False)
    ]


def stored_table(name: str, rows: str) -> "cached_property[pd.DataFrame]":
    """Return the attribute of a result that has the table in NAME.csv. `rows` describes it."""
    attribute = cached_property(lambda result: result._table(f"{name}.csv"))
    attribute.__doc__ = f"The table in {name}.csv: {rows}"
    return attribute


def display_of(result: Result) -> Display:
    """Return what a notebook and a report show of a result."""
    return result._display()


def results_in(folder: Path) -> list[Result]:
    """Return the result of each analysis that wrote to a folder, the earliest first."""
    found = []
    for command, info in runs_by_command(run_in(folder)).items():
        if keeps_results(command):
            found.append(result_class(command)(folder))
            found[-1]._run = info
    return found


def result_class(command: str) -> type[Result]:
    """Return the class that reads the folder of one of the registry's analyses."""
    return command_named(command).subclasses("result", Result)[0]
