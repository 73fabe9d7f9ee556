"""The options of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from visualizer.options.declaration import option
from visualizer.options.playing import (
    AbsenceOptions,
    AnalysisOptions,
    GridOptions,
    SeveralMetricsOptions,
    VideoOptions,
)

EPISODES = 30


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(
    SeveralMetricsOptions,
    AbsenceOptions,
    GridOptions,
    VideoOptions,
    AnalysisOptions,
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
