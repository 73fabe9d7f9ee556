"""The KPIs of an analysis: the project file's metrics, or else the env's own infos."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from visualizer.analyses.metric import Metric, values_of
from visualizer.episodes.data import EpisodeTotals, Kpi
from visualizer.episodes.kpis import WORDS, choose_kpis, read_infos, value_of
from visualizer.options.playing import MeasuringOptions

Readings = Mapping[str, Any] | None  # of one episode, or None if it counts in no mean


class Column(NamedTuple):
    """One KPI in all episodes of a command."""

    name: str
    how: str  # in the words that are shown beside the name
    values: list[float]


class Kpis:
    """Reads the KPIs of each episode, and at the end decides how each info is reduced.

    Attributes:
        named: The metrics that the project file names.
    """

    def __init__(self, options: MeasuringOptions) -> None:
        self.named = [Metric(name, options.kpis) for name in options.kpis or ()]
        self._position = getattr(options, "position", None)
        for each in self.named:
            each.warns = False  # The tables say so if one is missing.

    def read(self, totals: EpisodeTotals, agents: Collection[str] | None = None) -> Readings:
        """Return JSON data on an episode, or on what only some `agents` are credited with."""
        if self.named:
            own = (each for each in self.named if agents is None or not each.is_of_game)
            return {each.name: each.read(totals.among(agents)) for each in own}
        own_totals = totals.among(agents)
        common = [totals.of_no_agent] if agents is None else []
        return read_infos([*own_totals.agents, *common], self._position)

    def chosen(self, episodes: Iterable[Readings]) -> list[Kpi]:
        """Return the infos that are KPIs. There are none if the project file names metrics."""
        return [] if self.named else choose_kpis(filter(None, episodes))

    def columns(self, episodes: Sequence[Readings]) -> list[Column]:
        """Return each KPI with its value in each episode. An infinite value counts as none."""
        found = []
        for name, key, reduction in self.chosen(episodes):
            values = [math.nan if e is None else value_of(e.get(key), reduction) for e in episodes]
            found.append(Column(name, WORDS[reduction], values))
        for metric in (e for e in self.named if any(e.name in (own or ()) for own in episodes)):
            readings = [each and each.get(metric.name) for each in episodes]
            found.append(Column(metric.name, metric.how(readings), values_of(readings)))
        return [
            each._replace(values=[e if math.isfinite(e) else math.nan for e in each.values])
            for each in found
        ]


def kpi_label(name: str, info: Mapping[str, Any]) -> str:
    """Return a KPI's name, and beside it how it was reduced. `info` is the content of run.json."""
    how = info.get("kpis", {}).get(name)
    return f"{name} ({how})" if how else name


def metrics_in(info: Mapping[str, Any]) -> list[str]:
    """Return the names of the metrics that a command was given, from the content of run.json."""
    settings = info.get("settings", {})
    own = (settings, *settings.get("more_metrics", ()))
    return [each["metric"] for each in own if each.get("metric")]
