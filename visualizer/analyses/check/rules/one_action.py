"""A policy nearly always takes one action, or stays at a bound.

That is no fault if the env leaves it no choice, or if its rare other actions are what it gains by.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from visualizer.analyses.check.evidence import NOTHING, RANDOM, Claim, Evidence, Example
from visualizer.analyses.check.spaces import AgentSpaces
from visualizer.episodes.series import action_numbers
from visualizer.render.numbers import short
from visualizer.stats.differences import ALPHA, p_of_lead

_NEARLY_ALWAYS, _FORCED = 0.9, 0.75


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test the commonest action of each policy, or each number of a continuous one."""
    own = evidence.own
    for policy, turns in own.turns.groupby("policy") if len(own.turns) else ():
        name = str(policy).rpartition("::")[2]
        spaces = evidence.spaces.get(turns["agent"].iloc[0], AgentSpaces())
        for words, holds in _habits(turns, spaces):
            shares = holds.groupby(turns["episode"]).mean()
            if shares.mean() < _NEARLY_ALWAYS or (
                not spaces.action_bounds and _is_sound(evidence, turns)
            ):
                yield NOTHING
                continue
            yield Claim(
                p_of_lead(shares.to_numpy(), _NEARLY_ALWAYS),
                0.5,
                name,
                f"The policy {name} {words} in {shares.mean():.0%} of its steps.",
                "Check that other actions can pay, and try more exploration, such as a higher "
                "entropy_coeff.",
                "nothing was learnt",
                Example(own, int(shares.index[int(shares.argmax())]), 0, turns["agent"].iloc[0]),
            )


def _habits(turns: pd.DataFrame, spaces: AgentSpaces) -> Iterator[tuple[str, "pd.Series[bool]"]]:
    if not spaces.action_bounds:
        usual = turns["action"].mode().iloc[0]
        yield f"takes {spaces.action_name(usual)}", turns["action"] == usual
        return
    numbers = action_numbers(turns["action"].to_numpy().astype(str)).T
    for place, (values, ends) in enumerate(zip(numbers, spaces.action_bounds, strict=False)):
        near = 0.01 * np.ptp(ends) if np.isfinite(ends).all() else 0.0
        counts = {end: np.abs(values - end) <= near for end in ends if np.isfinite(end)}
        if near or len(counts) == 1:
            end = max(counts, key=lambda each: counts[each].sum())
            which = f"action[{place}]" if len(numbers) > 1 else "its action"
            yield f"holds {which} at the bound {short(end)}", pd.Series(counts[end], turns.index)


def _is_sound(evidence: Evidence, turns: pd.DataFrame) -> bool:
    usual = turns["action"].mode().iloc[0]
    if (random := evidence.baselines.get(RANDOM)) and len(random.turns):
        drawn = random.turns[random.turns["agent"].isin(turns["agent"].unique())]
        if (drawn["action"] == usual).mean() > _FORCED:
            return True
    constants = [each for name, each in evidence.baselines.items() if name != RANDOM]
    is_alone = len(turns) == len(evidence.own.turns)
    return is_alone and any(evidence.p_of_lead(evidence.own, e) <= ALPHA for e in constants)
