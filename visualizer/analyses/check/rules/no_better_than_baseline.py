"""Random play, or one constant action, does as well.

A test that finds no difference may only lack episodes, so the lead must be shown to be small.
"""

from collections.abc import Iterator

from visualizer.analyses.check.evidence import NOTHING, Claim, Evidence, Example
from visualizer.stats.differences import ALPHA, p_of_lead

_SMALL = 0.75  # as a share of the spread between episodes


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test each baseline."""
    own, judge = evidence.own, evidence.judge
    for reference, baseline in evidence.baselines.items():
        if evidence.p_of_lead(own, baseline) <= 2 * ALPHA:
            yield NOTHING
            continue
        how = "better than" if evidence.p_of_lead(baseline, own) <= ALPHA else "as well as"
        yield Claim(
            evidence.p_of_lead(baseline, own, _SMALL * evidence.spread),
            1.0,
            reference,
            f"{baseline.name[0].upper()}{baseline.name[1:]} does {how} the policy: "
            f"{evidence.words(judge)} is {evidence.amount(baseline, judge)}, against "
            f"{evidence.amount(own, judge)}.",
            _advice(evidence),
            "nothing was learnt",
            Example(own, 0),
        )


def _advice(evidence: Evidence) -> str:
    own = evidence.own
    for agent, without in evidence.without.items():
        earned = (each.returns[agent].to_numpy() for each in (own, without))
        if p_of_lead(*earned) <= ALPHA / len(evidence.without) and evidence.lead(own, without) <= 0:
            return (
                f"Yet {agent} gains by its own policy, at the others' cost, as in a social "
                "dilemma. Look at that with `schelling`, or try a shared reward."
            )
    return "Train for longer, and check that the observation holds what the reward depends on."
