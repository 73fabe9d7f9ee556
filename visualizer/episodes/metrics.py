"""Social metrics, as pure functions of an episode's totals. Undefined values are NaN."""

from collections.abc import Sequence
from math import nan

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import Array
from visualizer.episodes.data import AgentTotals, EpisodeTotals

METRICS = ("collective_return", "mean_return", "efficiency", "equality", "sustainability", "peace")


def social_metrics(episode: EpisodeTotals) -> dict[str, float]:
    """Return every metric in `METRICS`."""
    agents, steps = episode.agents, episode.steps
    collective = float(sum(agent.reward for agent in agents))
    return {
        "collective_return": collective,
        "mean_return": collective / len(agents) if agents else nan,
        "efficiency": collective / steps if steps else nan,
        "equality": equality([agent.reward for agent in agents]),
        "sustainability": sustainability(agents),
        "peace": peace(agents, steps),
    }


def equality(returns: Sequence[float]) -> float:
    """One minus the Gini coefficient of the returns' positive parts."""
    gains = np.sort(np.maximum(returns, 0.0))
    count, total = len(gains), gains.sum()
    if not total > 0:
        return nan
    # In sorted order, the sum over all pairs takes one pass.
    return float(1 - gains @ (2 * np.arange(count) - count + 1) / (count * total))


def sustainability(agents: Sequence[AgentTotals]) -> float:
    """The mean, over agents that ever gained, of the mean step at which they did."""
    times = [agent.gain_times / agent.gains for agent in agents if agent.gains]
    return sum(times) / len(times) if times else nan


def peace(agents: Sequence[AgentTotals], steps: int) -> float:
    """The mean number of agents that were not tagged in a step."""
    tagged = [agent.tagged for agent in agents if agent.tagged is not None]
    return (len(agents) * steps - sum(tagged)) / steps if tagged and steps else nan


def mean_interval(values: ArrayLike) -> tuple[float, float, float]:
    """The mean of the defined values, and its 95% Student's t interval."""
    sample: Array = np.asarray(values, float)
    sample = sample[~np.isnan(sample)]
    if len(sample) < 2:
        return float(sample[0]) if len(sample) else nan, nan, nan
    mean = float(sample.mean())
    reach = t_quantile(len(sample) - 1) * float(sample.std(ddof=1)) / len(sample) ** 0.5
    return mean, mean - reach, mean + reach


def t_quantile(freedom: float) -> float:
    """How many standard errors a 95% interval reaches."""
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(freedom, 0.975))
