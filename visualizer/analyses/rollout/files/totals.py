"""totals.csv has a row for each episode, with its return, its social metrics and its KPIs."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from visualizer.analyses.kpis import Kpis
from visualizer.analyses.metric import several_metrics, values_of
from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.kpis import TOTALS_HEADER, WORDS, value_of
from visualizer.episodes.metrics import social_metrics
from visualizer.storage.output import Folder, Output
from visualizer.storage.tables import CUT_SHORT, as_text, read_table, write_table

if TYPE_CHECKING:
    import pandas as pd

_READINGS = "totals.jsonl"


class TotalsTable(Output):
    """Keeps the readings in scratch space, since it takes all of them to choose the KPIs."""

    files = (r"totals\.csv",)
    _is_written = False

    def __init__(self, options: RolloutOptions) -> None:
        super().__init__(options)
        self._kpis = Kpis(options)
        asked = several_metrics(options, None)
        metrics = {each.name: each for each in (*self._kpis.named, *asked)}
        self._metrics = [each for name, each in metrics.items() if name not in TOTALS_HEADER]
        for each in self._metrics:
            each.warns = False

    @override
    def recover(self, folder: Folder, finished: int) -> list[str]:
        path = folder.scratch / _READINGS
        return (
            [] if path.exists() and path.read_bytes().count(b"\n") >= finished else ["totals.csv"]
        )

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._file = (folder.scratch / _READINGS).open("a+b")
        self._file.seek(0)
        self._file.truncate(sum(map(len, islice(self._file, finished))))

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        totals = episode.totals
        entry = {
            "row": [totals.episode, totals.seed, totals.steps, *social_metrics(totals).values()],
            "infos": {} if self._kpis.named else self._kpis.read(totals),
            "metrics": [each.read(totals) for each in self._metrics],
            "is_cut": totals.is_cut,
        }
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()

    @override
    def close(self) -> None:
        self._file.close()

    def table(self) -> "pd.DataFrame":
        """Write the table, once all episodes are there, and return it."""
        self.finish()
        return read_table(self.folder.path / "totals.csv")

    @override
    def finish(self) -> None:
        if not self._is_written:
            self._write()
        self._is_written = True

    def _write(self) -> None:
        own = {metric.name: [] for metric in self._metrics}  # type: ignore[var-annotated]
        has_cut = False
        for entry in self._entries():
            has_cut |= entry["is_cut"]
            for readings, reading in zip(own.values(), entry["metrics"], strict=True):
                readings.append(reading)
        chosen = self._kpis.chosen(entry["infos"] for entry in self._entries())
        kpis = [each for each in chosen if each.name not in own]
        self.folder.info["kpis"] = {each.name: WORDS[each.reduction] for each in kpis} | {
            each.name: each.how(own[each.name]) for each in self._metrics
        }
        values = list(map(values_of, own.values()))
        rows = (
            [
                *entry["row"],
                *(value_of(entry["infos"].get(key), reduction) for _, key, reduction in kpis),
                *(each[place] for each in values),
                *([entry["is_cut"]] if has_cut else []),
            ]
            for place, entry in enumerate(self._entries())
        )
        names = [*map(as_text, self.folder.info["kpis"]), *([CUT_SHORT] if has_cut else [])]
        write_table(self.folder.path / "totals.csv", [*TOTALS_HEADER, *names], rows)
        self.note_table("totals")

    def _entries(self) -> Iterator[dict[str, Any]]:
        with (self.folder.scratch / _READINGS).open("rb") as file:
            yield from map(json.loads, file)
