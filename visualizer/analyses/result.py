"""A result is read from the folder that a command wrote. That needs no Ray, torch or env."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from visualizer.analyses.estimate_files import EstimateFiles
from visualizer.analyses.registry import command_named
from visualizer.errors import UserError
from visualizer.execution.journal import ROLLOUT, Journal
from visualizer.render import summary
from visualizer.render.summary import image, side_by_side
from visualizer.storage.growing_table import read_unpublished
from visualizer.storage.run_file import RunInfo, read_run_file, run_in, runs_by_command
from visualizer.storage.save_dir import JOURNAL, UNFINISHED
from visualizer.storage.tables import read_table
from visualizer.system.files import TemporaryFolder

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class Result:
    """What one command wrote.

    Attributes:
        folder: Where its files are.
    """

    def __init__(self, folder: Path, temporary: TemporaryFolder | None = None) -> None:
        self.folder = folder
        self._temporary = temporary  # The temporary folder is deleted when this handle is dropped.
        self._run = run_in(folder)  # A folder that holds only recordings needs no run.json.

    @property
    def info(self) -> dict[str, Any]:
        """The content of run.json."""
        return self._run or read_run_file(self.folder)

    def summaries(self) -> list[summary.Summary]:
        """Return the short tables that the command prints."""
        if self.info["complete"]:
            return summary.with_interval_notes(self._summaries(), self.info)
        found = [summary.INCOMPLETE]
        with suppress(UserError):  # An incomplete run may have no tables yet.
            found += self._summaries()
        return found

    def _summaries(self) -> list[summary.Summary]:
        raise NotImplementedError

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
            return read_unpublished(scratch / name, len(Journal(scratch / JOURNAL).values(ROLLOUT)))
        return read_table(self.folder / name)

    def __repr__(self) -> str:
        return "\n\n".join(each.text() for each in self.summaries())


class PlottedResult(Result):
    """A result that has a chart. In a notebook it shows as its tables and its charts."""

    def plot(self) -> "Chart":
        """Draw the main chart."""
        raise NotImplementedError

    def _charts(self) -> list["Chart"]:
        return [self.plot()]

    def _draw(self, files: type[EstimateFiles], name: str) -> "Chart":
        return files.draw(name, lambda table: self._table(f"{table}.csv"), self.info)

    def _repr_html_(self) -> str:
        charts = self._charts() if self.info["complete"] else []
        tables = [each.html() for each in self.summaries()]
        return side_by_side([*tables, *(image(each.png(), "Chart") for each in charts)])


def result_class(command: str) -> type[Result]:
    """Return the class that reads the folder of one of the registry's analyses."""
    return command_named(command).subclasses("result", Result)[0]
