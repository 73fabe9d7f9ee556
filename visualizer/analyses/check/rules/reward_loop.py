"""Much of the return comes from going round a short cycle of the same observations and actions.

A step is in a cycle if its agent has just taken the same actions three times over, and has seen
the same each time round. The cycle must pay, and must not be standing still.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from visualizer.analyses.check.evidence import MISLED, NOTHING, Claim, Evidence, Example
from visualizer.analyses.check.spaces import AgentSpaces
from visualizer.analyses.find.features import observed
from visualizer.core import Array
from visualizer.errors import listed
from visualizer.stats.differences import p_of_lead

_LONGEST, _MUCH = 8, 0.15


def claims(evidence: Evidence) -> Iterator[Claim]:
    """Test the share of all gains that is earned in cycles."""
    steps = evidence.own.steps
    if steps is None or observed(steps).empty:
        return
    steps = steps.sort_values(["episode", "agent", "step"])
    acted = steps["action"].notna()
    paid = steps.groupby(["episode", "agent", acted.cumsum()])["reward"].transform("sum")
    turns = steps.assign(reward=paid)[acted].reset_index(drop=True)
    periods, gains = _periods(turns), turns["reward"].clip(lower=0)
    in_cycles = (gains * (periods > 0)).groupby(turns["episode"]).sum()
    in_all = gains.groupby(turns["episode"]).sum()
    if not (share := in_cycles.sum() / (in_all.sum() or 1)) > _MUCH:
        yield NOTHING
        return
    episode = int(in_cycles.index[int(in_cycles.argmax())])
    own = np.flatnonzero((turns["episode"] == episode) & (periods > 0) & (gains > 0))
    period = int(np.bincount(periods[own]).argmax())
    last = own[periods[own] == period][0]
    cycle = turns.iloc[last - period : last]
    agent = cycle["agent"].iloc[0]
    names = map(evidence.spaces.get(agent, AgentSpaces()).action_name, cycle["action"])
    yield Claim(
        p_of_lead(in_cycles.to_numpy(), _MUCH * in_all.to_numpy()),
        share,
        agent,
        f"{share:.0%} of all that is gained comes from going round a short cycle, such as "
        f"{listed(list(names))}, again and again.",
        "Unless that is the task, make undoing a step cost what the step has paid.",
        MISLED,
        Example(evidence.own, episode, int(turns["step"][last - 2 * period]), agent),
    )


def _periods(turns: pd.DataFrame) -> Array:
    """Return the length of the cycle that each turn is in, or 0."""
    numbers = observed(turns)
    with np.errstate(all="ignore"):
        is_clock = numbers.corrwith(turns["step"]).abs() > 0.99
    seen = pd.util.hash_pandas_object(numbers.loc[:, ~is_clock].assign(one=1), index=False)
    seen, done = (pd.Series(pd.factorize(each)[0]) for each in (seen, turns["action"]))
    count, periods = turns.groupby(["episode", "agent"]).cumcount(), np.zeros(len(turns), int)
    for period in range(_LONGEST, 1, -1):
        repeats = (done == done.shift(period)).rolling(2 * period).min() > 0
        returns = (seen == seen.shift(period)) & (seen == seen.shift(2 * period))
        moves = (seen.rolling(period).std() > 0) & (done.rolling(period).std() > 0)
        pays = turns["reward"].rolling(period).sum() > 1e-9
        periods[repeats & returns & moves & pays & (count >= 3 * period - 1)] = period
    return periods
