"""The files of an evaluation."""

from typing import TYPE_CHECKING

from typing_extensions import override

from visualizer.analyses.estimate_files import EstimateFiles, TableReader
from visualizer.analyses.tiled_video import TiledVideo
from visualizer.storage.run_file import RunInfo
from visualizer.storage.tables import ESTIMATE

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart


class EvaluateFiles(EstimateFiles):
    """Writes scores.csv with its chart, differences.csv and score_episodes.csv."""

    headers = {  # noqa: RUF012
        "scores": ("entrant", "condition", "metric", *ESTIMATE, "episodes", "trials"),
        "differences": (
            *("entrant", "other", "condition", "metric"),
            *("difference", "ci_low", "ci_high", "p_value", "improvement"),
        ),
        "score_episodes": ("entrant", "trial", "condition", "metric", "episode", "seed", "value"),
    }
    charts = ("scores",)

    @staticmethod
    @override
    def draw(name: str, table: TableReader, info: RunInfo) -> "Chart":
        from visualizer.analyses.evaluate.chart import scores_chart

        return scores_chart(table("scores"), table("score_episodes"), info)


class EvaluateVideo(TiledVideo):
    """Writes evaluate.mp4."""

    stem = "evaluate"
