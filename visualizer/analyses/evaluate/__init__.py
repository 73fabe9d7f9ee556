"""An evaluation plays each entrant on the same seeds, and tests their differences."""

from collections.abc import Sequence
from dataclasses import dataclass

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.options.declaration import option
from visualizer.options.playing import (
    GridOptions,
)
from visualizer.options.references import REFERENCE_HELP


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(
    GridOptions,
    group="Comparison",
    defaults={"metric": ()},
):
    """The options of an evaluation."""

    focal: Sequence[str] = option(
        (),
        "A glob of the agents that each entrant plays, while the first run plays the others. Their "
        "return is then the default metric. By default an entrant plays all agents.",
    )

    compares_noise = True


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
    without=("checkpoint", "video_every"),
    tables={
        "scores": ("entrant", "condition", "metric", *ESTIMATE, "episodes", "trials"),
        "differences": (
            *("entrant", "other", "condition", "metric"),
            *("difference", "ci_low", "ci_high", "p_value", "improvement"),
        ),
        "score_episodes": ("entrant", "trial", "condition", "metric", "episode", "seed", "value"),
    },
    charts={"scores": ("scores", "score_episodes")},
)
