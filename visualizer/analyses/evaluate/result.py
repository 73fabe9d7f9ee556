"""The result of an evaluation."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.direction import direction_in
from visualizer.analyses.evaluate import side_tables
from visualizer.analyses.evaluate.answers import answers
from visualizer.analyses.gate import gate_summary, has_passed
from visualizer.analyses.kpis import metrics_in
from visualizer.analyses.result import PlottedResult, stored_table
from visualizer.errors import Flag, listed
from visualizer.render.display import Display
from visualizer.render.numbers import measure_name, rounded_alike
from visualizer.render.summary import Summary, count_episodes, how_played, short_labels
from visualizer.stats.differences import ALPHA
from visualizer.storage.tables import in_order


class EvaluateResult(PlottedResult):
    """Each entrant's scores, and their differences. A notebook shows the answer and the chart."""

    prints_findings = True

    scores = stored_table("scores", "a row for each condition, metric and entrant.")

    differences = stored_table(
        "differences", "a row for each condition, metric and pair of entrants."
    )
    by_episode = stored_table(
        "score_episodes", "the value of each metric in each trial and episode."
    )
    kpis = stored_table("kpis", "the scores in the KPIs, with those that differ most first.")
    kpi_differences = stored_table("kpi_differences", "the differences in the KPIs.")
    action_shares = stored_table("action_shares", "each entrant's share of each discrete action.")
    changes = stored_table("changes", "how each env of a grid, or noise, changes each score.")

    @property
    def passed(self) -> bool:
        """Whether all that `require` and `not_worse_than` ask for is met."""
        return has_passed(self.info)

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        orders = {"condition": self.info["conditions"], "metric": metrics_in(self.info)}
        if name.startswith("kpi"):
            orders = {"metric": list(self.info["kpis"]), "condition": orders["condition"]}
        return in_order(table, **orders, entrant=self.info["groups"], other=self.info["groups"])

    @override
    def _summaries(self) -> list[Summary]:
        found = evaluate_summaries(self.scores, self.differences, self.info)
        if self._has("changes"):
            found.append(side_tables.changes_summary(self.changes))
        if self._has("kpis"):
            found.append(side_tables.kpi_summary(self.kpis, self.kpi_differences, self.info))
        if self._has("action_shares"):
            found += side_tables.action_summaries(self.action_shares)
        return found + gate_summary(self.info)

    @override
    def _findings(self) -> list[str]:
        found = answers(self.scores, self.differences, self.info)
        if self._has("changes"):
            found += side_tables.change_findings(self.changes, self.info)
        if self._has("kpis"):
            found += side_tables.kpi_finding(self.kpis, self.kpi_differences)
        return found

    @override
    def _display(self) -> Display:
        return super()._display()._replace(terms=who_played(self.info))


def who_played(info: Mapping[str, Any]) -> list[str]:
    """Say what each entrant is, for a reader who does not know this tool."""
    references = dict(zip(short_labels(info).values(), info["settings"]["entrants"], strict=True))
    found = []
    for name, members in info["groups"].items():
        given = info.get("references", {}).get(references.get(members[0]), {})
        what = (
            "a trained policy"
            if "path" in given
            else "a hand-written rule"
            if given
            else "a fixed baseline"
        )
        if len(members) > 1:
            what = f"a way of training, tried {len(members)} times with different random seeds"
        found.append(f"{name} is {'play at random' if name == 'random' else what}.")
    if any(len(each) > 1 for each in info["groups"].values()):
        found.append("Each such training run is called a trial.")
    games = count_episodes(len(info["seeds"]))
    return [
        *found,
        f"All played the same {games}, or rounds. A return is the sum of the rewards in one.",
    ]


def what_intervals_cover(scores: pd.DataFrame) -> str:
    """Say whether the intervals cover the luck of training, or only that of the episodes."""
    has_trials = scores["trials"] > 1
    if not has_trials.any():
        return "The 95% intervals cover episodes only, and not training seeds."
    ending = "" if has_trials.all() else " For a single run or function they cover episodes only."
    return f"The 95% intervals cover both training seeds and episodes.{ending}"


def how_seated(info: Mapping[str, Any]) -> str:
    """Say which agents the entrants played, if those were not simply all."""
    sides = [listed(side, 4) for side in info.get("sides", ())]
    if info.get("against_each_other"):
        return (
            "The agents are opposed, so each entrant played against each of the others, on every "
            f"side ({'; '.join(sides[:6])}), and is scored by its own agents. To have it play all "
            f"agents, pass {Flag('focal', '*')}."
        )
    return f"The agents are opposed, so an entrant is scored by {sides[0]}." if sides else ""


def evaluate_summaries(
    scores: pd.DataFrame, differences: pd.DataFrame, info: Mapping[str, Any]
) -> list[Summary]:
    """Return a table of scores for each metric, and one of differences if there are any."""
    keys = ["condition"] * bool(scores["condition"].any())
    played = f"{count_episodes(len(info['seeds']))} each{how_played(info)}"
    notes, found = (_note_on_scores(scores, info), _note_on_differences(differences, info)), []
    for metric in metrics_in(info):
        own, pairs = (each[each["metric"] == metric] for each in (scores, differences))
        rows = [
            [*[e.condition] * len(keys), e.entrant, *_estimate(e.value, e), str(e.trials)]
            for e in _rows(own)
        ]
        name, direction = measure_name(metric), direction_in(info, metric)
        title = f"Scores in {name} ({direction}), over {played}"
        header = [*keys, "entrant", "mean", "95% interval", "trials"]
        found.append(Summary(title, header, rows, len(keys) + 1, notes[0]))
        # An earlier release, which stored no trends, always gave the chance of a higher score.
        chance = "improvement" if direction.sign and "trends" in info else "chance of higher"
        header = [*keys, "entrant", "other", "difference", "95% interval", "p", chance]
        if rows := [[*[e.condition] * len(keys), *_difference_cells(e)] for e in _rows(pairs)]:
            found.append(Summary(f"Differences in {name}", header, rows, len(keys) + 2, notes[1]))
        notes = "", ""
    return found


def _note_on_scores(scores: pd.DataFrame, info: Mapping[str, Any]) -> str:
    groups = [f"{k} is {', '.join(own)}." for k, own in info["groups"].items() if len(own) > 1]
    lengths = [
        f"The trials of {name} were trained for {fewest} to {most} iterations."
        for name, (fewest, most) in info.get("iterations", {}).items()
    ]
    apart = [f"To keep trials apart, pass {Flag('each', True)}."] if groups else []
    parts = [how_seated(info), what_intervals_cover(scores), *groups, *lengths, *apart]
    return " ".join(filter(None, parts))


def _note_on_differences(differences: pd.DataFrame, info: Mapping[str, Any]) -> str:
    note = "Each difference is the entrant's score less the other's, paired by seed."
    if len(differences) > 1:
        note += f" The p-values are corrected for {len(differences)} comparisons by Holm's method."
    note += " Improvement is the probability that the entrant does better than the other."
    if (rarest := len(info["seeds"]) // 3) > 1:
        note += f" An outcome that comes in fewer than 1 of {rarest} episodes may not have shown."
    return note


def _difference_cells(row: Any) -> list[str]:
    # A chance from so few runs that nothing is clear would only mislead.
    chances = _p_text(row.p_value), _share(row.improvement) if row.p_value <= ALPHA else "unclear"
    return [row.entrant, row.other, *_estimate(row.difference, row), *chances]


def _estimate(value: float, row: Any) -> list[str]:
    text, low, high = rounded_alike(value, row.ci_low, row.ci_high)
    return [text, "-" if math.isnan(row.ci_low) else f"{low} to {high}"]


def _rows(table: pd.DataFrame) -> Iterator[Any]:
    return table.itertuples()


def _p_text(p_value: float) -> str:
    return "-" if math.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _share(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.0%}"
