"""An earlier checkpoint clearly beats the last."""

from collections.abc import Iterator

from visualizer.analyses.check.evidence import MISLED, NOTHING, Claim, Evidence

_MATTERS = 0.1


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test each earlier checkpoint."""
    own, judge = evidence.own, evidence.judge
    for number, earlier in evidence.earlier.items():
        if not (stake := evidence.lead(earlier, own) / evidence.learnt) >= _MATTERS:
            yield NOTHING
            continue
        is_by_return = judge == evidence.reward
        yield Claim(
            evidence.p_of_lead(earlier, own),
            min(stake, 0.95),
            judge,
            f"Checkpoint {number} is better than checkpoint {evidence.checkpoint}: "
            f"{evidence.words(judge)} is {evidence.amount(earlier, judge)}, against "
            f"{evidence.amount(own, judge)}.",
            "If training often falls back, try a lower learning rate.",
            "" if is_by_return or not _has_held(evidence, number) else MISLED,
            evidence.worst_for(own, earlier),
        )


def _has_held(evidence: Evidence, number: int) -> bool:
    return evidence.own.mean(evidence.reward) >= evidence.earlier[number].mean(evidence.reward)
