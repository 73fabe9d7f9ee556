"""Find the episodes for which something holds, and what sets them apart. This reads only tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from visualizer.analyses.expression import Expression
from visualizer.analyses.find.features import MOST_SHOWN, ActionNames, behaviour, observed
from visualizer.core import Array, Mask
from visualizer.episodes.kpis import TOTALS_HEADER
from visualizer.render.numbers import short
from visualizer.stats.contrasts import best_split, by_typicality, contrast, most_similar
from visualizer.stats.differences import ALPHA
from visualizer.storage.output import Estimates

FirstInfos = Mapping[str, Mapping[str, float]]  # the infos of a reset, by agent
Feature = tuple[str, str, str]  # its name, when it is known, and the number that it comes from
_MOST_AGENTS, _FEWEST_EACH = 8, 5


def find_episodes(
    where: Expression,
    totals: pd.DataFrame,
    steps: Iterable[pd.DataFrame],
    resets: Sequence[FirstInfos],
    action_names: ActionNames,
    most_told: int = 3,
) -> Estimates:
    """Return the rows of found.csv and contrast.csv, and what run.json says of the search."""
    is_found = where(totals)
    found = [
        (*row, "", "", "") for row in totals.loc[is_found, ["episode", "seed"]].to_numpy().tolist()
    ]
    info: dict[str, Any] = {"shown": [row[0] for row in found[:MOST_SHOWN]], "similar": None}
    if is_found.all() or not is_found.any():
        return Estimates({"found": found, "contrast": []}, info)
    table = _features(totals, steps, resets, action_names)
    named = set(where.columns_in(list(totals.columns)).values())
    restating = [
        feature
        for feature in table
        if feature[1] == "during" and (feature[0] in named or _divides(table[feature], is_found))
    ]
    features = [each for each in table if each not in restating]
    values = np.reshape([table.pop(each) for each in features], (-1, len(totals))).T
    strength, p_values = contrast(values, is_found)
    order, is_clear = np.argsort(-strength, kind="stable").tolist(), p_values <= ALPHA
    rows = [
        (*features[k][:2], _mean(values[is_found, k]), _mean(values[~is_found, k]), p_values[k])
        for k in order
    ]
    ranked = by_typicality(values[:, is_clear] if is_clear.any() else values, is_found)
    similar = most_similar(values[:, ~is_clear], ranked[0], ~is_found)
    numbers = totals["episode"].to_numpy()
    info |= {
        "shown": numbers[ranked[:MOST_SHOWN]].tolist(),
        "similar": int(numbers[similar]),
        "restating": [name for name, *_ in restating if name not in named],
        "splits": _splits(
            [(features[k], values[:, k]) for k in order if is_clear[k]], is_found, most_told
        ),
    }
    return Estimates({"found": found, "contrast": rows}, info)


def _features(
    totals: pd.DataFrame,
    steps: Iterable[pd.DataFrame],
    resets: Sequence[FirstInfos],
    action_names: ActionNames,
) -> dict[Feature, Array]:
    """Return each feature that varies, with its value in each episode."""
    parts: list[Any] = []
    numbers, starts, during = totals["episode"], [], []
    for piece in steps:
        acted = piece[piece["action"].notna()]
        first = acted[acted["step"] == 0].set_index(["episode", "agent"])
        starts.append(_over_agents(observed(first)))
        during.append(behaviour(acted, action_names).groupby(acted["episode"]).mean())
    by_agent = {
        (k, a): own
        for k, each in zip(numbers, resets, strict=True)
        for a, own in each.items()
        if own
    }
    if by_agent:
        infos = pd.DataFrame.from_dict(by_agent, orient="index", dtype=np.float32)
        parts.append(_over_agents(infos.rename_axis(["episode", "agent"])))
    parts += [pd.concat(starts)] if starts else []
    table: dict[Feature, Any] = {
        (name, "start", base): own.reindex(numbers)
        for part in parts
        for (name, base), own in part.items()
    }
    own = [
        name
        for name in totals
        if name in ("steps", "collective_return") or name not in TOTALS_HEADER
    ]
    table |= {(str(name), "during", str(name)): totals[name] for name in own}
    for name, means in pd.concat(during).reindex(numbers).items() if during else ():
        is_share = str(name).startswith("action ")
        table[str(name), "during", str(name)] = means.fillna(0) if is_share else means
    return {key: each.to_numpy(np.float32) for key, each in table.items() if each.nunique() > 1}


def _over_agents(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a row for each episode and agent into one for each episode.

    Each column is labelled with a feature's name, and the number that it comes from.
    """
    grouped, agents = table.groupby(level="episode"), table.index.unique("agent")
    forms = {"{}": grouped.mean()}
    if len(table) > grouped.ngroups:
        forms = {"lowest {}": grouped.min(), "highest {}": grouped.max()}
        for agent in agents if len(agents) <= _MOST_AGENTS else ():
            forms["{} of " + agent] = pd.DataFrame(table.xs(agent, level="agent"))
    columns = {
        (form.replace("{}", str(k), 1), k): v for form, own in forms.items() for k, v in own.items()
    }
    return pd.DataFrame(columns)


def _divides(values: Array, is_found: Mask) -> bool:
    """Tell whether a feature has no overlap between the groups, so that it could be the condition.

    Among very few episodes, that would also happen by chance.
    """
    found, others = values[is_found], values[~is_found]
    is_apart = found.max() < others.min() or others.max() < found.min()
    return bool(is_apart) and min(len(found), len(others)) >= _FEWEST_EACH


def _splits(
    clear: Sequence[tuple[Feature, Array]], is_found: Mask, most: int
) -> list[dict[str, Any]]:
    """Describe the clearest features of the start and of play, with one for each number."""
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for (name, at, base), values in clear:
        if (at, base) not in found and sum(each == at for each, _ in found) < most:
            level, is_below = best_split(values, is_found)
            holds = values <= level if is_below else values >= level
            counts = [int(holds[each].sum()) for each in (is_found, ~is_found)]
            found[at, base] = {
                "feature": name,
                "at": at,
                "level": level,
                "is_below": is_below,
                "counts": counts,
            }
    return list(found.values())


def split_text(split: Mapping[str, Any], found: int, others: int) -> str:
    """Say how one of the "splits" in run.json divides so many episodes from so many others."""
    return (
        f"{split['feature']} was at {'most' if split['is_below'] else 'least'} "
        f"{short(split['level'])} in {split['counts'][0]} of the {found}, against "
        f"{split['counts'][1]} of the {others} others"
    )


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(f"{known.mean(dtype=float):.6g}") if len(known) else np.nan
