"""An observed number never changes, in any episode.

It must be the same for all agents, and under random play too. Single cells of a large array, or
of an array of flags, may stand for walls or rare states, so only the whole of those counts.
"""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from visualizer.analyses.check.evidence import NOTHING, Claim, Evidence, Example
from visualizer.analyses.check.spaces import Number
from visualizer.episodes.data import INFO
from visualizer.errors import listed
from visualizer.render.numbers import short

_FEWEST_EPISODES, _LARGE = 10, 32


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Look at each part of the observations."""
    played = [
        each.turns for each in (evidence.own, *evidence.baselines.values()) if len(each.turns)
    ]
    if sum(each["episode"].nunique() for each in played) < _FEWEST_EPISODES:
        return
    turns, parts = pd.concat(played), defaultdict[str, dict[str, Number]](dict)
    for number in (each for own in evidence.spaces.values() for each in own.numbers):
        if number.column in turns and number.low < number.high:
            parts[number.part][number.column] = number
    for part, numbers in parts.items():
        values = turns[list(numbers)].dropna(axis=1, how="all")
        constant = values.loc[:, values.min() == values.max()]
        is_whole = constant.shape == values.shape
        may_be_rare = len(numbers) > _LARGE or values.fillna(0).isin([0, 1]).all(axis=None)
        if constant.empty or (may_be_rare and not is_whole):
            yield NOTHING
            continue
        name = part if is_whole else listed([numbers[each].name for each in constant.columns], 6)
        if not (name == "the observation" and len(values.columns) == 1 and _has_no_state(turns)):
            yield _claim(evidence, name, constant, turns)


def _has_no_state(turns: pd.DataFrame) -> bool:
    """Tell whether the one observed number only fills a place, as in a matrix game."""
    return not any(turns[name].nunique() > 1 for name in turns if str(name).startswith(INFO))


def _claim(evidence: Evidence, name: str, constant: pd.DataFrame, turns: pd.DataFrame) -> Claim:
    levels, twin = constant.min().unique(), turns.get(INFO + name, pd.Series())
    state = f"is always {short(levels[0])}" if len(levels) == 1 else "never changes"
    text = (
        f"The {'whole observation' if name == 'the observation' else f'observation {name}'} {state}"
    )
    if is_lost := twin.dtype.kind == "f" and twin.nunique() > 1:
        text += f", although the info {name} ranges from {short(twin.min())} to {short(twin.max())}"
    return Claim(
        0.0,
        0.3 if is_lost or name == "the observation" else 0.02,
        name,
        f"{text}.",
        "The policy learns nothing from it. If it should vary, check how the env computes it.",
        "an observation is constant",
        Example(evidence.own, 0),
    )
