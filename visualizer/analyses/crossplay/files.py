"""The files of cross-play."""

from typing import ClassVar

from visualizer.analyses.estimate_files import EstimateFiles
from visualizer.storage.tables import ESTIMATE


class CrossplayFiles(EstimateFiles):
    """Writes crossplay.csv, ratings.csv and their chart."""

    command = "crossplay"
    headers: ClassVar = {
        "crossplay": ("focal", "background", *ESTIMATE, "episodes", "win", "draw", "loss"),
        "ratings": ("entrant", "elo", "ci_low", "ci_high"),
    }
    charts = ("crossplay",)
