"""A check says what a run has learnt and what is wrong with it, by playing it in many ways."""

from dataclasses import dataclass

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.options.declaration import option
from visualizer.options.playing import AnalysisOptions, GateOptions, MeasuringOptions, VideoOptions


@dataclass(frozen=True, kw_only=True)
class CheckOptions(GateOptions, MeasuringOptions, VideoOptions, AnalysisOptions, group="Check"):
    """The options of a check."""

    watch: bool = option(
        False,
        "Go on as training saves checkpoints, and keep the page current, until Ctrl-C.",
        setting=None,
    )


COMMAND = Command(
    package=__name__,
    help="Say what a run or an experiment has learnt and what is wrong with it, on one page.",
    options=CheckOptions,
    takes="entrants",
    operands={
        "result": "A run, an experiment, or a function of yours. RESULT@120 checks that "
        "checkpoint in place of the last.",
        "*more": "More of those.",
    },
    without=(
        *("checkpoint", "seeds", "resume", "from_step", "missing_agents_behaviour", "idle_action"),
        *("save_video", "video_format", "video_every", "video_length"),
    ),
    tables={
        "findings": ("kind", "subject", "text", "trial", "checkpoint", "seed", "step"),
        "overview": ("trial", "checkpoint", "player", "measure", *ESTIMATE, "episodes"),
    },
)
