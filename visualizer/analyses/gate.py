"""The gate of `evaluate` and `check`: what must be shown for the exit status to be 0."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from visualizer.analyses.direction import Direction, advice_on
from visualizer.analyses.expression import Expression, Limit
from visualizer.core import Array
from visualizer.errors import Flag
from visualizer.render.numbers import estimate_text, measure_name
from visualizer.render.summary import Summary, count_episodes
from visualizer.stats.differences import ALPHA, difference, episodes_to_decide, score

_FEWEST = 10  # Fewer episodes than this may all agree by chance.


class Verdict(NamedTuple):
    """Whether one condition is met, and the line that says so."""

    passed: bool
    text: str


def requirements_of(texts: Sequence[Any]) -> list[Expression]:
    """Return each part of --require that must hold by itself."""
    return [part for each in texts for part in Expression(each, "require").parts()]


def required(
    parts: Sequence[Expression], totals: Mapping[str, Array], who: str
) -> Iterator[Verdict]:
    """Judge an entrant by its totals, each of which has the shape [trials, episodes].

    An inequality is about the mean. Any other condition must hold in every episode.
    """
    shape = next(iter(totals.values())).shape
    table = pd.DataFrame({name: np.ravel(values) for name, values in totals.items()})
    for part in parts:
        if limit := part.limit_in(table):
            yield _on_the_mean(f"{part.text} for {who}", limit, shape)
            continue
        broken, count = int((~part(table)).sum()), count_episodes(len(table))
        outcome, detail = (
            ("Failed", f"is false in {broken} of") if broken else ("Met", "holds in all")
        )
        yield Verdict(not broken, f"{outcome}: {part.text} for {who}. It {detail} {count}.")


def _on_the_mean(what: str, limit: Limit, shape: tuple[int, ...]) -> Verdict:
    values = limit.values.reshape(shape)
    if np.isnan(values).all():
        return Verdict(False, f"Could not be shown: {what}. It has no value in any episode.")
    # A flag that was always true may still be false now and then.
    is_flag = 0 < limit.level < 1 and np.isin(values[~np.isnan(values)], (0, 1)).all()
    bounds, outcomes = ((0, 1), [0, 1] * 3) if is_flag else ((-math.inf, math.inf), [])
    mean, *ends = score(values, bounds, outcomes)
    found = f"{limit.subject} is {estimate_text(mean, *ends)} over {count_episodes(shape[1])}"
    has_interval = not math.isnan(ends[0])
    holds = [limit.holds(each, limit.level) for each in (ends if has_interval else [mean])]
    if len(set(holds)) == 1 and (has_interval or shape[1] >= _FEWEST):
        return Verdict(holds[0], f"{'Met' if holds[0] else 'Failed'}: {what}. {found}.")
    needed = episodes_to_decide(values, limit.level, bounds, outcomes) if has_interval else _FEWEST
    return Verdict(False, f"Could not be shown: {what}. {found}. {_what_would_decide(needed)}")


def not_worse(
    ours: Array,
    theirs: Array,
    metric: str,
    direction: Direction,
    names: tuple[str, str],
    tests: int,
) -> Verdict:
    """Judge an entrant against the reference in one metric, as one of so many `tests`."""
    found, (who, reference) = difference(ours, theirs), names
    what = f"{who} is not worse than {reference} in {measure_name(metric)}"
    detail = f"The difference is {estimate_text(*found[:3])}"
    if found.p_value * tests <= ALPHA:
        if not direction.sign:
            fix = f"{str(direction).capitalize()}. {advice_on(direction, metric)}"
            return Verdict(False, f"Could not be shown: {what}. {detail}. {fix}")
        is_better = direction.sign * found.value > 0
        return Verdict(is_better, f"{'Met' if is_better else 'Failed'}: {what}. {detail}.")
    if direction.sign * found.value < 0 and found.episodes_needed:
        detail += f", which is not clear. {_what_would_decide(found.episodes_needed)[:-1]}"
    return Verdict(True, f"Met: {what}. {detail}.")


def _what_would_decide(episodes: int | None) -> str:
    if episodes is None:
        return "No number of episodes is likely to decide it."
    return f"About {Flag('episodes', episodes)} would decide."


def gate_entry(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """Return what run.json says of the gate."""
    return {"gate": [each._asdict() for each in verdicts]} if verdicts else {}


def has_passed(info: Mapping[str, Any]) -> bool:
    """Tell from the content of run.json whether all conditions are met."""
    return all(each["passed"] for each in info.get("gate", ()))


def gate_summary(info: Mapping[str, Any]) -> list[Summary]:
    """Return a line for each condition, if there are any."""
    title = "The gate is passed" if has_passed(info) else "The gate is not passed"
    lines = "\n".join(each["text"] for each in info.get("gate", ()))
    return [Summary(title, (), [], note=lines)] if lines else []
