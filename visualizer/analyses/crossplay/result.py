"""The result of cross-play."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.direction import advice_on, direction_in
from visualizer.analyses.result import PlottedResult, stored_table
from visualizer.errors import listed
from visualizer.render.numbers import estimate_text, interval, measure_name, with_interval
from visualizer.render.summary import Summary, how_played, short_labels
from visualizer.storage.tables import in_order

_MOST_COLUMNS = 8


class CrossplayResult(PlottedResult):
    """How each entrant does against every other. A notebook shows tables and a heat map."""

    table = stored_table("crossplay", "a row for each focal and background entrant.")
    ratings = stored_table("ratings", "each entrant's rating on the Elo scale, the highest first.")
    more_metrics = stored_table("more_metrics", "the matrix of each further metric.")

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        entrants = self.info["settings"]["entrants"]
        table = in_order(table, entrant=entrants, focal=entrants, background=entrants)
        if "elo" not in table:
            return table
        return table.sort_values("elo", key=lambda e: -e.round(3), kind="stable", ignore_index=True)

    @override
    def _summaries(self) -> list[Summary]:
        return crossplay_summaries(self.table, self.ratings, self.info)

    @override
    def _findings(self) -> list[str]:
        labels = short_labels(self.info)
        first, second = (
            f"{labels[row[0]]}, {estimate_text(*row[1:])}" for row in self.ratings.to_numpy()[:2]
        )
        warning = " The results have a cycle, so this ranking misleads." * bool(self.info["cycle"])
        return [
            f"The highest Elo rating is that of {first}. The next is that of {second}.{warning}",
            *filter(None, [_what_wins(self.info)]),
        ]


def _what_wins(info: Mapping[str, Any]) -> str:
    """Say which way an info decides the games, if one does."""
    if (metric := info["settings"]["metric"]) not in info.get("trends", ()):
        return ""
    direction = direction_in(info, metric)
    end = "lower" if direction.sign < 0 else "higher"
    return (
        f"The {end} {metric} counts as a win: {direction}. {advice_on(direction, metric)}".strip()
    )


def value_name(info: Mapping[str, Any]) -> str:
    """Return what the cells of a cross-play matrix hold."""
    metric = info["settings"]["metric"]
    if metric is None or metric.startswith("info:") or metric in info.get("trends", ()):
        return f"focal agents' mean {metric or 'return'}"
    return measure_name(metric)


def crossplay_summaries(
    table: pd.DataFrame, ratings: pd.DataFrame, info: Mapping[str, Any]
) -> list[Summary]:
    """Return the table of ratings, after the matrices if those are narrow enough to read."""
    entrants, labels = ratings["entrant"].tolist(), short_labels(info)
    cells = {(each.focal, each.background): each for each in table.itertuples()}

    def matrix(title: str, text: Callable[[Any], str], note: str = "") -> Summary:
        rows = [
            [
                f"{place} {labels[focal]}",
                *(text(cells[focal, b]) if (focal, b) in cells else "-" for b in entrants),
            ]
            for place, focal in enumerate(entrants, 1)
        ]
        columns = (f"against {place}" for place in range(1, len(entrants) + 1))
        return Summary(title, ["focal", *columns], rows, note=note)

    focal = " ".join(info["settings"]["focal"]) or "each agent in turn"
    seeds = len(info["seeds"])
    note = f"95% intervals over {seeds} seed{'s' * (seeds != 1)}{how_played(info)}. Focal: {focal}."
    matrices = [
        matrix(
            f"Cross-play: {value_name(info)}",
            lambda e: with_interval(e.value, e.ci_low, e.ci_high),
            note,
        ),
        matrix("Won, drawn and lost, in percent", _rates),
    ]
    matrices[0] = matrices[0]._replace(lacks_an_interval=bool(table["ci_low"].isna().any()))
    return matrices * (len(entrants) <= _MOST_COLUMNS) + [_ratings_summary(table, ratings, info)]


def _rates(cell: Any) -> str:
    return " / ".join(f"{100 * each:.0f}" for each in (cell.win, cell.draw, cell.loss))


def _ratings_summary(
    table: pd.DataFrame, ratings: pd.DataFrame, info: Mapping[str, Any]
) -> Summary:
    games, labels = table[table["focal"] != table["background"]], short_labels(info)
    other_side = games.rename(
        columns={"focal": "background", "background": "focal", "win": "loss", "loss": "win"}
    )
    rates = pd.concat([games, other_side]).groupby("focal")[["win", "draw", "loss"]].mean()
    rows = [
        [
            labels[name],
            f"{elo:.0f}",
            interval(*pd.Series([low, high]).round()),
            *(f"{each:.0%}" for each in rates.loc[name]),
        ]
        for name, elo, low, high in ratings.itertuples(index=False)
    ]
    notes, count = list(filter(None, [_what_wins(info)])), len(ratings)
    if info.get("judged_by_pairs"):
        notes.append("A win is judged over two games on one seed, with the seats swapped.")
    if info["cycle"]:
        notes.append("The results have a cycle, so this ranking misleads.")
    if (rates["draw"] == 1).all():
        notes.append("Every game is a draw, as under a shared reward. Read the values instead.")
    elif info.get("opposed") is False:
        notes.append(
            "The agents are not opposed: one side does not gain as the other loses. A rating says "
            "only who earns more beside whom, which can favour a free rider. Read the values too."
        )
    for column, verb in (("win", "won"), ("loss", "lost")):
        if names := [labels[name] for name in rates.index[rates[column] == 1]]:
            notes.append(f"{listed(names, 5)} {verb} every game, so the true gap may be wider.")
    if info["pairs"] < count * (count - 1) // 2:
        notes.append(f"{info['pairs']} of {count * (count - 1) // 2} pairs were played.")
    header = ("entrant", "Elo", "95% interval", "won", "drawn", "lost")
    return Summary("Ratings", header, rows, note=" ".join(notes))
