"""A rollout plays episodes, and writes their tables, videos and recordings."""

from visualizer.analyses.command import Command
from visualizer.analyses.rollout.options import RolloutOptions

COMMAND = Command(package=__name__, help="Play episodes.", options=RolloutOptions)
