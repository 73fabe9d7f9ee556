"""An evaluation plays each entrant on the same seeds, and tests their differences."""

from visualizer.analyses.command import Command
from visualizer.analyses.evaluate.options import EvaluateOptions
from visualizer.options.references import REFERENCE_HELP

COMMAND = Command(
    package=__name__,
    help="Play each entrant on the same seeds, and say which is better and by how much.",
    options=EvaluateOptions,
    takes="entrants",
    operands={
        "entrant": f"{REFERENCE_HELP} Trials that differ only in their seed are one entrant. They "
        "play in the env of the first run.",
        "*more": "The other entrants.",
    },
    without=("checkpoint", "python", "video_every"),
)
