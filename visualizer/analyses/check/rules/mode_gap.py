"""The best action does clearly worse than sampling, or the reverse."""

from collections.abc import Iterator

from visualizer.analyses.check.evidence import NOTHING, RANDOM, Claim, Evidence, Played
from visualizer.errors import Flag
from visualizer.stats.differences import ALPHA, p_of_lead

_MATTERS, _MOST_TOLD = 0.2, 3
_USUAL_COST = 0.5  # Sampling costs even a healthy policy some of what it has learnt.


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test the two modes against each other."""
    own, other = evidence.own, evidence.other_mode
    if other is None:
        return
    sampled, greedy = (own, other) if evidence.samples else (other, own)
    lead = evidence.lead(sampled, greedy)
    better, worse = (sampled, greedy) if lead > 0 else (greedy, sampled)
    random = evidence.baselines.get(RANDOM)
    has_learnt = random is None or evidence.p_of_lead(better, random) <= ALPHA
    if not (has_learnt and abs(lead) >= (_MATTERS if lead > 0 else _USUAL_COST) * evidence.learnt):
        yield NOTHING
        return
    changes = [
        f"{evidence.words(name)} is {evidence.amount(greedy, name)} against "
        f"{evidence.amount(sampled, name)}"
        for name in dict.fromkeys([evidence.judge, *_most_changed(evidence, worse, better)])
    ]
    advice = (
        "Keep sampling when you ship it. Agents that get stuck without it may lack an observation "
        "that breaks the tie."
    )
    yield Claim(
        evidence.p_of_lead(better, worse),
        min(abs(lead) / evidence.learnt, 0.9) * (1 if lead > 0 else 0.25),
        "best action" if lead > 0 else "sampling",
        f"The best action does {'worse' if lead > 0 else 'better'} than sampling: "
        f"{', '.join(changes)}.",
        advice if lead > 0 else f"Measure and ship it with {Flag('deterministic', True)}.",
        example=evidence.worst_for(worse, better),
    )


def _most_changed(evidence: Evidence, worse: Played, better: Played) -> list[str]:
    """Return the flags of success that fall, and the KPIs that rise by the largest factor."""

    def has_more(name: str, first: Played, second: Played) -> bool:
        values = (each.totals[name].to_numpy(float) for each in (first, second))
        return p_of_lead(*values) <= ALPHA / len(evidence.kpis)

    risen = [k for k in evidence.kpis if better.mean(k) >= 0 and has_more(k, worse, better)]
    risen.sort(key=lambda name: better.mean(name) / worse.mean(name))
    fallen = [name for name in evidence.successes if has_more(name, better, worse)]
    return [*fallen[:1], *risen][:_MOST_TOLD]
