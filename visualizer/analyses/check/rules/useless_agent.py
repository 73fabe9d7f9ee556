"""A team does as well with one of its agents acting at random.

An agent that gains for itself at the others' cost is no member of a team, and is left alone.
"""

from collections.abc import Iterator

from visualizer.analyses.check.evidence import NOTHING, RANDOM, Claim, Evidence, Example
from visualizer.stats.differences import ALPHA, p_of_lead

_SHOWN_BELOW, _SEEN_BELOW = 0.5, 0.1  # of an agent's even share in the team's lead


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test each agent that was replaced, if the team has learnt anything."""
    own, random, judge = evidence.own, evidence.baselines.get(RANDOM), evidence.judge
    if evidence.are_opposed or not random or evidence.p_of_lead(own, random) > ALPHA / 10:
        return
    share = evidence.lead(own, random) / max(own.returns.shape[1], 1)
    for agent, without in evidence.without.items():
        earned = (each.returns[agent].to_numpy() for each in (own, without))
        if evidence.lead(own, without) > _SEEN_BELOW * share or p_of_lead(*earned) <= ALPHA:
            yield NOTHING
            continue
        yield Claim(
            evidence.p_of_lead(without, own, _SHOWN_BELOW * share),
            1 / own.returns.shape[1],
            agent,
            f"The team does as well with {agent} acting at random: {evidence.words(judge)} is then "
            f"{evidence.amount(without, judge)}, against {evidence.amount(own, judge)}.",
            "Check that its policy is trained, and that its actions bear on its reward.",
            "an agent is useless",
            Example(own, 0, 0, agent),
        )
