"""From the claims of all rules to a few findings: corrected together, folded and ordered."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from visualizer.analyses.check import rules
from visualizer.analyses.check.evidence import Claim, Evidence, Example
from visualizer.errors import listed
from visualizer.stats.differences import ALPHA, holm

_MOST_KINDS = 2


class _Clear(NamedTuple):
    kind: str
    claim: Claim
    evidence: Evidence


class Finding(NamedTuple):
    """Something that is wrong with a trial. `kinds` are those of all that was folded into it."""

    kinds: Sequence[str]
    subject: str
    text: str
    evidence: Evidence
    example: Example | None


def findings_in(trials: Sequence[Evidence]) -> tuple[list[Finding], list[str]]:
    """Return the findings, with most at stake first, and the kinds that could be tried."""
    tests = [
        _Clear(kind, claim, evidence)
        for kind in rules.KINDS
        for evidence in trials
        for claim in import_module(f"{rules.__name__}.{kind}").claims(evidence)
    ]
    causes: dict[object, list[_Clear]] = {}
    for each, p_value in zip(tests, holm([each.claim.p_value for each in tests]), strict=True):
        if p_value <= ALPHA:
            causes.setdefault(each.claim.cause or (each.kind, each.claim.subject), []).append(each)
    ordered = sorted(causes.values(), key=lambda own: -max(each.claim.stake for each in own))
    found = [_folded(own, names_trial=len(trials) > 1) for own in ordered]
    return found, list(dict.fromkeys(each.kind for each in tests))


def _folded(clear: Sequence[_Clear], *, names_trial: bool) -> Finding:
    """Tell what has one cause as it shows in the trial where it shows most."""
    by_stake = sorted(clear, key=lambda each: -each.claim.stake)
    evidence = by_stake[0].evidence
    kinds: dict[str, dict[str, Claim]] = {}  # the claim with most at stake on each subject
    for kind, claim, _ in (each for each in by_stake if each.evidence is evidence):
        kinds.setdefault(kind, {}).setdefault(claim.subject, claim)
    names = sorted(kinds, key=rules.KINDS.index)
    told = [list(kinds[name].values()) for name in names[:_MOST_KINDS]]
    parts = [part for first, *more in told for part in (first.text, _likewise(more))]
    if others := list(dict.fromkeys(e.evidence.trial for e in clear if e.evidence is not evidence)):
        parts.append(f"It shows in {listed(others, 6)} too.")
    nearest = told[-1][0]  # Of two kinds, the later one is nearer to the cause.
    text = " ".join(filter(None, [*parts, nearest.advice]))
    lead = f"{evidence.trial}: " if names_trial else ""
    return Finding(names, told[0][0].subject, lead + text, evidence, nearest.example)


def _likewise(claims: Sequence[Claim]) -> str:
    if briefs := [each.brief for each in claims[:_MOST_KINDS] if each.brief]:
        return f"Likewise, {' and '.join(briefs)}."
    return f"The same goes for {listed([each.subject for each in claims], 6)}." if claims else ""
