"""The files of a Shapley run."""

from typing import TYPE_CHECKING, ClassVar

from typing_extensions import override

from visualizer.analyses.estimate_files import EstimateFiles, TableReader
from visualizer.storage.run_file import RunInfo
from visualizer.storage.tables import ESTIMATE

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class ShapleyFiles(EstimateFiles):
    """Writes coalitions.csv, shapley.csv and the tables of effects, with their charts."""

    headers: ClassVar = {
        "coalitions": ("coalition", "episode", "seed", "value"),
        "shapley": ("agent", *ESTIMATE),
        "shapley_effects": ("agent", "on_agent", *ESTIMATE),
        "shapley_time": ("agent", "first_step", "last_step", *ESTIMATE),
        "shapley_interactions": ("agent", "other", *ESTIMATE),
    }
    charts = tuple(headers)[1:]

    @staticmethod
    @override
    def draw(name: str, table: TableReader, info: RunInfo) -> "Chart":
        from visualizer.analyses.shapley.chart import CHARTS  # imports matplotlib

        return CHARTS[name](table(name), info)
