"""A flag of success is false in some episodes. Among opponents, that is only a loss."""

from collections.abc import Iterator
from typing import Any

from visualizer.analyses.check.evidence import MISLED, NOTHING, Claim, Evidence, Example
from visualizer.analyses.check.rules import metric_falls
from visualizer.analyses.expression import Expression
from visualizer.analyses.find.episodes import find_episodes, split_text
from visualizer.errors import Flag
from visualizer.stats.contrasts import p_of_share
from visualizer.stats.differences import ALPHA

_MATTERS = 0.02


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test each flag, and say what the failures have in common."""
    own = evidence.own
    for flag in () if evidence.are_opposed else evidence.successes:
        count, total = int((own.totals[flag] == 0).sum()), int(own.totals[flag].count())
        if count <= _MATTERS * total:
            yield NOTHING
            continue
        where = f"not {flag}" if flag.isidentifier() else f"not `{flag}`"
        typical, told = _in_common(evidence, where)
        text = f"{flag} is false in {count} of {total} episodes ({count / total:.0%})."
        for lead, split in told.items():
            text += f" {lead}, {split_text(split, count, total - count)}."
        falls = (each.p_value for each in metric_falls.claims(evidence) if each.subject == flag)
        alike = " ".join([flag, *(each["feature"] for each in told.values())])
        yield Claim(
            p_of_share(count, total, _MATTERS),
            0.5 * count / total,
            flag,
            text,
            f"To watch them, use `find` with {Flag('where', where)}.",
            MISLED if min(falls, default=1) <= ALPHA / 100 else alike,
            Example(own, typical),
        )


def _in_common(evidence: Evidence, where: str) -> tuple[int, dict[str, Any]]:
    """Return a typical failure, and what sets the failures apart at the start and in play.

    A KPI of which they have more tells most. That they earn less would go without saying.
    """
    own, kpis = evidence.own, evidence.kpis
    starts = [] if own.steps is None else [own.steps[own.steps["step"] == 0]]
    found = find_episodes(
        Expression(where, "where"),
        own.totals[["episode", "seed", *kpis]],
        starts,
        own.resets,
        {},
        most_told=len(kpis),
    ).info
    splits = found.get("splits", ())
    at_start = [each for each in splits if each["at"] == "start"]
    in_play = [e for e in splits if e["at"] == "during" and e["feature"] in kpis]
    in_play.sort(key=lambda each: each["is_below"])
    leads = {"At the start": at_start, "During play": in_play}
    return found["shown"][0], {lead: each[0] for lead, each in leads.items() if each}
