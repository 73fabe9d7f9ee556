"""Which social metrics say something about an env. The tables always hold them all."""

from typing import TYPE_CHECKING

from visualizer.episodes.metrics import METRICS, cancel_out

if TYPE_CHECKING:
    import pandas as pd


def relevant_metrics(metrics: "pd.DataFrame", returns: "pd.DataFrame") -> list[str]:
    """Return the metrics to show, from the tables of social_metrics.csv and returns.csv."""
    defined = [name for name in METRICS if name in metrics and metrics[name].notna().any()]
    if is_zero_sum(returns):
        return [name for name in defined if name == "peace"]
    by_episode = returns.groupby("episode")["return"]
    empty = {"mean_return", "equality"} if by_episode.size().max() == 1 else set()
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
