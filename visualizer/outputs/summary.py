"""The short tables that a terminal and a notebook both show."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from visualizer.episodes.metrics import METRICS, mean_interval
from visualizer.errors import listed
from visualizer.outputs.logged_comparison import is_well_below, logged_spread, returns_by_policy
from visualizer.outputs.numbers import interval, short

if TYPE_CHECKING:
    import pandas as pd


_ADVICE = (
    "Check --env-config and --policy-map, play more --episodes, or run `visualize-rllib verify`."
)


class Summary(NamedTuple):
    """A small table of text, with a title and a note."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the rest hold numbers
    note: str = ""
    most_rows: int = 40

    @property
    def shown_rows(self) -> list[Sequence[str]]:
        """The first `most_rows` rows, and a line that counts the rest."""
        more = [f"and {len(self.rows) - self.most_rows} more", *[""] * (len(self.header) - 1)]
        return [*self.rows[: self.most_rows], *([more] if len(self.rows) > self.most_rows else [])]

    def text(self) -> str:
        """Return the table as aligned plain text."""
        lines = [self.header, *self.shown_rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([self.title, *table, self.note]).strip()

    def html(self) -> str:
        """Return the table as HTML, with all text escaped."""

        def line(tag: str, row: Sequence[str]) -> str:
            sides = ["left"] * self.text_columns + ["right"] * len(row)
            # Jupyter would typeset what stands between two dollar signs in one element.
            texts = (html.escape(text).replace("$", "<span>$</span>") for text in row)
            pairs = zip(sides, texts, strict=False)
            cells = (f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in pairs)
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in self.shown_rows)
        return (
            f'<div><p style="margin:0 0 4px"><b>{html.escape(self.title)}</b></p>'
            '<table style="margin:0">'
            f"<thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"
            f'<p style="max-width:36em;margin:4px 0;opacity:.75">{html.escape(self.note)}</p></div>'
        )


INCOMPLETE = Summary(
    "This run is incomplete",
    (),
    [],
    note="It is still going, or was stopped. What follows covers its finished episodes only.",
)


def side_by_side(parts: Sequence[str]) -> str:
    """Put pieces of HTML in a row that wraps."""
    style = "display:flex;flex-wrap:wrap;gap:12px 40px;align-items:flex-start"
    return f'<div style="{style}">{"".join(parts)}</div>'


def _estimate(values: Any, *, skips_undefined: bool = False) -> list[str]:
    if not skips_undefined and not all(map(math.isfinite, values)):
        return [str(sum(values)), "-"]
    mean, low, high = mean_interval(values)
    return [short(mean), interval(low, high)]


def agents_summary(returns: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """Summarise returns.csv: each agent's policy and mean return. `info` is run.json."""
    rows = [
        [str(agent), ", ".join(each["policy"].unique()), *_estimate(each["return"])]
        for agent, each in returns.groupby("agent", sort=False)
    ]
    title = f"Returns over {_episodes(returns['episode'].nunique())}{_mode(info)}"
    note = ""
    if (
        spoiled := returns["episode"][~returns["return"].map(math.isfinite).astype(bool)]
        .unique()
        .tolist()
    ):
        note = f"The env gave a reward that is NaN or infinite in episode {listed(spoiled)}."
    return Summary(title, ("agent", "policy", "mean return", "95% interval"), rows, 2, note)


def policies_summary(returns: "pd.DataFrame", info: Mapping[str, Any]) -> Summary | None:
    """Set each policy's return beside the logged one, if training logged several."""
    details = info.get("logged") or {}
    if len(logged := details.get("by_policy", {})) < 2:
        return None
    played = returns_by_policy(returns, per_agent=details["per_agent"])
    names = [name for name in played if name in logged]
    rows = [[name, *_estimate(played[name]), short(logged[name])] for name in names]
    # A policy's own spread is not logged. The team's stands in where one episode shows none.
    spread = logged_spread(details) if returns["episode"].nunique() == 1 else 0
    low = [n for n in names if is_well_below(played[n], logged[n], details["episodes"], spread)]
    note = ""
    if low and not info.get("differs_from_training"):
        note = f"The return of {listed(low)} is well below what training logged. {_ADVICE}"
    title = (
        f"Returns by policy, {'for each agent' if details['per_agent'] else 'summed over agents'}"
    )
    header = ("policy", "mean return", "95% interval", "logged in training")
    return Summary(title, header, rows, note=note) if rows else None


def metrics_summary(metrics: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """Summarise social_metrics.csv, beside the return that training logged."""
    collective, note = metrics["collective_return"], ""
    is_whole = all(map(math.isfinite, collective))
    rows = [
        [name.replace("_", " "), *_estimate(metrics[name], skips_undefined=is_whole)]
        for name in METRICS
    ]
    if (logged := info.get("logged_return")) is not None:
        rows.insert(1, ["logged in training", short(logged), ""])
        details = info.get("logged") or {}
        if changes := info.get("differs_from_training"):
            note = f"Unlike training, this run has {' and '.join(changes)}."
        elif len(collective) and is_well_below(
            collective, logged, details.get("episodes"), logged_spread(details)
        ):
            note = f"The collective return is well below what training logged. {_ADVICE}"
    return Summary("Social metrics", ("metric", "mean", "95% interval"), rows, note=note)


def _mode(info: Mapping[str, Any]) -> str:
    words = {"mixed": "partly sampled"}
    mode = f", {words.get(info['mode'], info['mode'])} actions" if "mode" in info else ""
    return mode + (f", {info['env_variant']}" if info.get("env_variant") else "")


def shapley_summary(values: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """Summarise shapley.csv, and how its values were estimated."""
    settings = info["settings"]
    rows = [
        [agent, short(value), interval(low, high)]
        for agent, value, low, high in values.itertuples(index=False)
    ]
    note = (
        f"{'Exact' if info['exact'] else 'Sampled'}: {info['coalitions']} coalitions, "
        f"{_episodes(len(info['seeds']))} each, {settings['stand_in']} stand-ins{_mode(info)}."
    )
    if info["undefined_values"]:
        note += f" {info['undefined_values']} undefined values count as 0."
    title = f"{settings['index'].title()} values of {settings['metric'].replace('_', ' ')}"
    return Summary(title, ("agent", "value", "95% interval"), rows, note=note)


def sweep_summary(table: "pd.DataFrame", info: Mapping[str, Any]) -> Summary:
    """Summarise sweep.csv: the team's metrics at each checkpoint."""
    shown = ("collective_return", "equality", "sustainability", "peace")
    rows = []
    for checkpoint, each in table[table["agent"] == ""].groupby("checkpoint", sort=False):
        team = each.set_index("measure").to_dict("index")
        first, *rest = (short(team[name]["value"]) for name in shown)
        reach = interval(team[shown[0]]["ci_low"], team[shown[0]]["ci_high"])
        rows.append([str(checkpoint), first, reach, *rest])
    return Summary(
        f"Over training{_mode(info)}",
        ("checkpoint", "collective return", "95% interval", *shown[1:]),
        rows,
    )


def episodes_summary(metrics: "pd.DataFrame") -> Summary:
    """List the metrics of each episode in social_metrics.csv."""
    names = ["episode", "steps", "collective_return", "efficiency", "equality", "sustainability"]
    rows = [
        ["-" if value != value else f"{value:.7g}" for value in row]
        for row in metrics[names].itertuples(index=False)
    ]
    return Summary("Episodes", [name.replace("_", " ") for name in names], rows)


def _episodes(count: int) -> str:
    return f"{count} episode{'s' * (count != 1)}"
