"""Which checkpoint to ship."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from visualizer.analyses.check.evidence import Evidence, Played
from visualizer.analyses.check.findings import Finding


class Choice(NamedTuple):
    """The best of some checkpoints, the measure that says so, and why it is that one."""

    played: Played
    evidence: Evidence
    measure: str
    reason: str
    among: int


def choose(
    trials: Sequence[Evidence],
    findings: Sequence[Finding],
    gone: Collection[Played],
    *,
    has_metric: bool,
) -> Choice:
    """Choose by the user's metric. Without one, a return that has misled is not trusted."""
    first = trials[0]
    fallen = [each for each in findings if "metric_falls" in each.kinds]
    measure, reason, sign = first.judge, "", first.sign(first.judge)
    if fallen and not has_metric:
        measure, reason = fallen[0].subject, "since the return has risen without it"
        sign = -1 if first.is_told_lower(measure) else 1
    elif first.successes and not (has_metric or first.are_opposed):
        measure, reason, sign = first.successes[0], "which is the env's flag of success", 1
    # Among opponents, each trial has played against itself, and its scores say nothing of others.
    candidates = [
        (played, evidence)
        for evidence in (trials[:1] if first.are_opposed else trials)
        for played in (evidence.own, evidence.other_mode, *[*evidence.earlier.values()][::-1])
        if played is not None and (played is evidence.own or played not in gone)
    ]

    def merit(candidate: tuple[Played, Evidence]) -> tuple[float, float]:
        played, _ = candidate
        return sign * played.mean(measure), played.mean(first.reward)

    return Choice(*max(candidates, key=merit), measure, reason, len(candidates))
