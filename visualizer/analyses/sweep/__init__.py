"""A sweep takes the same measures at each checkpoint of one or more trials."""

from visualizer.analyses.command import Command
from visualizer.analyses.sweep.options import SweepOptions

COMMAND = Command(
    package=__name__,
    help="Take the same measures at each checkpoint of a run, an experiment or several runs.",
    options=SweepOptions,
    takes="trials",
    operands={
        "result": "The folder of a trial or of an experiment.",
        "*more": "More such folders.",
    },
    without=("checkpoint", "video_every"),
)
