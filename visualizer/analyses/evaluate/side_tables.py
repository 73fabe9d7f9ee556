"""The summaries of an evaluation's KPIs, of its actions, and of the changes to the env."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from visualizer.analyses.direction import direction_in
from visualizer.analyses.kpis import kpi_label
from visualizer.render.numbers import estimate_text, measure_name, short, shortened, with_interval
from visualizer.render.summary import Summary
from visualizer.stats.differences import ALPHA

_MOST_KPIS, _MOST_COLUMNS, _MOST_SENTENCES = 12, 8, 6


def kpi_summary(kpis: pd.DataFrame, differences: pd.DataFrame, info: Mapping[str, Any]) -> Summary:
    """Return a row for each KPI and condition, with a column for each entrant."""
    entrants, keys = list(info["groups"])[:_MOST_COLUMNS], _keys(kpis)
    clear = differences[differences["p_value"] <= ALPHA]
    rows = []
    for (name, condition), own in kpis.groupby(["metric", "condition"], sort=False):
        found = own.set_index("entrant").loc[entrants, ["value", "ci_low", "ci_high"]].to_numpy()
        is_clear = ((clear["metric"] == name) & (clear["condition"] == condition)).any()
        cells = [with_interval(*e) if len(entrants) < 4 else short(e[0]) for e in found]
        labels = [kpi_label(str(name), info), *[str(condition) for _ in keys]]
        rows.append([*labels, *cells, *(["yes" if is_clear else ""] if len(differences) else [])])
    header = ["KPI", *keys, *(shortened(each, 28) for each in entrants)]
    note = "Means of an episode. kpis.csv has all, each with its 95% interval."
    if len(differences):
        header.append("clearly differs")
        note += f" What is clear is corrected for {len(differences)} comparisons."
    title = "KPIs, with those that differ most first" if len(differences) else "KPIs"
    return Summary(title, header, rows, 1 + len(keys), note, _MOST_KPIS * len(info["conditions"]))


def kpi_finding(kpis: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    """Name the KPIs in which two entrants clearly differ, with the largest differences first."""
    pairs = differences[["entrant", "other", "condition"]].drop_duplicates()
    clear = differences[differences["p_value"] <= ALPHA]
    if len(pairs) != 1 or clear.empty:
        return []
    first, second, _ = pairs.iloc[0]
    means = kpis.set_index(["metric", "entrant"])["value"].map(short)
    parts = [f"{e} ({means[e, first]} against {means[e, second]})" for e in clear["metric"]]
    more = f", and {len(parts) - _MOST_SENTENCES} more" if parts[_MOST_SENTENCES:] else ""
    return [f"{first} and {second} clearly differ in {', '.join(parts[:_MOST_SENTENCES])}{more}."]


def action_summaries(shares: pd.DataFrame) -> Iterator[Summary]:
    """Yield a table for each set of actions, with the most taken ones if there are many."""
    keys = [*_keys(shares), "entrant"]
    for agents, own in shares.groupby("agents", sort=False):
        most = own.groupby("action", sort=False)["share"].max()
        shown = [each for each in most.index if each in most.nlargest(_MOST_KPIS).index]
        rows = [
            [*map(str, key), *(f"{e:.0%}" for e in line.set_index("action")["share"][shown])]
            for key, line in own.groupby(keys, sort=False)
        ]
        whose = f" of {agents}" if shares["agents"].nunique() > 1 else ""
        note = f"action_shares.csv has all {len(most)}." if len(shown) < len(most) else ""
        yield Summary(f"Share of each action{whose}", [*keys, *shown], rows, len(keys), note)


def changes_summary(changes: pd.DataFrame) -> Summary:
    """List what each condition does to each entrant's scores."""
    rows = [
        [
            e.condition,
            e.entrant,
            measure_name(e.metric),
            with_interval(e.change, e.ci_low, e.ci_high),
        ]
        for e in _rows(changes)
    ]
    title = f"What each change does, against {changes['baseline'].iloc[0]}"
    header = ("condition", "entrant", "metric", "change (95% interval)")
    return Summary(title, header, rows, 3, "Each change is paired by seed.")


def change_findings(changes: pd.DataFrame, info: Mapping[str, Any]) -> list[str]:
    """Say what each change costs in the first metric, with the dearest first."""
    metric, baseline = changes["metric"].iloc[0], changes["baseline"].iloc[0]
    direction, name = direction_in(info, metric), measure_name(metric)
    own = changes[(changes["metric"] == metric) & (changes["p_value"] <= ALPHA)]
    found = []
    for row in sorted(_rows(own), key=lambda row: direction.upwards * row.change):
        sign = math.copysign(1, row.change)
        size = estimate_text(abs(row.change), *sorted([sign * row.ci_low, sign * row.ci_high]))
        claim = f"{'gains' if sign == direction.sign else 'costs'} {row.entrant} {size} in {name}"
        if not direction.sign:
            claim = f"{'raises' if sign > 0 else 'lowers'} the {name} of {row.entrant} by {size}"
        found.append(f"Against {baseline}, {row.condition} {claim}.")
    return found[:_MOST_SENTENCES] or [f"Against {baseline}, no change clearly moves the {name}."]


def _keys(table: pd.DataFrame) -> list[str]:
    return ["condition"] if table["condition"].any() else []


def _rows(table: pd.DataFrame) -> Iterator[Any]:
    return table.itertuples()
