"""Over training the return holds or rises, while a KPI that goes with it falls.

Training must first have raised the KPI above random play. Otherwise it may be a mere by-product
of activity, such as collisions, which a better policy rightly avoids.
"""

from collections.abc import Iterator

from visualizer.analyses.check.evidence import (
    MISLED,
    NOTHING,
    RANDOM,
    Claim,
    Evidence,
    Example,
    Played,
)
from visualizer.analyses.direction import direction_of
from visualizer.stats.differences import p_of_lead

_MATTERS, _HOLDS, _GOES_WITH = 0.2, 0.03, 0.5


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test each KPI against each earlier checkpoint."""
    own, reward = evidence.own, evidence.reward
    for number, earlier in () if evidence.are_opposed else evidence.earlier.items():
        for kpi in (each for each in evidence.kpis if each != reward):
            if not (sign := _sign(evidence, earlier, kpi)):
                continue
            before, now = earlier.mean(kpi), own.mean(kpi)
            loss = sign * (before - now) / (max(abs(before), abs(now)) or 1)
            gain = own.mean(reward) - earlier.mean(reward)
            if not (loss >= _MATTERS and gain >= -_HOLDS * abs(earlier.mean(reward))):
                yield NOTHING
                continue
            values = (sign * each.totals[kpi].to_numpy(float) for each in (earlier, own))
            change = (
                f"{kpi} {'fell' if sign > 0 else 'rose'} from {evidence.amount(earlier, kpi)} to "
                f"{evidence.amount(own, kpi)}"
            )
            misleading = own.totals[reward].rank() - sign * own.totals[kpi].rank()
            yield Claim(
                p_of_lead(*values),
                min(2 * loss, 0.95),
                kpi,
                f"From checkpoint {number} to {evidence.checkpoint}, {change}, while the return "
                f"went from {evidence.amount(earlier, reward)} to {evidence.amount(own, reward)}.",
                "Look for what else pays, and change the reward so that it does not.",
                MISLED,
                Example(own, int(misleading.argmax())),
                change,
            )


def _sign(evidence: Evidence, earlier: Played, kpi: str) -> int:
    """Return the direction of a KPI, or 0 if nothing shows that it is a goal."""
    if told := direction_of(kpi, evidence.lower_is_better).sign:
        return told
    if kpi in evidence.successes:
        return 1
    random, totals = evidence.baselines.get(RANDOM), earlier.totals[[kpi, evidence.reward]]
    was_learnt = random is None or earlier.mean(kpi) > random.mean(kpi)
    return int(was_learnt and totals.corr("spearman").to_numpy()[0, 1] >= _GOES_WITH)
