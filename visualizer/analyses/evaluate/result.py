"""The result of an evaluation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.result import PlottedResult, stored_table
from visualizer.render.numbers import estimate_text, measure_name, rounded_alike
from visualizer.render.summary import Summary, count_episodes, how_played

_ALPHA, _MOST_RIVALS, _MOST_SENTENCES = 0.05, 3, 10


class EvaluateResult(PlottedResult):
    """Each entrant's scores, and their differences. A notebook shows the answer and the chart."""

    prints_findings = True

    scores = stored_table("scores", "a row for each condition, metric and entrant.")

    differences = stored_table(
        "differences", "a row for each condition, metric and pair of entrants."
    )
    by_episode = stored_table(
        "score_episodes", "the value of each metric in each trial and episode."
    )

    @override
    def _summaries(self) -> list[Summary]:
        return evaluate_summaries(self.scores, self.differences, self.info)

    @override
    def _findings(self) -> list[str]:
        return answers(self.scores, self.differences, self.info)


def what_intervals_cover(scores: pd.DataFrame) -> str:
    """Say whether the intervals cover the luck of training, or only that of the episodes."""
    has_trials = scores["trials"] > 1
    if not has_trials.any():
        return "The 95% intervals cover episodes only, and not training seeds."
    ending = "" if has_trials.all() else " For a single run or function they cover episodes only."
    return f"The 95% intervals cover both training seeds and episodes.{ending}"


def evaluate_summaries(
    scores: pd.DataFrame, differences: pd.DataFrame, info: Mapping[str, Any]
) -> list[Summary]:
    """Return a table of scores for each metric, and one of differences if there are any."""
    keys = ["condition"] * bool(scores["condition"].any())
    played = f"{count_episodes(len(info['seeds']))} each{how_played(info)}"
    groups = [
        f"{name} is {', '.join(own)}." for name, own in info["groups"].items() if len(own) > 1
    ]
    corrected = f"The p-values are corrected for {len(differences)} comparisons by Holm's method. "
    notes = [
        " ".join([what_intervals_cover(scores), *groups]),
        "Each difference is the entrant's score less the other's, paired by seed. "
        + corrected * (len(differences) > 1)
        + "Improvement is the probability that the entrant scores above the other.",
    ]
    found = []
    for metric, own in scores.groupby("metric", sort=False):
        name, pairs = measure_name(str(metric)), differences[differences["metric"] == metric]
        rows = [
            [*[e.condition] * len(keys), e.entrant, *_estimate(e.value, e), str(e.trials)]
            for e in _rows(own)
        ]
        header = [*keys, "entrant", "mean", "95% interval", "trials"]
        found.append(
            Summary(f"Scores in {name}, over {played}", header, rows, len(keys) + 1, notes[0])
        )
        rows = [[*[e.condition] * len(keys), *_difference_cells(e)] for e in _rows(pairs)]
        header = [*keys, "entrant", "other", "difference", "95% interval", "p", "improvement"]
        found += [Summary(f"Differences in {name}", header, rows, len(keys) + 2, notes[1])] * bool(
            rows
        )
        notes = ["", ""]
    return found


def _difference_cells(row: Any) -> list[str]:
    chances = _p_text(row.p_value), _share(row.improvement)
    return [row.entrant, row.other, *_estimate(row.difference, row), *chances]


def answers(scores: pd.DataFrame, differences: pd.DataFrame, info: Mapping[str, Any]) -> list[str]:
    """Compare the highest score of each metric and condition with the next ones, in sentences."""
    pairs = {
        tuple(row[:4]): (row, needed)
        for row, needed in zip(differences.itertuples(index=False), info["needed"], strict=True)
    }
    rivals = _MOST_RIVALS if len(info["conditions"]) == 1 else 1
    found = []
    ordered = pd.concat(
        own for _, own in scores.dropna(subset="value").groupby("metric", sort=False)
    )
    for (metric, condition), own in ordered.groupby(["metric", "condition"], sort=False):
        best, *others = own.sort_values("value", ascending=False, kind="stable").itertuples()
        mean = estimate_text(*own.nlargest(1, "value")[["value", "ci_low", "ci_high"]].iloc[0])
        texts = (
            [] if others else [f"{best.entrant} has a mean {measure_name(str(metric))} of {mean}."]
        )
        for other in others[:rivals]:
            key = best.entrant, other.entrant, condition, metric
            row, needed = pairs.get(key) or pairs[other.entrant, best.entrant, condition, metric]
            texts.append(_compared(row, needed, is_reversed=key not in pairs))
        found += [f"With {condition}: {text}" if condition else text for text in texts]
    more = ["The table of differences has the other comparisons."] * (len(found) > _MOST_SENTENCES)
    return found[:_MOST_SENTENCES] + more


def _compared(row: Any, needed: Sequence[int | None], *, is_reversed: bool) -> str:
    """Say by how much one entrant is ahead of the other, or that the data cannot tell."""
    first, second, lead, low, high = row.entrant, row.other, row.difference, row.ci_low, row.ci_high
    if is_reversed:
        first, second, lead, low, high = second, first, -lead, -high, -low
    name = measure_name(row.metric)
    if math.isnan(lead):
        return f"{first} and {second} have no episode in which {name} is defined for both."
    if abs(lead) < 1e-9 and math.isnan(low):
        return f"{first} and {second} have the same {name} in every episode."
    is_return = row.metric == "collective_return"
    size = rounded_alike(lead, low, high)[0]
    claim = (
        f"earns {size} more than {second}" if is_return else f"is {size} above {second} in {name}"
    )
    if row.p_value <= _ALPHA:
        return f"{first} {claim}{_range(low, high) or ', in every episode'}."
    if math.isnan(row.p_value):
        return f"{first} {claim}, but that rests on one distinct episode."
    amounts = zip(needed, ("episodes", "training seeds for each"), strict=True)
    more = " and ".join(f"{count:,} {what}" for count, what in amounts if count)
    advice = f"About {more} would show a difference of that size." if more else ""
    if low > 0 or not more:
        advice = "That is not clear enough, given the number of comparisons or episodes. " + advice
    lead_text = f"{first} is ahead by {size}{_range(low, high)}"
    if needed[1] and row.improvement in (0, 1):
        lead_text += ", and in every pairing of trials, but those are few"
    return f"The data cannot tell {first} from {second} in {name}: {lead_text}. {advice}".strip()


def _range(low: Any, high: Any) -> str:
    _, *ends = rounded_alike(low, low, high)
    return "" if math.isnan(low) else f" (95%: {ends[0]} to {ends[1]})"


def _estimate(value: float, row: Any) -> list[str]:
    text, low, high = rounded_alike(value, row.ci_low, row.ci_high)
    return [text, "-" if math.isnan(row.ci_low) else f"{low} to {high}"]


def _rows(table: pd.DataFrame) -> Iterator[Any]:
    return table.itertuples()


def _p_text(p_value: float) -> str:
    return "-" if math.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _share(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.0%}"
