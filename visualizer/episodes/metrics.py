"""Social metrics, as pure functions of an episode's totals. Undefined values are NaN."""

from collections.abc import Sequence
from math import inf, nan
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from visualizer.episodes.data import AgentTotals, EpisodeTotals
from visualizer.stats.intervals import UNBOUNDED, Bounds, few_levels

if TYPE_CHECKING:
    import pandas as pd

_LEAST_RETURNS = 6  # Fewer returns than this may well share their sign by chance.
RETURNS = ("collective_return", "mean_return", "efficiency", "return", "policy")
METRICS = ("collective_return", "mean_return", "efficiency", "equality", "sustainability", "peace")


def social_metrics(episode: EpisodeTotals) -> dict[str, float]:
    """Return every metric in `METRICS`."""
    agents, steps = episode.agents, episode.steps
    collective = float(sum(agent.reward for agent in agents))
    if abs(collective) < 1e-12 * sum(abs(agent.reward) for agent in agents):
        collective = 0.0  # The returns cancel out, apart from rounding.
    return {
        "collective_return": collective,
        "mean_return": collective / len(agents) if agents else nan,
        "efficiency": collective / steps if steps else nan,
        "equality": equality([agent.reward for agent in agents]),
        "sustainability": sustainability(agents),
        "peace": peace(agents, steps),
    }


def is_return(metric: str) -> bool:
    """Tell whether a metric adds up rewards."""
    return metric.partition(":")[0] in RETURNS


def bounds_of(metric: str, seen: ArrayLike, agents: float = inf) -> Bounds:
    """Return the lowest and the highest value that a metric can have, with so many agents.

    Unless its definition gives them, they follow from all values that an analysis has `seen`. A
    count keeps its sign, a share stays within 0 and 1, and so do a few outcomes within their range.
    """
    known = {"equality": (0, 1), "peace": (0, agents), "sustainability": (0, inf)}
    values = np.ravel(np.asarray(seen, float))
    values = values[np.isfinite(values)]
    if metric not in known and {-1, 1} <= set(values) <= {-1, 0, 1}:  # wins, draws and losses
        return -1, 1
    if metric in known or len(values) < (_LEAST_RETURNS if is_return(metric) else 1):
        return known.get(metric, UNBOUNDED)
    if levels := few_levels(values):
        return levels[0], levels[-1]
    if values.min() < 0:
        return -inf, 0 if values.max() <= 0 else inf
    return 0, 1 if values.max() <= 1 and not is_return(metric) else inf


def equality(returns: Sequence[float]) -> float:
    """Return one minus the Gini coefficient of the returns, with negative returns taken as 0."""
    gains = np.sort(np.maximum(returns, 0.0))
    count, total = len(gains), gains.sum()
    if not total > 0:
        return nan
    # In sorted order, the sum over all pairs takes one pass.
    return float(1 - gains @ (2 * np.arange(count) - count + 1) / (count * total))


def cancel_out(sums: ArrayLike, sizes: ArrayLike) -> bool:
    """Tell whether play is zero-sum.

    It takes each episode's sum of the returns, and the sum of their absolute values.
    """
    is_small = np.abs(sums) <= 1e-6 * np.asarray(sizes)
    return bool(np.any(sizes) and np.all(is_small & np.isfinite(sizes)))


def shared_outcomes(returns: Sequence[Sequence[float]]) -> list[float]:
    """Return all returns of a zero-sum game, in which one agent's shows what another's could be.

    For any other game it is empty. `returns` has those of each episode.
    """
    is_zero_sum = cancel_out(list(map(sum, returns)), [sum(map(abs, each)) for each in returns])
    return [value for each in returns for value in each] if is_zero_sum else []


def sustainability(agents: Sequence[AgentTotals]) -> float:
    """Return the mean step at which agents gain, averaged over the agents that ever do."""
    times = [agent.gain_times / agent.gains for agent in agents if agent.gains]
    return sum(times) / len(times) if times else nan


def peace(agents: Sequence[AgentTotals], steps: int) -> float:
    """Return the mean number of agents that are not tagged in a step."""
    tagged = [agent.tagged for agent in agents if agent.tagged is not None]
    return (len(agents) * steps - sum(tagged)) / steps if tagged and steps else nan


def relevant_in(episode: EpisodeTotals) -> dict[str, float]:
    """Return the metrics to show of one episode: none in a zero-sum game, and one for one agent."""
    returns, metrics = list(episode.returns.values()), social_metrics(episode)
    if len(returns) == 1:
        return {"return": returns[0]}
    if not any(returns):  # This may be a draw.
        return {name: metrics[name] for name in (METRICS[0], "peace")}
    return {} if shared_outcomes([returns]) else metrics


def relevant_metrics(metrics: "pd.DataFrame", returns: "pd.DataFrame") -> list[str]:
    """Return the metrics to show, from the tables of social_metrics.csv and returns.csv."""
    defined = [name for name in METRICS if name in metrics and metrics[name].notna().any()]
    by_episode = returns.groupby("episode")["return"]
    if is_zero_sum(returns):
        return []
    if by_episode.size().max() == 1 or not returns["return"].ne(0).any():
        return [METRICS[0]]
    empty = set()
    # All agents get the same reward.
    if by_episode.ngroups > 1 and by_episode.nunique().max() == 1:
        empty.add("equality")
    # A collective return that is NaN is shown, since it tells of a fault in the env.
    return [name for name in dict.fromkeys([METRICS[0], *defined]) if name not in empty]


def is_zero_sum(returns: "pd.DataFrame") -> bool:
    """Tell whether the agents' returns cancel out in every episode."""
    values = returns["return"].astype(float)
    nets, sizes = (each.groupby(returns["episode"]).sum() for each in (values, values.abs()))
    return bool(values.notna().all()) and cancel_out(nets.to_numpy(), sizes.to_numpy())
