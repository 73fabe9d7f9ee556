"""Find the moments at which something happens, and what leads up to them, in the tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from visualizer.analyses.expression import Expression
from visualizer.analyses.find.features import MOST_SHOWN, ActionNames, behaviour
from visualizer.episodes.steps import OBSERVATION
from visualizer.stats.contrasts import paired_contrast
from visualizer.storage.output import Estimates

STEPS_BEFORE, _BINS = 3, 40
_KEYS = ["episode", "seed", "agent", "step"]


def find_moments(
    when: Expression, steps: Iterable[pd.DataFrame], action_names: ActionNames
) -> Estimates:
    """Return the rows of found.csv and contrast.csv, and what run.json says of the search."""
    onsets, means, named = [], [], set[str]()
    for piece in steps:
        named |= set(when.columns_in(list(piece.columns)).values())
        rows = piece.assign(holds=when(piece)).sort_values(["episode", "agent"], kind="stable")
        own = rows.groupby(["episode", "agent"], sort=False).ngroup()
        begins = rows["holds"] & ~(rows["holds"].shift(fill_value=False) & (own.diff() == 0))
        lengths = rows["holds"].groupby(begins.cumsum()).sum().loc[1:].to_numpy()
        columns = [*_KEYS, *(each for each in "xy" if each in rows)]
        onsets.append(rows.loc[begins, columns].assign(length=lengths).sort_index())
        means.append(_before_and_elsewhere(rows, begins, own, action_names))
    found = (
        pd.concat(onsets, ignore_index=True) if onsets else pd.DataFrame(columns=[*_KEYS, "length"])
    )
    info = {"shown": found["episode"].unique()[:MOST_SHOWN].tolist(), "similar": None}
    tables: dict[str, Any] = {
        "found": list(found[[*_KEYS, "length"]].itertuples(index=False, name=None)),
        "contrast": _contrast(pd.concat(means), named) if len(found) else [],
    }
    return Estimates(tables, info | {"places": _places(found)})


def _before_and_elsewhere(
    rows: pd.DataFrame, begins: "pd.Series[bool]", own: "pd.Series[int]", names: ActionNames
) -> pd.DataFrame:
    """Return each episode's means over the steps that lead to a moment, and over its others."""
    acts = rows["action"].notna()
    # A moment may begin with a reward on a step in which the agent does not act.
    turn = acts.astype(int).groupby(own).cumsum()
    next_onset = turn.where(begins).groupby(own).bfill()
    leads = (next_onset - turn < STEPS_BEFORE) & (begins | ~rows["holds"])
    kept = acts & (leads | ~rows["holds"]) & rows["episode"].isin(rows.loc[begins, "episode"])
    return (
        behaviour(rows[kept], names)
        .groupby([leads[kept].rename("leads"), rows["episode"][kept]])
        .mean()
    )


def _contrast(means: pd.DataFrame, named: set[str]) -> list[tuple[Any, ...]]:
    """Compare the two within each episode, since its steps are not independent of each other."""
    if means.index.unique("leads").size < 2:
        return []
    restated = tuple(name.replace(OBSERVATION, "observation.", 1) for name in named)
    means = means[
        [
            k
            for k in means
            if k not in restated and not ("action" in named and str(k).startswith("action"))
        ]
    ]
    means = means.fillna({name: 0 for name in means if str(name).startswith("action ")})
    before, others = pd.DataFrame(means.xs(True)).align(pd.DataFrame(means.xs(False)), "inner")
    varies = (before - others).abs().max() > 0
    before, others = before.loc[:, varies], others.loc[:, varies]
    strength, p_values = paired_contrast((before - others).to_numpy())
    rows = [
        (
            name,
            "during",
            float(f"{before[name].mean():.6g}"),
            float(f"{others[name].mean():.6g}"),
            p_value,
        )
        for name, p_value in zip(before, p_values.tolist(), strict=True)
    ]
    return [rows[k] for k in np.argsort(-strength, kind="stable")]


def _places(found: pd.DataFrame) -> list[list[float]]:
    """Return x, y and how many moments began there. Near places are joined if there are many."""
    if "x" not in found or (places := found[["x", "y"]].dropna()).empty:
        return []
    if len(places.drop_duplicates()) > _BINS**2 / 4:
        width = ((places.max() - places.min()) / _BINS).replace(0, 1)
        places = (places / width).round() * width
    return list(places.value_counts().reset_index().to_numpy(float).tolist())
