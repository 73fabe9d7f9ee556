"""The charts of an explanation."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from visualizer.analyses.explain.summary import outcome_name, ranked_actions
from visualizer.analyses.explain.variants import feature_name
from visualizer.core import Array
from visualizer.render.charts.chart import ACCENT, Chart, add_note, literal, reach, styled
from visualizer.spaces.batches import choices, first_action, leaves

if TYPE_CHECKING:
    from visualizer.analyses.explain.attention import Findings

_MOST_POLICIES, _MOST_FEATURES, _MOST_ACTIONS, _LEADING, _BINS = 6, 12, 6, 3, 10


def importance_chart(table: pd.DataFrame, findings: Sequence["Findings"] = ()) -> Chart:
    """Draw a row for each policy: its leading features, and the mean saliency of its picture."""
    policies = list(table.groupby("policy", sort=False))
    shown = policies[:_MOST_POLICIES]
    pictures = {each.policy: each for each in findings if each.picture}
    only_pictures = bool(pictures) and all(len(own) == 1 for _, own in shown)
    columns = (not only_pictures) + 2 * bool(pictures)
    heights = [
        max(0.9 + 0.24 * min(len(own), _MOST_FEATURES), 3.1 * (name in pictures))
        for name, own in shown
    ]
    chart = Chart((max(3.7 * columns, 6.4), sum(heights) + 0.5), layout="constrained")
    grid = chart.subplots(max(len(shown), 1), columns, squeeze=False, height_ratios=heights or [1])
    for (policy, own), row in zip(shown, grid, strict=False):
        if not only_pictures:
            _draw_bars(styled(row[0], str(policy), "x"), own)
        for which, axes in enumerate(row[-2:] if pictures else ()):
            _draw_saliency(axes, pictures.get(str(policy)), which)
    notes = [
        "How far the action moves when a feature is swapped, with 95% intervals over episodes."
    ]
    notes = ["The mean change when one spot of the picture is blurred."] if only_pictures else notes
    notes += [f"These are {len(shown)} of {len(policies)} policies."] * (len(shown) < len(policies))
    add_note(chart, " ".join(notes))
    return chart


def _draw_bars(axes: Axes, rows: pd.DataFrame) -> None:
    leading = rows.sort_values("value", ascending=False, kind="stable")[:_MOST_FEATURES]
    axes.barh(
        range(len(leading)), leading["value"], xerr=reach(leading), color=ACCENT, ecolor="0.25"
    )
    axes.set_yticks(range(len(leading)), [literal(name, 32) for name in leading["feature"]])
    for place in np.flatnonzero(leading["value"].isna()).tolist():
        axes.text(0, place, " never varied", va="center", size=8, color="0.45", style="italic")
    axes.set(ylim=(len(leading) - 0.4, -0.6), xlim=(0, None))
    if len(rows) > len(leading):
        axes.set_xlabel(f"the first {len(leading)} of {len(rows)} features")


def _draw_saliency(axes: Axes, findings: "Findings | None", which: int) -> None:
    axes.set_axis_off()
    if findings is None or not np.isfinite(findings.saliency[which]).all():
        return
    mean = findings.saliency[which] / sum(map(len, findings.shifts.values()))
    image = axes.imshow(mean, ("magma", "viridis")[which], vmin=0, vmax=mean.max() or 1)
    axes.set_title(
        f"{literal(findings.policy, 24)}: {('action', 'value')[which]}",
        loc="left",
        size=11,
        weight="bold",
    )
    axes.figure.colorbar(image, ax=axes, shrink=0.8)


def responses_chart(findings: Sequence["Findings"]) -> Chart | None:
    """Draw the action against each policy's leading features, if any of those are numbers."""
    rows = [(each, leading) for each in findings if (leading := _leading(each))][:_MOST_POLICIES]
    if not rows:
        return None
    columns = max(len(leading) for _, leading in rows)
    chart = Chart((max(3.5 * columns + 1.2, 6.4), 2.6 * len(rows) + 0.5), layout="constrained")
    for index, (each, leading) in enumerate(rows):
        actions, names = np.array([action for _, action in each.responses]), _action_names(each)
        used = np.sort(np.argsort(-actions.std(axis=0))[:_MOST_ACTIONS])
        for column, (name, values) in enumerate(leading):
            axes = chart.add_subplot(len(rows), columns, index * columns + column + 1)
            styled(axes, "" if column else each.policy).set_xlabel(literal(name, 36))
            for number in used.tolist():
                _draw_response(
                    axes,
                    values,
                    actions[:, number],
                    literal(names.get(number, f"action.{number}"), 20),
                )
            axes.set_ylabel("" if column else "probability" if names else "action")
        if len(used) > 1:
            axes.legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    add_note(chart, "Each dot is a decision, and the lines are means. Other features vary too.")
    return chart


def _leading(findings: "Findings") -> list[tuple[str, Array]]:
    """Return the name and the values of the leading features. A group gives its widest number."""
    shifts = np.mean([row for own in findings.shifts.values() for row in own], axis=0)
    numbers, found = np.array([seen for seen, _ in findings.responses]), []
    for index in np.argsort(-shifts, kind="stable")[: np.count_nonzero(shifts)].tolist():
        feature = findings.features[index]
        if places := findings.layout.places_of(feature.part)[
            feature.places.start : feature.places.stop
        ]:
            place = places[int(np.ma.masked_invalid(numbers[:, places]).std(axis=0).argmax())]
            found.append((feature_name(findings.layout.names[place]), numbers[:, place]))
    return found[:_LEADING]


def _action_names(findings: "Findings") -> dict[int, str]:
    """Return the name of each choice of a Discrete action, and nothing for other actions."""
    space, names = findings.spec.action_space, findings.spec.action_names
    if space is None or len(leaves(space)) > 1 or len(counts := choices(space)) != 1:
        return {}
    numbers = (f"action {first_action(space) + each}" for each in range(counts[0]))
    return dict(enumerate(map(str, numbers if names is None else names)))


def _draw_response(axes: Axes, feature: Array, action: Array, label: str) -> None:
    points = pd.DataFrame({"feature": feature, "action": action})[np.isfinite(feature)]
    is_continuous = points["feature"].nunique() > _BINS
    bins = (
        pd.qcut(points["feature"], _BINS, duplicates="drop")
        if is_continuous
        else points["feature"].to_numpy()
    )
    means = points.groupby(bins, observed=True).mean()
    (line,) = axes.plot(means["feature"], means["action"], "o-", markersize=3, label=label)
    axes.plot(
        feature, action, ".", markersize=2.5, alpha=0.2, color=line.get_color(), rasterized=True
    )


def what_if_chart(table: pd.DataFrame, info: Mapping[str, Any]) -> Chart:
    """Draw each action's outcome with its interval, the best first."""
    ranked = ranked_actions(table, info)
    rows = ranked[(np.arange(len(ranked)) < 30) | ranked["taken"]]
    chart, settings = Chart((6.4, 1.5 + 0.28 * len(rows)), layout="constrained"), info["settings"]
    axes = styled(chart.add_subplot(), f"{settings['agent']} at step {settings['step']}", "x")
    places = np.arange(len(rows))
    for is_taken, color in ((False, ACCENT), (True, "#e67e22")):
        own = rows[rows["taken"] == is_taken]
        axes.errorbar(
            own["value"], places[rows["taken"] == is_taken], xerr=reach(own), fmt="o", color=color
        )
    names = (
        literal(name, 36) + " (taken)" * taken
        for name, taken in rows[["action", "taken"]].to_numpy()
    )
    axes.set_yticks(places, list(names))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=literal(outcome_name(info)))
    more = f" These are the best {len(rows)} of {len(table)} actions." * (len(rows) < len(table))
    add_note(chart, f"Means of {settings['episodes']} continuations, with 95% intervals.{more}")
    return chart
