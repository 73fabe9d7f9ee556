"""Play a little before the long play, to refuse at once what would otherwise fail late."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from visualizer.analyses.metric import Metric
from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import split
from visualizer.execution.conditions import Condition, Evaluation
from visualizer.execution.play import FinishedEpisode, play_chunk
from visualizer.execution.series import end_series
from visualizer.options.playing import AnalysisOptions

_FIRST_STEPS, _WHOLE_EPISODES = 3, 3


def try_out(
    conditions: Sequence[Condition], metrics: Sequence[Metric], options: AnalysisOptions
) -> None:
    """Play each condition's first steps, and refuse a metric whose info the env does not report.

    An info may come only at the end or with a rare event, so whole episodes are then tried.
    """
    played = _play(conditions, 1, _FIRST_STEPS + (options.from_step or 0), options)
    if any(metric.missing_from(played) for metric in metrics):
        played += _play(conditions, _WHOLE_EPISODES, None, options)
    for metric in metrics:
        if missing := metric.missing_from(played):
            raise UserError(
                f"{Flag('metric', metric.name)} cannot be measured. In {_WHOLE_EPISODES} episodes "
                f"of each entrant, the env gave {missing} If the info tells of a rare event, have "
                "the env give 0 on the other steps."
            )
        if metric.name == "peace":
            metric(played[0])  # This refuses an env that reports no tags.


def _play(
    conditions: Sequence[Condition], episodes: int, steps: int | None, options: AnalysisOptions
) -> list[EpisodeTotals]:
    few = [replace(each, episodes=each.episodes[:episodes]) for each in conditions]
    cut_at = steps and min(steps, few[0].horizon or steps)
    evaluation = Evaluation("trial", few, id, options.batch_size, cut_at=cut_at)
    finished: list[FinishedEpisode] = []
    try:
        for chunk in split(evaluation, lambda _: None, options):
            play_chunk(chunk, Path(), finished)
    finally:
        end_series(few[0].env)
    return [each.totals for each in finished]
