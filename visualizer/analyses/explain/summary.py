"""What is printed after an explanation."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from visualizer.analyses.direction import direction_in
from visualizer.errors import Flag, listed
from visualizer.render.numbers import estimate_text, interval, measure_name, rounded_alike, short
from visualizer.render.summary import Summary, count_episodes, how_played

if TYPE_CHECKING:
    import pandas as pd

_LEADING, _MOST_SENTENCES = 6, 4


def importance_summaries(table: "pd.DataFrame", info: Mapping[str, Any]) -> list[Summary]:
    """List each policy's leading features, and the steps at which the value estimate fell most."""
    by_policy = table.dropna(subset="value").groupby("policy", sort=False)
    leading = (own.nlargest(_LEADING, "value") for _, own in by_policy)
    rows = [
        [policy, feature, short(value), interval(low, high)]
        for own in leading
        for policy, feature, value, low, high in own.to_numpy()
    ]
    note = (
        "How far the action moves when the feature is swapped for its values at other steps, from "
        "0 to 1 if the action has bounds."
    )
    title = f"Importance over {count_episodes(len(info['seeds']))}{how_played(info)}"
    found = [Summary(title, ("policy", "feature", "importance", "95% interval"), rows, 2, note)]
    if falls := info.get("falls"):
        rows = [[e["agent"], str(e["step"]), short(e["value"]), short(e["then"])] for e in falls]
        first = Flag("step", falls[0]["step"]), Flag("agent", falls[0]["agent"])
        note = f"To try other actions there, add {first[0]} and {first[1]}."
        title = f"Where the value estimate fell most, with seed {info['seeds'][0]}"
        found.append(
            Summary(title, ("agent", "step", "expected", "then, with rewards"), rows, note=note)
        )
    return found


def importance_findings(table: "pd.DataFrame") -> list[str]:
    """Say which feature each policy attends to most, which it ignores, and which are unmeasured."""
    found = []
    for policy, every in table.groupby("policy", sort=False):
        own, constant = every.dropna(subset="value"), every.loc[every["value"].isna(), "feature"]
        texts, ignored = [], int((own["value"] == 0).sum())
        if ignored < len(own):
            _, feature, *estimate = own.nlargest(1, "value").to_numpy()[0]
            size = estimate_text(*estimate)
            texts.append(f"{policy} attends most to {feature}, which moves its action by {size}.")
            if ignored:
                texts.append(f"{ignored} of its {len(every)} features did not move it at all.")
        elif ignored:
            texts.append(f"No feature that varied moved the action of {policy}.")
        if len(constant):
            names = listed(sorted(constant), 5)
            texts.append(
                f"{names} never varied, so it is unknown whether {policy} attends to that."
            )
        found.append(" ".join(texts))
    return found[:_MOST_SENTENCES]


def ranked_actions(table: "pd.DataFrame", info: Mapping[str, Any]) -> "pd.DataFrame":
    """Return what_if.csv with the name of each action in the place of its JSON, the best first."""
    is_lower = direction_in(info, info["settings"]["metric"]).sign < 0
    named = table.assign(action=info["action_names"])
    return named.sort_values("value", ascending=is_lower, kind="stable")


def outcome_name(info: Mapping[str, Any]) -> str:
    """Return what the outcome of an action is measured in."""
    settings = info["settings"]
    return (
        measure_name(settings["metric"]) if settings["metric"] else f"return of {settings['agent']}"
    )


def what_if_summary(table: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """List the actions by their outcome, the best first."""
    ranked = ranked_actions(table, info)
    rows = [
        [name, "taken" * taken, short(value), interval(low, high)]
        for _, name, value, low, high, taken in ranked.to_numpy()
    ]
    settings = info["settings"]
    moment = f"step {settings['step']}, with seed {settings['seed']}"
    title = f"What if {settings['agent']} acts otherwise at {moment}"
    note = f"Means of {settings['episodes']} continuations of each action{how_played(info)}."
    if "all_actions" in info:  # Earlier releases kept the env's luck.
        note += " They start from this very position, and draw all further chance afresh."
    if table["ci_low"].isna().any():
        note += " An action has no interval if all its continuations ended alike."
    return Summary(title, ("action", "", outcome_name(info), "95% interval"), rows, 2, note)


def what_if_finding(table: "pd.DataFrame", info: Mapping[str, Any]) -> str:
    """Compare the action that was taken with the best of the others."""
    names, settings = info["action_names"], info["settings"]
    taken = f"At step {settings['step']}, {settings['agent']} took {names[table['taken'].argmax()]}"
    gain, low, high = (math.nan if each is None else each for each in info["gain"])
    direction, outcome = direction_in(info, settings["metric"]), outcome_name(info)
    if direction.sign < 0 and "trends" in info:
        gain, low, high = -gain, -high, -low
    better, best = "lower" if direction.sign < 0 else "higher", names[info["best_other"]]
    ending = f" For {outcome}, {direction}." if settings["metric"] else ""
    if len(table) == 1:
        return f"{taken}, and no other action was legal."
    if not gain > 0:
        tried = f"None of the {len(table) - 1} other actions that were tried"
        doubt = f" With more episodes, {best} may turn out to." if high > 0 else ""
        none = "No other action" if info.get("all_actions") else tried
        return f"{taken}. {none} gave a {better} {outcome}.{doubt}{ending}"
    size, *ends = rounded_alike(gain, low, high)
    if low < high:
        allowing = f", allowing for {len(table) - 1} tries" if len(table) > 2 else ""
        size += f" (95%{allowing if 'trends' in info else ''}: {ends[0]} to {ends[1]})"
    doubt = " The interval includes 0, so that may be luck." if low <= 0 else ""
    return f"{taken}. With {best}, the {outcome} is {better} by {size}.{doubt}{ending}"
