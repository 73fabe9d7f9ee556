"""The files of a Schelling diagram."""

from typing import ClassVar

from visualizer.analyses.estimate_files import EstimateFiles
from visualizer.storage.tables import ESTIMATE


class SchellingFiles(EstimateFiles):
    """Writes schelling.csv and its chart."""

    command = "schelling"
    headers: ClassVar = {"schelling": ("others_cooperating", "role", *ESTIMATE)}
    charts = ("schelling",)
