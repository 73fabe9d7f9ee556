"""An explanation shows what a policy attends to, or what another action would have earned."""

from visualizer.analyses.command import Command
from visualizer.analyses.explain.options import ExplainOptions

COMMAND = Command(
    package=__name__,
    help="Show what a policy attends to, or what other actions would have earned at one step.",
    options=ExplainOptions,
    without=("from_step", "missing_agents_behaviour", "resume", "video_every"),
)
