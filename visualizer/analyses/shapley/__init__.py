"""Shapley and Banzhaf values measure each agent's contribution."""

from visualizer.analyses.command import Command
from visualizer.analyses.shapley.options import ShapleyOptions

COMMAND = Command(
    package=__name__, help="Measure what each agent contributes.", options=ShapleyOptions
)
