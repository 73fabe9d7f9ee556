"""The tables of a sweep: what to show of sweep.csv, and its estimates over training seeds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from visualizer.analyses.kpis import metrics_in
from visualizer.analyses.outputs import Tables
from visualizer.episodes.metrics import METRICS, bounds_of, relevant_metrics
from visualizer.stats.intervals import iqm_interval
from visualizer.storage.output import Estimates, Folder
from visualizer.storage.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

TOLERANCE = 0.05  # Checkpoints count as one point if their env steps differ by at most this share.
ALL_TRIALS = "all trials"  # the name of the only group
Point = tuple[str, int]  # a trial and a checkpoint


def grid_columns(info: Mapping[str, Any]) -> list[str]:
    """Return the column of each key of the env grid. `info` is the content of run.json."""
    keys = info["settings"].get("env_grid", ())
    return ["env_config.steps" if key == "steps" else f"env_{key}" for key in keys]


def team_measures(table: "pd.DataFrame", info: Mapping[str, Any]) -> list[str]:
    """Return the team's measures that are worth showing, with the user's metric first."""
    point = [each for each in ("trial", "checkpoint", *grid_columns(info)) if each in table]
    table = table.assign(episode=table.groupby(point, dropna=False).ngroup())
    social = table[table["measure"].isin(METRICS)]
    metrics = social.pivot(index="episode", columns="measure", values="value")
    returns = table[table["measure"] == "return"].rename(columns={"value": "return"})
    relevant = [name for name in relevant_metrics(metrics, returns) if name != "mean_return"]
    own = table.loc[(table["agent"] == "") & ~table["measure"].isin(METRICS), "measure"].unique()
    asked = metrics_in(info)
    first = asked if asked != [METRICS[0]] else []
    return list(dict.fromkeys([*first, *relevant[:1], *own, *relevant[1:]]))


def shown_measures(table: "pd.DataFrame", info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the pairs of measure and agent to show.

    Each agent's own return is shown only if the collective return is not, as in a zero-sum game.
    """
    team = team_measures(table, info)
    pairs = table.loc[table["agent"] != "", ["measure", "agent"]].drop_duplicates()
    if METRICS[0] in team:
        pairs = pairs[pairs["measure"] != "return"]
    return [*((name, "") for name in team), *map(tuple, pairs.to_numpy())]


def over_seeds(table: "pd.DataFrame", info: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of sweep_seeds.csv: the interquartile mean over each group's trials."""
    cells, agents = grid_columns(info), table.loc[table["measure"] == "return", "agent"].nunique()
    # The ends of the trials' own intervals show whether their episodes left a range.
    seen = table.groupby("measure")[["value", "ci_low", "ci_high"]]
    bounds = {name: bounds_of(str(name), own.to_numpy(float), agents) for name, own in seen}
    for label, strata in groups(info).items():
        stratum_of = {name: index for index, names in enumerate(strata) for name in names}
        own = table[table["trial"].isin(stratum_of)].dropna(subset="value")
        steps = dict(
            zip(zip(own["trial"], own["checkpoint"], strict=True), own["env_steps"], strict=True)
        )
        points = _matched(steps)
        place = {each: index for index, matched in enumerate(points) for each in matched}
        samples: dict[Any, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        columns = ["trial", "checkpoint", "value", "measure", "agent", *cells]
        for trial, checkpoint, value, *key in own[columns].itertuples(index=False):
            samples[place[trial, checkpoint], *key][stratum_of[trial]].append(value)
        for (index, measure, agent, *cell), values in sorted(
            samples.items(), key=lambda e: e[0][0]
        ):
            number = min(checkpoint for _, checkpoint in points[index])
            mean_steps = fmean(steps[each] for each in points[index])
            estimate = iqm_interval(list(values.values()), bounds[measure])
            count = sum(map(len, values.values()))
            rounded = round(mean_steps) if math.isfinite(mean_steps) else math.nan
            yield number, measure, agent, *estimate, label, rounded, count, *cell


def groups(info: Mapping[str, Any]) -> dict[str, list[list[str]]]:
    """Return the trials of each group, split into strata by their env.

    Groups that differ only in their env are also pooled into one more group.
    """
    by_training: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, group in info.get("trials", {}).items():
        by_training[group["training"]][group["env"]].append(name)
    found = {}
    for training, by_env in by_training.items():
        pooled = {"all envs": list(by_env.values())} if len(by_env) > 1 else {}
        for env, strata in ({env: [names] for env, names in by_env.items()} | pooled).items():
            found[", ".join(filter(None, [training, env])) or ALL_TRIALS] = strata
    return found


def _matched(steps: Mapping[Point, float]) -> list[list[Point]]:
    """Sort checkpoints into sets that have about the same number of env steps.

    A set has at most one checkpoint of each trial.
    """
    is_known = not any(map(math.isnan, steps.values()))
    position = steps if is_known else {point: float(point[1]) for point in steps}
    by_trial = defaultdict(list)
    for (trial, _), value in position.items():
        by_trial[trial].append(value)
    gaps = [
        later - earlier for own in by_trial.values() for earlier, later in pairwise(sorted(own))
    ]
    widest = median(gaps) / 2 if gaps else math.inf
    sets: list[list[Point]] = []
    for point in sorted(position, key=position.__getitem__):
        if sets and point[0] not in dict(sets[-1]):
            start = position[sets[-1][0]]
            if position[point] - start <= min(TOLERANCE * start, widest) * is_known:
                sets[-1].append(point)
                continue
        sets.append([point])
    return sets


def series_labels(table: "pd.DataFrame", columns: Sequence[str]) -> list[str]:
    """Return the label of each row's line, made of its group and its settings in the env grid."""

    def part(column: str, value: Any) -> str:
        return str(value) if column == "group" else f"{column.removeprefix('env_')}={value}"

    rows = table[list(columns)].itertuples(index=False) if columns else [()] * len(table)
    return [", ".join(map(part, columns, row)) for row in rows]


class SweepFiles(Tables):
    """Gives the tables a column for each key of the grid, and makes sweep_seeds.csv at the end."""

    @override
    def header(self, table: str) -> Sequence[str]:
        return (*super().header(table), *grid_columns(self.folder.info))

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        super().add_estimates(Estimates({"sweep": []}))  # An unfinished sweep can be opened too.

    @override
    def finish(self) -> None:
        path, info = self.folder.path, self.folder.info
        if len(info["trials"]) > 1:
            self.write("sweep_seeds", list(over_seeds(read_table(path / "sweep.csv"), info)))
        super().finish()
