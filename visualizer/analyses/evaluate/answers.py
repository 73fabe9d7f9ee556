"""The sentences in which an evaluation ends."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import pandas as pd

from visualizer.analyses.direction import Direction, advice_on, direction_in
from visualizer.analyses.kpis import metrics_in
from visualizer.errors import listed
from visualizer.render.numbers import estimate_text, measure_name, rounded_alike, short

_ALPHA, _MOST_RIVALS, _MOST_SENTENCES = 0.05, 3, 12


class _Lead(NamedTuple):
    """How far the best entrant is ahead of another, counted towards the better end."""

    other: Any  # its row of scores.csv
    size: float
    low: float
    high: float
    p_value: float
    pairings: int
    won: int
    lost: int
    needed: Sequence[int | None]  # episodes and training seeds

    @property
    def texts(self) -> tuple[str, str]:
        """Its size, and its interval in brackets."""
        size, low, high = rounded_alike(self.size, self.low, self.high)
        return size, "" if math.isnan(self.low) else f" (95%: {low} to {high})"


def answers(scores: pd.DataFrame, differences: pd.DataFrame, info: Mapping[str, Any]) -> list[str]:
    """Say which entrant is best in each metric and condition, and how sure that is."""
    metrics, found = metrics_in(info), []
    keys = product(info["conditions"], metrics, combinations(info["groups"], 2))
    needed = dict(zip(((*pair, c, m) for c, m, pair in keys), info["needed"], strict=True))
    rows = {(e.entrant, e.other, e.condition, e.metric): e for e in differences.itertuples()}
    for metric, condition in product(metrics, info["conditions"]):
        own = scores[(scores["metric"] == metric) & (scores["condition"] == condition)]
        direction, order = direction_in(info, metric), list(info["groups"])
        ranked: list[Any] = sorted(
            own.dropna(subset="value").itertuples(),
            key=lambda each: (-direction.upwards * each.value, order.index(each.entrant)),
        )
        leads = [_lead(ranked[0], each, rows, needed, direction) for each in ranked[1:]]
        rivals = _MOST_RIVALS if len(info["conditions"]) == 1 else 1
        texts = _sentences(ranked[0], leads, direction, rivals) if ranked else ()
        found += [f"With {condition}: {text}" if condition else text for text in texts]
    more = ["The table of differences has the other comparisons."] * (len(found) > _MOST_SENTENCES)
    return found[:_MOST_SENTENCES] + more


def _lead(
    best: Any, other: Any, rows: Mapping[Any, Any], needed: Mapping[Any, Any], direction: Direction
) -> _Lead:
    key = best.entrant, other.entrant, best.condition, best.metric
    order = 1 if key in rows else -1
    key = (*key[:2][::order], *key[2:])
    row, sign = rows[key], order * direction.upwards
    ends = [sign * row.ci_low, sign * row.ci_high][::sign]
    # The tables of earlier releases have no pairings.
    pairings, *record = (getattr(row, name, 0) for name in ("pairings", "won", "lost"))
    estimate = sign * row.difference, *ends, row.p_value
    return _Lead(other, *estimate, pairings, *record[::order], needed[key])  # type: ignore[call-arg]


def _sentences(
    best: Any, leads: Sequence[_Lead], direction: Direction, rivals: int
) -> Iterator[str]:
    name, mean = measure_name(best.metric), estimate_text(best.value, best.ci_low, best.ci_high)
    if not leads:
        yield f"{best.entrant} has a mean {name} of {mean}."
        return
    tied = [best.entrant, *(each.other.entrant for each in leads if each.other.value == best.value)]
    rank, score = "best" if direction.sign else "highest", short(best.value)
    head = f"{listed(tied, 5)} scored {rank} in {name}, at {score} ({direction})."
    yield " ".join(filter(None, [head, advice_on(direction, best.metric)]))
    verb, of_runs = (
        "beat" if direction.sign else "scored above",
        [e for e in leads if e.pairings > 1],
    )
    swept = [each for each in of_runs if each.won == each.pairings]
    if swept:
        yield _swept(best, [each.other for each in swept], verb)
    if unsure := [each for each in swept if not each.p_value <= _ALPHA]:
        yield _too_few_runs(best, unsure)
    for each in (lead for lead in leads[:rivals] if lead not in unsure):
        if each in of_runs and each not in swept:
            yield (
                f"Among the runs at hand, {best.entrant} clearly {verb} {each.other.entrant} in "
                f"{each.won} of {each.pairings} pairings, and the reverse holds in {each.lost}."
            )
        yield _compared(best, each, direction)


def _swept(best: Any, others: Sequence[Any], verb: str) -> str:
    """Say whose runs the best entrant beat in every pairing."""
    who = best.entrant if best.trials == 1 else f"Each of the {best.trials} runs of {best.entrant}"
    pooled = [each for each in others if each.trials > 1]
    whom = [each.entrant for each in others if each.trials == 1]
    if pooled:
        names = listed([each.entrant for each in pooled], 5)
        whom.append(
            f"each of the {sum(each.trials for each in pooled):.0f} trained runs of {names}"
        )
    return f"{who} {verb} {listed(whom, 5)}."


def _too_few_runs(best: Any, leads: Sequence[_Lead]) -> str:
    """Say that a lead over all runs at hand may not hold for another training seed."""
    counts = [each.trials for each in (best, *(lead.other for lead in leads)) if each.trials > 1]
    runs = f"{max(counts):.0f} runs" + (" of each setting" if len(counts) > 1 else "")
    needed = max(lead.needed[1] or 0 for lead in leads)
    advice = f" About {needed:,} would tell." if needed else ""
    return f"{runs} are too few to say that this would hold with another training seed.{advice}"


def _compared(best: Any, lead: _Lead, direction: Direction) -> str:
    """Say by how much one entrant leads another, or that the data cannot tell."""
    first, second, name = best.entrant, lead.other.entrant, measure_name(best.metric)
    if math.isnan(lead.size):
        return f"{first} and {second} have no episode in which {name} is defined for both."
    if lead.size == 0 and math.isnan(lead.low):
        return f"{first} and {second} have the same {name} in every episode."
    if lead.size < 0:  # This takes episodes in which only one of them has a value.
        turned = lead._replace(other=best, size=-lead.size, low=-lead.high, high=-lead.low)
        where = "In the episodes in which both have a value: "
        return where + _compared(lead.other, turned, direction)
    (size, ends), is_lower = lead.texts, direction.sign < 0
    claim = f"is {size} {'below' if is_lower else 'above'} {second} in {name}"
    if best.metric in ("collective_return", "mean_return") and not is_lower:
        claim = f"earns {size} more than {second}"
    trials = [each.trials for each in (best, lead.other) if each.trials > 1]
    if lead.p_value <= _ALPHA:
        ending = ", also allowing for the luck of training" if trials else ""
        return f"{first} {claim}{ends or ', in every episode'}{ending}."
    if math.isnan(lead.p_value):
        return f"{first} {claim}, in the one episode that every seed gives."
    amounts = zip(lead.needed, ("episodes", "training seeds for each"), strict=True)
    more = " and ".join(f"{count:,} {what}" for count, what in amounts if count)
    advice = f" About {more} would show a difference of that size." if more else ""
    if lead.low > 0 or not more:
        advice = " That is not clear enough, given the number of comparisons or episodes." + advice
    if trials:
        name += " for another training seed"
    where = "ahead" if direction.sign else "higher"
    return (
        f"The data cannot tell {first} from {second} in {name}: {first} is {where} by "
        f"{size}{ends}.{advice}"
    )
