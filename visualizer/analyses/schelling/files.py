"""The files of a Schelling diagram."""

from typing import TYPE_CHECKING, ClassVar

from typing_extensions import override

from visualizer.analyses.estimate_files import EstimateFiles, TableReader
from visualizer.storage.run_file import RunInfo
from visualizer.storage.tables import ESTIMATE

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class SchellingFiles(EstimateFiles):
    """Writes schelling.csv and its chart."""

    headers: ClassVar = {"schelling": ("others_cooperating", "role", *ESTIMATE)}
    charts = ("schelling",)

    @staticmethod
    @override
    def draw(name: str, table: TableReader, info: RunInfo) -> "Chart":
        from visualizer.analyses.schelling.chart import schelling_chart  # imports matplotlib

        return schelling_chart(table(name), info)
