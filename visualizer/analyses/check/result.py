"""The result of a check."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.check.evidence import RANDOM, TRAINED
from visualizer.analyses.check.files import VIDEO
from visualizer.analyses.gate import gate_summary, has_passed
from visualizer.analyses.kpis import kpi_label
from visualizer.analyses.result import Result, stored_table
from visualizer.episodes.data import Bookmark, EpisodeData
from visualizer.episodes.recording import read_recording
from visualizer.errors import Flag
from visualizer.render.display import Display, Video
from visualizer.render.numbers import estimate_text, interval, measure_name, short, shortened
from visualizer.render.summary import Summary, count_episodes, how_played, of_missing
from visualizer.storage.tables import in_order

_MOST_KPIS, _LEAD = 10, 2


class CheckResult(Result):
    """What a run has learnt, and what is wrong with it. A notebook shows the whole page."""

    findings = stored_table("findings", "what is wrong, with most at stake first.")
    overview = stored_table("overview", "the return and the KPIs of all that has played.")
    totals = stored_table("totals", "a row for each episode of each trial's last checkpoint.")

    @property
    def passed(self) -> bool:
        """Whether all that `require` and `not_worse_than` ask for is met."""
        return has_passed(self.info)

    @override
    def summaries(self) -> list[Summary]:
        if not self.info["complete"]:
            return super().summaries()
        sentences = Summary("Findings", (), [], note="\n".join(self._findings()))
        kpis, gate = _kpi_summary(self.overview, self.info), gate_summary(self.info)
        return [*of_missing(self.info), kpis, sentences, *_endings(self.info), *gate]

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        if name == "findings.csv":
            keys = table[["kind", "subject", "trial"]].astype(str).to_numpy().tolist()
            places = [self.info["order"].index(e) if e in self.info["order"] else 0 for e in keys]
            return table.iloc[pd.Series(places).argsort(kind="stable")].reset_index(drop=True)
        return in_order(table, trial=self.info["checked_at"], episode=None)

    @override
    def _summaries(self) -> list[Summary]:
        table, info = self.overview, self.info
        return [
            *gate_summary(info),
            _kpi_summary(table, info),
            _baselines(table, info),
            *_endings(info),
        ]

    @override
    def _findings(self) -> list[str]:
        if len(self.findings):
            return [f"{k}. {text}" for k, text in enumerate(self.findings["text"], 1)]
        kinds = ", ".join(each.replace("_", " ") for each in self.info["checked"])
        return [f"Nothing was found to be wrong. These were checked: {kinds}."]

    @override
    def _display(self) -> Display:
        if not self.info["complete"]:
            return super()._display()
        examples = [each for each in self.info["examples"] if (self.folder / each["file"]).exists()]
        scenes: dict[str, EpisodeData] = {}
        for each in examples:
            episode = scenes.get(each["file"]) or read_recording(self.folder / each["file"])
            is_typical = each["finding"] is None
            text = "a typical episode" if is_typical else f"finding {each['finding'] + 1}"
            mark = Bookmark(
                f"{text} · seed {episode.totals.seed}", each["agent"], max(each["step"] - _LEAD, 0)
            )
            scenes[each["file"]] = replace(episode, bookmarks=[*episode.bookmarks, mark])
        # The player lists the bookmarks scene by scene.
        listed = sorted(examples, key=lambda each: list(scenes).index(each["file"]))
        video = self.folder / VIDEO
        return (
            super()
            ._display()
            ._replace(
                scenes=[[each] for each in scenes.values()],
                links={e["finding"]: k for k, e in enumerate(listed) if e["finding"] is not None},
                videos=[Video("A typical episode", video.read_bytes())] if video.exists() else [],
            )
        )


def _kpi_summary(table: pd.DataFrame, info: Mapping[str, Any]) -> Summary:
    """Return a column for each trial's last checkpoint, and for what it is best set against."""
    trials, columns = info["checked_at"], {}
    for trial, last in trials.items():
        own = table[(table["trial"] == trial) & (table["player"] == TRAINED)]
        numbers = sorted(own["checkpoint"].dropna().astype(int).unique().tolist())
        for number in dict.fromkeys([*numbers[:1], last] if len(trials) < 3 else [last]):
            name = shortened(trial, 24) + ("" if number is None else f"@{number}")
            columns[name] = own if number is None else own[own["checkpoint"] == number]
    columns[RANDOM] = table[table["player"] == RANDOM].drop_duplicates("measure")
    values = {name: own.set_index("measure")["value"] for name, own in columns.items() if len(own)}
    rows = [
        [
            measure_name(e) if e not in info["kpis"] else kpi_label(e, info),
            *(short(v[e]) for v in values.values()),
        ]
        for e in info["measures"]
    ]
    title = f"Means over {count_episodes(len(info['seeds']))}{how_played(info)}"
    note = (
        "The agents are opposed, so each column has played every side against the last checkpoint."
        if len(info["sides"]) > 1
        else ""
    )
    return Summary(title, ["", *values], rows, 1, note, _MOST_KPIS)


def _baselines(table: pd.DataFrame, info: Mapping[str, Any]) -> Summary:
    own = table[table["measure"] == info["judge"]]
    is_last = own["checkpoint"].isna() | (own["checkpoint"] == own["trial"].map(info["checked_at"]))
    rows = [
        [shortened(trial, 40), player, short(value), interval(low, high)]
        for trial, _, player, _, value, low, high, _ in own[is_last].to_numpy()
    ]
    title = f"The {measure_name(info['judge'])} of the last checkpoint, beside its baselines"
    return Summary(title, ("trial", "player", "mean", "95% interval"), rows, 2, most_rows=100)


def _endings(info: Mapping[str, Any]) -> Iterator[Summary]:
    if ship := info.get("ship"):
        yield Summary("What to ship", (), [], note=f"{_why(ship)}\n{ship['command']}")
    notes = [f"Left out: {'; '.join(info['left_out'])}."] if info["left_out"] else []
    if info["is_sized"] and (notes or len(info["seeds"]) < 50):
        notes.append(
            f"The work was sized to about a minute. With {Flag('episodes')}, all is played."
        )
    if notes:
        yield Summary("Limits", (), [], note=" ".join(notes))


def _why(ship: Mapping[str, Any]) -> str:
    number = "" if ship["checkpoint"] is None else f"@{ship['checkpoint']}"
    who = f"{ship['trial']}{number}" + (f" with {ship['mode']}" if ship["mode"] else "")
    reason = f", {ship['reason']}" if ship["reason"] else ""
    lead = f"{who} is the best of {ship['among']} by {ship['measure']}{reason}. On"
    score = estimate_text(*(math.nan if each is None else each for each in ship["score"]))
    if ship["among"] == 1:
        lead = f"{who} is the only one. By {ship['measure']}, on"
    return f"{lead} {ship['episodes']} fresh seeds it scores {score}."
