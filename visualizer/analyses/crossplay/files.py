"""The files of cross-play."""

from typing import TYPE_CHECKING, ClassVar

from typing_extensions import override

from visualizer.analyses.estimate_files import EstimateFiles, TableReader
from visualizer.storage.run_file import RunInfo
from visualizer.storage.tables import ESTIMATE

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class CrossplayFiles(EstimateFiles):
    """Writes crossplay.csv, ratings.csv and their chart."""

    headers: ClassVar = {
        "crossplay": ("focal", "background", *ESTIMATE, "episodes", "win", "draw", "loss"),
        "ratings": ("entrant", "elo", "ci_low", "ci_high"),
    }
    charts = ("crossplay",)

    @staticmethod
    @override
    def draw(name: str, table: TableReader, info: RunInfo) -> "Chart":
        from visualizer.analyses.crossplay.chart import crossplay_chart  # imports matplotlib

        return crossplay_chart(table("crossplay"), table("ratings"), info)
