"""The tables that are printed after a Shapley run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from visualizer.render.numbers import interval, measure_name, short
from visualizer.render.summary import Summary, count_episodes, how_played

if TYPE_CHECKING:
    import pandas as pd

_STRONGEST = 5


def shapley_summary(values: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """Summarise shapley.csv, and how its values were estimated."""
    settings = info["settings"]
    rows = [
        [agent, short(value), interval(low, high)]
        for agent, value, low, high in values.itertuples(index=False)
    ]
    note = (
        f"{'Exact' if info['exact'] else 'Sampled'}: {info['coalitions']} coalitions, "
        f"{count_episodes(len(info['seeds']))} each, {settings['stand_in']} stand-ins"
        f"{how_played(info)}."
    )
    if info["undefined_values"]:
        note += f" {info['undefined_values']} undefined values count as 0."
    for name, reason in info.get("left_out", {}).items():
        note += f" {name}.csv is left out: {reason}."
    title = f"{settings['index'].title()} values of {measure_name(settings['metric'])}"
    return Summary(title, ("agent", "value", "95% interval"), rows, note=note)


def effects_summary(effects: "pd.DataFrame", info: Mapping[str, Any]) -> list[Summary]:
    """List the largest effects on other agents, among those whose interval does not include 0."""
    is_clear = (effects["ci_low"] > 1e-9) | (effects["ci_high"] < -1e-9)
    if len(info["seeds"]) > 1 and info["exact"]:  # An effect has no interval if all seeds agree.
        is_clear |= effects["ci_low"].isna() & (effects["value"].abs() > 1e-9)
    clear = effects[is_clear & (effects["agent"] != effects["on_agent"])]
    largest = clear.sort_values("value", key=abs, ascending=False, kind="stable")
    rows = [
        [agent, "helps" if value > 0 else "harms", other, short(value), interval(low, high)]
        for agent, other, value, low, high in largest.itertuples(index=False)
    ]
    header = ("agent", "", "whom", "value", "95% interval")
    return [Summary("Effects on others", header, rows, 3, most_rows=_STRONGEST)] if rows else []
