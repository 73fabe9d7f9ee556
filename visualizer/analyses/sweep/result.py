"""The result of a sweep."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from typing_extensions import override

from visualizer.analyses.direction import direction_in
from visualizer.analyses.kpis import kpi_label, metrics_in
from visualizer.analyses.result import PlottedResult, stored_table
from visualizer.analyses.sweep.files import (
    ALL_TRIALS,
    grid_columns,
    groups,
    series_labels,
    shown_measures,
    team_measures,
)
from visualizer.episodes.metrics import METRICS
from visualizer.errors import UserError
from visualizer.render.numbers import estimate_text, interval, measure_name, short
from visualizer.render.summary import Summary, how_played
from visualizer.storage.tables import in_order

if TYPE_CHECKING:
    from visualizer.render.charts.chart import Chart

_MOST_MEASURES, _MOST_POINTS = 4, 6


class SweepResult(PlottedResult):
    """The measures at each checkpoint of some trials. A notebook shows a table and a chart."""

    _shows_unfinished = True
    table = stored_table("sweep", "a row for each trial, checkpoint, env, measure and agent.")

    @cached_property
    def over_seeds(self) -> pd.DataFrame:
        """The table in sweep_seeds.csv: each group's estimates over its training seeds."""
        if not self._has_trials:
            raise UserError(
                "This sweep is incomplete or has only one trial, so it has no estimates over "
                "training seeds. Use its `table`."
            )
        return self._table("sweep_seeds.csv")

    def plot(self) -> "Chart":
        """Draw each measure over training, with intervals."""
        from visualizer.analyses.sweep.chart import sweep_chart

        return sweep_chart(self.table, self.over_seeds if self._has_trials else None, self.info)

    @property
    def _has_trials(self) -> bool:
        return bool(self.info["complete"] and len(self.info.get("trials", ())) > 1)

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        names = {"trial": list(self.info.get("trials", ())), "group": list(groups(self.info))}
        return in_order(table, **names, **({} if "group" in table else {"checkpoint": None}))

    @override
    def _summaries(self) -> list[Summary]:
        if self._has_trials:
            return seeds_summaries(self.over_seeds, self.table, self.info)
        return sweep_summaries(self.table, self.info)

    @override
    def _findings(self) -> list[str]:
        return sweep_findings(
            self.over_seeds if self._has_trials else self.table, self.table, self.info
        )


def sweep_summaries(table: pd.DataFrame, info: Mapping[str, Any]) -> list[Summary]:
    """Summarise sweep.csv: the main measures at each checkpoint."""
    keys = ["trial"] * (len(info.get("trials", ())) > 1) + ["checkpoint", *grid_columns(info)]
    header, rows = _by_point(table, keys, _measures(table, info))
    return [
        Summary(f"Over training{how_played(info)}", header, rows),
        *_kpis(table, table, keys, info),
    ]


def seeds_summaries(
    seeds: pd.DataFrame, table: pd.DataFrame, info: Mapping[str, Any]
) -> list[Summary]:
    """Summarise sweep_seeds.csv: each group at the last point that most of its trials reached."""
    seeds = seeds.assign(group=series_labels(seeds, ["group", *grid_columns(info)]))
    seeds = seeds.assign(point=seeds["env_steps"].fillna(seeds["checkpoint"]))
    seeds["trials"] = seeds.groupby(["group", "point"])["trials"].transform("max")
    fullest = seeds[seeds["trials"] == seeds.groupby("group")["trials"].transform("max")]
    last = fullest[fullest["point"] == fullest.groupby("group")["point"].transform("max")]
    place = "env_steps" if last["env_steps"].notna().all() else "checkpoint"
    header, rows = _by_point(last, ["group", "trials", place], _measures(table, info))
    note = (
        "Interquartile means, with intervals over training seeds, from sweep_seeds.csv. Each "
        "trial's own intervals, over episodes, are in sweep.csv."
    )
    if (last["trials"] < 2).any():
        note += " A group of one trial has no interval."
    main = Summary(f"Over training seeds{how_played(info)}", header, rows, note=note)
    return [main, *_kpis(last, table, ["group"], info)]


def _kpis(
    chosen: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str], info: Mapping[str, Any]
) -> list[Summary]:
    """Return the KPIs and then the social metrics, with a column for each of a few points."""
    if not info.get("kpis"):
        return []
    social = [each for each in team_measures(table, info) if each in METRICS[3:]]
    names = [*info["kpis"], *(each for each in social if each not in metrics_in(info))]
    own = chosen[chosen["measure"].isin(names) & (chosen["agent"] == "")]
    points = list(own.groupby(list(keys), sort=False, dropna=False))
    places = np.unique(np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round())
    shown = [points[int(place)] for place in places]
    columns = [rows.set_index("measure")["value"] for _, rows in shown]
    rows = [
        [kpi_label(name, info), *(short(each.get(name, math.nan)) for each in columns)]
        for name in names
    ]
    header = ["KPI", *(", ".join(map(str, point)) for point, _ in shown)]
    note = "Means of an episode. sweep.csv has every point, with its 95% interval."
    title = f"KPIs by {' and '.join(key.replace('env_', 'env ') for key in keys)}"
    return [Summary(title, header, rows, note=note)]


def sweep_findings(rows: pd.DataFrame, table: pd.DataFrame, info: Mapping[str, Any]) -> list[str]:
    """Say how the main measure changes over training, in the rows of each group and env."""
    found = []
    for measure, agent in _measures(table, info)[:1]:
        own = rows[(rows["measure"] == measure) & (rows["agent"] == agent)]
        keys = [*["group"] * ("group" in rows), *grid_columns(info)]
        for label, line in own.groupby(pd.Series(series_labels(own, keys), own.index), sort=False):
            fullest = line[line["trials"] == line["trials"].max()] if "trials" in line else line
            order = [each for each in ("env_steps", "checkpoint") if each in line]
            ends = fullest.sort_values(order).iloc[[0, -1]].drop_duplicates(order)
            points = ends[["value", "ci_low", "ci_high", "checkpoint"]].to_numpy()
            course = ", and ".join(
                f"{estimate_text(*e[:3])} at checkpoint {e[3]:.0f}" for e in points
            )
            name = measure_name(measure) + f" of {agent}" * bool(agent)
            if (direction := direction_in(info, measure)).sign < 0:
                name += f" ({direction})"
            own_label = label.removeprefix(ALL_TRIALS).removeprefix(", ")
            who = f"With {own_label}, the" if own_label else "The"
            found.append(f"{who} {name} is {course}{_reached_by(line, info)}.")
    return found[:_MOST_MEASURES]


def _reached_by(line: pd.DataFrame, info: Mapping[str, Any]) -> str:
    """Say how many of a group's trials are behind its fullest points."""
    if "trials" not in line:
        return ""
    most, members = line["trials"].max(), sum(map(len, groups(info)[line["group"].iloc[0]]))
    if most < members:
        return f", in {most} of the {members} trials, since no point has more"
    is_even = (line["trials"] == most).all()
    others = "" if is_even else ". Fewer trials reached the other checkpoints"
    return f", over {members} trials{others}" if members > 1 else ""


def _measures(table: pd.DataFrame, info: Mapping[str, Any]) -> list[tuple[str, str]]:
    shown = shown_measures(table, info) if len(table) else []
    wanted, kpis = metrics_in(info), info.get("kpis", ())
    later = [*kpis, *METRICS[1:]]  # These have a table of their own.
    kept = [
        (m, a)
        for m, a in shown
        if m in ("return", *wanted) or not (a or m == "efficiency" or (kpis and m in later))
    ]
    return kept[: max(_MOST_MEASURES, len(wanted))]


def _by_point(
    table: pd.DataFrame, keys: Sequence[str], measures: Sequence[tuple[str, str]]
) -> tuple[list[str], list[list[str]]]:
    """Return a header and a row for each point, with an interval for the first measure."""
    names = [
        f"{measure} of {agent}" if agent else measure_name(measure) for measure, agent in measures
    ]
    rows = []
    for point, own in table.groupby(list(keys), sort=False, dropna=False):
        found = {(each.measure, each.agent): each for each in own.itertuples()}
        first, *rest = (found.get(each) for each in measures)
        values = [short(getattr(each, "value", math.nan)) for each in (first, *rest)]
        ends = (getattr(first, end, math.nan) for end in ("ci_low", "ci_high"))
        rows.append([*map(str, point), values[0], interval(*ends), *values[1:]])
    return [
        *(key.replace("env_", "env ") for key in keys),
        *names[:1],
        "95% interval",
        *names[1:],
    ], rows
