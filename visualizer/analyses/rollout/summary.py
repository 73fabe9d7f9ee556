"""The tables that are printed after a rollout."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from visualizer.analyses.direction import advice_on, direction_in
from visualizer.analyses.kpis import kpi_label, metrics_in
from visualizer.core import Array
from visualizer.episodes.metrics import METRICS, bounds_of, is_zero_sum, relevant_metrics
from visualizer.errors import Flag, listed
from visualizer.render.numbers import estimate_text, interval, measure_name, short
from visualizer.render.summary import Summary, count_episodes, how_played
from visualizer.stats.intervals import mean_interval
from visualizer.storage.tables import CUT_SHORT

if TYPE_CHECKING:
    import pandas as pd

# This share of the logged return is allowed, since training went on after those episodes.
TOLERANCE = 0.2
STANDARD_ERRORS = 3


def counted(
    metrics: "pd.DataFrame", returns: "pd.DataFrame"
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Return the rows of social_metrics.csv and returns.csv whose episodes count in a mean.

    If no episode does, the last one is shown by itself.
    """
    moved = (
        returns.loc[returns["steps"] > 0, "episode"] if "steps" in returns else returns["episode"]
    )
    is_cut = metrics[CUT_SHORT].eq(True) if CUT_SHORT in metrics else False
    kept = metrics.loc[metrics["episode"].isin(moved) > is_cut, "episode"]
    kept = kept if len(kept) else metrics["episode"].nlargest(1)
    return metrics[metrics["episode"].isin(kept)], returns[returns["episode"].isin(kept)]


def left_out_summary(metrics: "pd.DataFrame", kept: "pd.DataFrame") -> Summary | None:
    """Name the episodes of social_metrics.csv that are in no mean, if there are any."""
    is_cut = metrics[CUT_SHORT].eq(True) if CUT_SHORT in metrics else metrics["steps"] < 0
    is_kept = metrics["episode"].isin(kept["episode"])
    notes = [
        f"Episode {each.episode} was cut short after {each.steps} steps, "
        + ("so these are only its totals so far." if shown else "and is in no mean.")
        for each, shown in zip(metrics[is_cut].itertuples(), is_kept[is_cut], strict=True)
    ]
    if idle := sorted(metrics.loc[~is_cut & ~is_kept, "episode"]):
        notes.append(f"Nobody moved in episode {listed(idle, 8)}, which the means leave out.")
    return Summary("Not a whole episode", (), [], note=" ".join(notes)) if notes else None


def _interval(
    values: Any, returns: "pd.DataFrame", info: Mapping[str, Any], metric: str = ""
) -> tuple[float, float, float]:
    """Return the mean and the interval of some agents' returns, or else of a `metric`."""
    is_one = info.get("repeated_episodes", 0) >= returns["episode"].nunique() - 1
    outcomes = returns["return"] if not metric and is_zero_sum(returns) else ()
    agents = max(returns.groupby("episode").size(), default=0)
    bounds = bounds_of(metric or "return", outcomes if len(outcomes) else values, agents)
    return mean_interval(values, is_one=is_one, outcomes=outcomes, bounds=bounds)


def _estimate(values: Any, *context: Any, skips_undefined: bool = False) -> list[str]:
    if not skips_undefined and not all(map(math.isfinite, values)):
        return [str(sum(values)), "-"]
    mean, low, high = _interval(values, *context)
    return [short(mean), interval(low, high)]


def rollout_finding(
    metrics: "pd.DataFrame", returns: "pd.DataFrame", info: Mapping[str, Any]
) -> str:
    """Say what the agents earn together, or in a zero-sum game which of them earns most."""
    who, values = "The agents together earn", metrics["collective_return"]
    if is_zero_sum(returns) or returns["agent"].nunique() == 1:
        agent = returns.groupby("agent")["return"].mean().fillna(-math.inf).idxmax()
        who, values = f"{agent} earns", returns.loc[returns["agent"] == agent, "return"]
    if not all(map(math.isfinite, values)):
        return "The env gave a reward that is NaN or infinite, so the mean return is undefined."
    earned = estimate_text(*_interval(values, returns, info))
    if CUT_SHORT in metrics and metrics[CUT_SHORT].eq(True).any():
        return f"{who} {earned} in {metrics['steps'].max()} steps of an episode that was cut short."
    return f"{who} {earned} in an episode, over {count_episodes(len(metrics))}."


def agents_summary(returns: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """Summarise returns.csv: each agent's policy and mean return. `info` is run.json."""
    rows = [
        [str(agent), ", ".join(each["policy"].unique()), *_estimate(each["return"], returns, info)]
        for agent, each in returns.groupby("agent", sort=False)
    ]
    title = f"Returns over {count_episodes(returns['episode'].nunique())}{how_played(info)}"
    note = "The returns sum to 0 in every episode." if is_zero_sum(returns) else ""
    if (
        spoiled := returns["episode"][~returns["return"].map(math.isfinite).astype(bool)]
        .unique()
        .tolist()
    ):
        note = f"The env gave a reward that is NaN or infinite in episode {listed(spoiled)}."
    return Summary(title, ("agent", "policy", "mean return", "95% interval"), rows, 2, note)


def policy_returns(
    returns: "pd.DataFrame", info: Mapping[str, Any]
) -> list[tuple[str, float, float, float, int]]:
    """Return a row for each policy: its mean return per agent, the interval, and its episodes."""
    played = returns_by_policy(returns, per_agent=True)
    return [
        (name, *_interval(own, returns, info), len(own)) for name, own in played.items() if name
    ]


def policies_summary(returns: "pd.DataFrame", info: Mapping[str, Any]) -> Summary | None:
    """Summarise each policy's return, beside the return that training logged for it.

    Return None if this would only repeat the table of agents.
    """
    if info.get("settings", {}).get("from_step"):  # An agent's return is then that of two policies.
        return None
    details = info.get("logged") or {}
    logged = details["by_policy"] if len(details.get("by_policy", {})) > 1 else {}
    per_agent = details["per_agent"] if logged else True
    played = {k: v for k, v in returns_by_policy(returns, per_agent=per_agent).items() if k}
    pairs = returns.loc[returns["policy"] != "", ["agent", "policy"]].drop_duplicates()
    is_one_each = pairs["agent"].is_unique and pairs["policy"].is_unique
    if not (played.keys() & logged.keys()) and (len(played) < 2 or is_one_each):
        return None
    rows = [[name, *_estimate(own, returns, info), str(len(own))] for name, own in played.items()]
    header = ["policy", "mean return", "95% interval", "episodes"]
    if logged:
        header.append("logged in training")
        rows = [[*row, short(logged.get(row[0], math.nan))] for row in rows]
    # Training does not log a policy's own spread. With a single episode, the team's is used
    # instead.
    spread = logged_spread(details) if returns["episode"].nunique() == 1 else 0
    names = [name for name in played if name in logged]
    low = [n for n in names if is_well_below(played[n], logged[n], details["episodes"], spread)]
    note = ""
    if low and not info.get("differs_from_training"):
        note = f"The return of {listed(low)} is well below what training logged. {_advice()}"
    title = f"Returns by policy, {'for each agent' if per_agent else 'summed over agents'}"
    return Summary(title, header, rows, note=note)


def metrics_summary(
    metrics: "pd.DataFrame", returns: "pd.DataFrame", info: Mapping[str, Any]
) -> Summary | None:
    """Summarise social_metrics.csv, beside the return that training logged.

    With one agent only that comparison is left, and in a zero-sum game nothing is.
    """
    collective, note = metrics["collective_return"], ""
    names, logged = relevant_metrics(metrics, returns), info.get("logged_return")
    if not names or (len(names) == 1 and logged is None):
        return None
    is_whole = all(map(math.isfinite, collective))
    is_alone = returns.groupby("episode").size().max() == 1
    rows = [
        [
            "return" if is_alone else name.replace("_", " "),
            *_estimate(metrics[name], returns, info, name, skips_undefined=is_whole),
        ]
        for name in names
    ]
    if logged is not None:
        rows.insert(1, ["logged in training", short(logged), ""])
        details = info.get("logged") or {}
        if changes := info.get("differs_from_training"):
            note = f"Unlike training, this run has {' and '.join(changes)}."
        elif len(collective) and is_well_below(
            collective, logged, details.get("episodes"), logged_spread(details)
        ):
            note = f"The {rows[0][0]} is well below what training logged. {_advice()}"
    title = "Social metrics" if len(names) > 1 else "Beside training"
    return Summary(title, ("metric", "mean", "95% interval"), rows, note=note)


def kpi_summary(
    totals: "pd.DataFrame", returns: "pd.DataFrame", info: Mapping[str, Any]
) -> Summary | None:
    """Summarise the metrics that the user asked for, and then the KPIs.

    `totals` is totals.csv. A run that has none holds the user's metrics in social_metrics.csv.
    """
    asked = [each for each in metrics_in(info) if each not in METRICS]
    names = [each for each in dict.fromkeys([*asked, *info.get("kpis", ())]) if each in totals]
    rows = [
        [kpi_label(name, info), *_estimate(totals[name], returns, info, name, skips_undefined=True)]
        for name in names
    ]
    notes = [
        f"{name} has no value in {missing} of {count_episodes(len(totals))}."
        for name in names
        if (missing := totals[name].isna().sum())
    ]
    header = ("KPI", "mean of an episode", "95% interval")
    return Summary("Your numbers", header, rows, note=" ".join(notes[:8])) if rows else None


def picked_summary(info: Mapping[str, Any]) -> Summary | None:
    """List the episodes that were picked, if any were."""
    rows = [
        [name, str(each["episode"]), str(info["seeds"][each["episode"]]), short(each["value"])]
        for name, each in info.get("picked", {}).items()
    ]
    if not rows:
        return None
    direction = direction_in(info, metric := info["settings"]["metric"])
    note = f"For {measure_name(metric)}, {direction}. {advice_on(direction, metric)}".strip()
    if not direction.sign:
        note += " Until then, `best` is the highest and `worst` the lowest."
    for name, each in info["picked"].items():
        if (ties := each.get("ties", 1)) > 1:
            note += f" {ties} episodes tie for {name}, and this is a typical one of them."
    return Summary("Picked", ("", "episode", "seed", measure_name(metric)), rows, note=note)


def episodes_summary(metrics: "pd.DataFrame") -> Summary:
    """List the metrics of each episode in social_metrics.csv."""
    names = ["episode", "steps", "collective_return", "efficiency", "equality", "sustainability"]
    rows = [
        ["-" if value != value else f"{value:.7g}" for value in row]
        for row in metrics[names].itertuples(index=False)
    ]
    return Summary("Episodes", [name.replace("_", " ") for name in names], rows)


def _advice() -> str:
    return (
        f"Check {Flag('env_config')} and {Flag('policy_map')}, play more {Flag('episodes')}, or "
        "run `visualize-rllib verify`."
    )


def is_well_below(
    returns: ArrayLike, logged: float, episodes: int | None = None, spread: float = 0
) -> bool:
    """Tell whether the mean of `returns` is too far below a logged mean for chance to explain.

    Args:
        returns: The return of each episode that was played.
        logged: The mean that training logged.
        episodes: How many episodes the logged mean covers. If that is unknown, one is assumed.
        spread: The standard deviation of those episodes, as far as it is known.
    """
    sample: Array = np.asarray(returns, float)
    deviation = max(float(sample.std(ddof=1)) if len(sample) > 1 else 0, spread)
    error = deviation * math.sqrt(1 / len(sample) + 1 / (episodes or 1))
    return bool(logged - sample.mean() > max(TOLERANCE * abs(logged), STANDARD_ERRORS * error))


def logged_spread(details: Mapping[str, Any]) -> float:
    """Estimate the standard deviation of the logged episodes from their range."""
    lowest, highest = details.get("lowest"), details.get("highest")
    if lowest is None or highest is None:
        return 0
    count = max(details.get("episodes") or 2, 2)
    expected_range = 2 * NormalDist().inv_cdf((count - 0.375) / (count + 0.25))  # Blom's formula
    return float(highest - lowest) / expected_range


def returns_by_policy(returns: "pd.DataFrame", *, per_agent: bool) -> dict[str, Array]:
    """Return each policy's return in each episode.

    It is the mean over the policy's agents if `per_agent` is true, and otherwise their sum.
    """
    grouped = returns.groupby(["policy", "episode"], sort=False)["return"]
    is_undefined = grouped.count() < grouped.size()
    values = (grouped.mean() if per_agent else grouped.sum()).mask(is_undefined)
    return {str(name): own.to_numpy() for name, own in values.groupby("policy", sort=False)}
