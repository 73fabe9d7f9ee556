"""The files of a Shapley run."""

from typing import ClassVar

from visualizer.analyses.estimate_files import EstimateFiles
from visualizer.storage.tables import ESTIMATE


class ShapleyFiles(EstimateFiles):
    """Writes coalitions.csv, shapley.csv and the tables of effects, with their charts."""

    command = "shapley"
    headers: ClassVar = {
        "coalitions": ("coalition", "episode", "seed", "value"),
        "shapley": ("agent", *ESTIMATE),
        "shapley_effects": ("agent", "on_agent", *ESTIMATE),
        "shapley_time": ("agent", "first_step", "last_step", *ESTIMATE),
        "shapley_interactions": ("agent", "other", *ESTIMATE),
    }
    charts = tuple(headers)[1:]
