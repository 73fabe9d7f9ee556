"""An observed number is NaN, outside its space, or unfiltered and far larger than the others."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from visualizer.analyses.check.evidence import NOTHING, Claim, Evidence, Example
from visualizer.analyses.check.spaces import Number
from visualizer.core import Array, Mask
from visualizer.render.numbers import short

_FAR_LARGER, _LARGE, _ROUNDING = 100, 50, 1e-4


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Look at each agent's numbers."""
    for agent, turns in evidence.own.turns.groupby("agent") if len(evidence.own.turns) else ():
        spaces = evidence.spaces.get(str(agent))
        numbers = [
            e for e in (spaces.numbers if spaces else ()) if e.is_level and e.column in turns
        ]
        values = turns[[each.column for each in numbers]].to_numpy(float)
        # An observation that does not have its space's shape is not kept at all.
        if not numbers or np.isnan(values).all():
            continue
        sizes = np.sqrt(np.mean(np.nan_to_num(values, posinf=0, neginf=0) ** 2, axis=0))
        found = [
            claim
            for place, each in enumerate(numbers)
            for claim in _faults(evidence, turns, each, values[:, place], sizes, place)
        ]
        yield from found or [NOTHING]


def _faults(
    evidence: Evidence, turns: pd.DataFrame, number: Number, values: Array, sizes: Array, place: int
) -> Iterator[Claim]:
    def claim(stake: float, shows: Mask, text: str, advice: str) -> Claim:
        first = turns[shows].iloc[0]
        example = Example(evidence.own, int(first["episode"]), int(first["step"]), first["agent"])
        return Claim(
            0.0,
            stake,
            number.name,
            f"The observation {number.name} {text}.",
            advice,
            advice,
            example,
        )

    slack = _ROUNDING * np.maximum(np.abs(values), 1)
    is_outside = (values < number.low - slack) | (values > number.high + slack)
    others = np.delete(sizes, place)
    usual = float(np.median(others[others > 0])) if others.any() else np.inf
    if (is_broken := ~np.isfinite(values)).any():
        text = f"is NaN or infinite in {is_broken.sum():,} of {len(values):,} steps"
        yield claim(0.8, is_broken, text, "Look for a division by 0 in the env.")
    elif is_outside.any():
        text = (
            f"ranges from {short(values.min())} to {short(values.max())}, and its space from "
            f"{short(number.low)} to {short(number.high)}"
        )
        yield claim(0.1, is_outside, text, "Clip it, or widen the space.")
    elif evidence.sees_raw_numbers and sizes[place] >= max(_FAR_LARGER * usual, _LARGE):
        text = f"has a size of about {short(sizes[place])}, and the others of {short(usual)}"
        advice = "It can drown the others in the network. Scale it, or train with a MeanStdFilter."
        yield claim(0.2, np.abs(values) == np.abs(values).max(), text, advice)
