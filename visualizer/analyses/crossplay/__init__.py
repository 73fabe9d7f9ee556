"""Cross-play has every entrant play against every other, and rates them."""

from visualizer.analyses.command import Command
from visualizer.analyses.crossplay.options import CrossplayOptions
from visualizer.options.playing import NOT_FOR_ENTRANTS
from visualizer.options.references import REFERENCE_HELP

COMMAND = Command(
    package=__name__,
    help="Play every entrant against every other, for a matrix, win rates and ratings.",
    options=CrossplayOptions,
    takes="entrants",
    operands={
        "entrant": f"{REFERENCE_HELP} `@all` stands for each checkpoint, `::*` for each policy, "
        "and an experiment for each trial. They play in the env of the first run.",
        "*more": "The other entrants.",
    },
    without=NOT_FOR_ENTRANTS,
)
