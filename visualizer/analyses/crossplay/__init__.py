"""Cross-play has every entrant play against every other, and rates them."""

from collections.abc import Sequence
from dataclasses import dataclass

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.options.declaration import (
    option,
)
from visualizer.options.playing import (
    MAX_EPISODES,
    NOT_FOR_ENTRANTS,
    AnalysisOptions,
    MeasuringOptions,
)
from visualizer.options.references import REFERENCE_HELP


@dataclass(frozen=True, kw_only=True)
class CrossplayOptions(MeasuringOptions, AnalysisOptions, group="Comparison"):
    """The options of cross-play."""

    focal: Sequence[str] = option(
        (),
        "A glob of the agents that the entrant of a row plays. By default it plays each "
        "agent in turn, alone.",
    )
    budget: int | None = option(
        None, "Play a sample of at most this many pairs of entrants.", least=1, most=MAX_EPISODES
    )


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
    tables={
        "crossplay": ("focal", "background", *ESTIMATE, "episodes", "win", "draw", "loss"),
        "ratings": ("entrant", "elo", "ci_low", "ci_high"),
        "more_metrics": ("metric", "focal", "background", *ESTIMATE),
    },
    charts={"crossplay": ("crossplay", "ratings")},
)
