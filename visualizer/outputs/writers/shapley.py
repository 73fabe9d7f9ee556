"""The files of a Shapley run."""

from typing_extensions import override

from visualizer.outputs.output import Output, Report
from visualizer.outputs.tables import read_table, write_table

_HEADERS = {
    "coalitions": ("coalition", "episode", "seed", "value"),
    "shapley": ("agent", "value", "ci_low", "ci_high"),
}


class ShapleyFiles(Output):
    """Writes coalitions.csv, shapley.csv and shapley.png."""

    command = "shapley"
    files = (r"coalitions\.csv", r"shapley\.(csv|png)")

    @override
    def add_report(self, report: Report) -> None:
        for name, header in _HEADERS.items():
            write_table(self.folder.path / f"{name}.csv", header, report.rows[name])

    @override
    def finish(self) -> None:
        from visualizer.outputs.plots import shapley_chart

        chart = shapley_chart(read_table(self.folder.path / "shapley.csv"), self.folder.info)
        chart.write(self.folder.path / "shapley.png")
