"""A Schelling diagram shows what cooperating and defecting pay."""

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.options.playing import NOT_FOR_ENTRANTS, AnalysisOptions
from visualizer.options.references import REFERENCE_HELP

COMMAND = Command(
    package=__name__,
    help="Measure what cooperating and defecting pay, by how many of the others cooperate.",
    options=AnalysisOptions,
    takes="entrants",
    operands={
        "cooperators": f"What plays the agents that cooperate: {REFERENCE_HELP}",
        "defectors": "What plays the others. Both play in the env of the first run.",
    },
    without=(*NOT_FOR_ENTRANTS, "metric"),
    tables={"schelling": ("others_cooperating", "role", *ESTIMATE)},
    charts={"schelling": ("schelling",)},
)
