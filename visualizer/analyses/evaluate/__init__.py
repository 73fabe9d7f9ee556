"""An evaluation plays each entrant on the same seeds, and tests their differences."""

from collections.abc import Sequence
from dataclasses import dataclass

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.options.declaration import option
from visualizer.options.playing import GateOptions, GridOptions
from visualizer.options.references import REFERENCE_HELP


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(GridOptions, GateOptions, group="Comparison", defaults={"metric": ()}):
    """The options of an evaluation."""

    focal: Sequence[str] = option(
        (),
        "A glob of the agents that each entrant plays, while the first run plays the others. Their "
        "return is then the default metric. By default an entrant plays all agents, or, if "
        "those are opposed, each side against the other entrants.",
    )
    each: bool = option(
        False, "Make every trial of an experiment an entrant of its own, and pool none."
    )

    compares_noise = counts_actions = True


_SCORES = ("entrant", "condition", "metric", *ESTIMATE, "episodes", "trials")
_DIFFERENCES = (
    *("entrant", "other", "condition", "metric"),
    *("difference", "ci_low", "ci_high", "p_value", "improvement"),
    *("pairings", "won", "lost"),
)
COMMAND = Command(
    package=__name__,
    help="Play each entrant on the same seeds, and say which is better and by how much.",
    options=EvaluateOptions,
    takes="entrants",
    operands={
        "entrant": f"{REFERENCE_HELP} The trials of an experiment that differ only in their seed "
        "are one entrant. All play in the env of the first run.",
        "*more": "The other entrants.",
    },
    without=("checkpoint", "video_every"),
    tables={
        "scores": _SCORES,
        "differences": _DIFFERENCES,
        "score_episodes": ("entrant", "trial", "condition", "metric", "episode", "seed", "value"),
        "kpis": _SCORES,
        "kpi_differences": _DIFFERENCES,
        "action_shares": ("entrant", "condition", "agents", "action", "share"),
        "changes": (
            *("entrant", "condition", "baseline", "metric"),
            *("change", "ci_low", "ci_high", "p_value"),
        ),
    },
    charts={"scores": ("scores", "score_episodes")},
)
