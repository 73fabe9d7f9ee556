"""What is printed after an explanation."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from visualizer.errors import Flag
from visualizer.render.numbers import estimate_text, interval, measure_name, short
from visualizer.render.summary import Summary, count_episodes, how_played

if TYPE_CHECKING:
    import pandas as pd

_LEADING, _MOST_SENTENCES = 6, 4


def importance_summaries(table: "pd.DataFrame", info: Mapping[str, Any]) -> list[Summary]:
    """List each policy's leading features, and the steps at which the value estimate fell most."""
    leading = (own.nlargest(_LEADING, "value") for _, own in table.groupby("policy", sort=False))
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
    """Say which feature each policy attends to most, and how many it ignores."""
    found = []
    for policy, own in table.groupby("policy", sort=False):
        _, feature, *estimate = own.nlargest(1, "value").to_numpy()[0]
        ignored = int((own["value"] == 0).sum())
        if ignored == len(own):
            found.append(f"No feature moves the action of {policy}.")
            continue
        size = estimate_text(*estimate)
        rest = f" {ignored} of its {len(own)} features do not move it at all." * bool(ignored)
        found.append(f"{policy} attends most to {feature}, which moves its action by {size}.{rest}")
    return found[:_MOST_SENTENCES]


def outcome_name(info: Mapping[str, Any]) -> str:
    """Return what the outcome of an action is measured in."""
    settings = info["settings"]
    return (
        measure_name(settings["metric"]) if settings["metric"] else f"return of {settings['agent']}"
    )


def what_if_summary(table: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """List the actions by their outcome, the best first."""
    ranked = table.assign(action=info["action_names"]).sort_values(
        "value", ascending=False, kind="stable"
    )
    rows = [
        [name, "taken" * taken, short(value), interval(low, high)]
        for _, name, value, low, high, taken in ranked.to_numpy()
    ]
    settings = info["settings"]
    moment = f"step {settings['step']}, with seed {settings['seed']}"
    title = f"What if {settings['agent']} acts otherwise at {moment}"
    note = f"Means of {settings['episodes']} continuations of each action{how_played(info)}."
    if table["ci_low"].isna().any():
        note += " An action has no interval if all its continuations ended alike."
    return Summary(title, ("action", "", outcome_name(info), "95% interval"), rows, 2, note)


def what_if_finding(table: "pd.DataFrame", info: Mapping[str, Any]) -> str:
    """Compare the action that was taken with the best of the others."""
    names, settings = info["action_names"], info["settings"]
    taken = f"At step {settings['step']}, {settings['agent']} took {names[table['taken'].argmax()]}"
    gain, low, high = (math.nan if each is None else each for each in info["gain"])
    if len(table) == 1 or not gain > 0:
        return f"{taken}. No other action gives a higher {outcome_name(info)}."
    doubt = " The interval includes 0, so that may be luck." * (low <= 0)
    best, size = names[info["best_other"]], estimate_text(gain, low, high)
    return f"{taken}. With {best}, the {outcome_name(info)} is higher by {size}.{doubt}"
