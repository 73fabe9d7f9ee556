"""KPIs are the env's own numbers: its infos, each reduced over an episode as suits it."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntFlag, auto
from functools import lru_cache
from itertools import compress, islice
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import INFO, AgentTotals, Block, EpisodeTotals, InfoTotals, Kpi
from visualizer.episodes.metrics import METRICS

MAX_KPIS = 32
WORDS = {
    "ever": "ever true",
    "sum": "sum",
    "mean": "mean",
    "end": "at the end",
    "last": "last",
    "min": "lowest",
    "max": "highest",
}
TOTALS_HEADER = ("episode", "seed", "steps", *METRICS)
# An element of a list, a position and an id are not measures of how well play went.
_NO_MEASURE = re.compile(
    r"\.\d+(\.|$)|(^|[._])(pos|position|loc|location|coords?|coordinates)([._]|$)"
    r"|(^|[._])([xyz]|row|col|column|lat|lon|id|seed)$",
    re.IGNORECASE,
)
_NAME_OF_A_FLAG = re.compile(r"(^|\.)((is|has|was)_\w+|success|won)$", re.IGNORECASE)
_SUCCESS = re.compile(
    r"(^|[._])(success|successful|succeeded|solved|won|win|completed|goal_reached|reached_goal)$",
    re.IGNORECASE,
)


class Seen(IntFlag):
    """What the values of an info have shown, in any episode."""

    FLAG = auto()  # It is true or false.
    NO_COUNT = auto()  # A value was negative, or not whole.
    ABOVE_ONE = auto()
    GAP = auto()  # It was 0 or absent on some step.
    DENSE = auto()  # It was given, and not 0, on most steps of an episode.
    EARLY = auto()  # It was given before an episode's last step.
    RISE = auto()
    FALL = auto()


_SIGNS = [each.value for each in Seen]


class InfoReading(NamedTuple):
    """An info in one episode, reduced in each way that may turn out to suit it."""

    sum: float  # over steps and agents
    mean: float  # over steps and agents
    end: float  # the mean of the agents' last values
    ever: float
    seen: int


def reduction_for(seen: int) -> str:
    """Return the field of `InfoReading` that suits an info."""
    signs = Seen(seen)
    if Seen.NO_COUNT in signs:
        return "mean"
    if Seen.FLAG in signs and Seen.ABOVE_ONE not in signs:
        return "ever"
    if Seen.EARLY not in signs or not signs & (Seen.GAP | Seen.ABOVE_ONE):
        return "mean"  # It is a final result, or always 1.
    if Seen.ABOVE_ONE not in signs:
        return "sum"
    if Seen.RISE in signs and Seen.FALL not in signs:
        return "end"  # The env adds the events up itself.
    return "mean" if Seen.DENSE in signs else "sum"


def value_of(reading: Sequence[float] | None, reduction: str) -> float:
    """Return an episode's KPI. A flag that is absent is false, and an event has not happened."""
    if reading is None:
        return 0.0 if reduction in ("sum", "ever") else math.nan
    return reading[InfoReading._fields.index(reduction)]


def read_info(key: str, holders: Sequence[AgentTotals]) -> InfoReading | None:
    """Read an info of some agents, or return None if none of them has it."""
    own = [each for each in holders if key in each.info_totals]
    if not own:
        return None
    totals, seen = [each.info_totals[key] for each in own], 0
    for holder, reduced in zip(own, totals, strict=True):
        seen |= _seen_in(key, holder, reduced)
    sums, means, lasts, _, highest = zip(*totals, strict=True)
    return InfoReading(sum(sums), fmean(means), fmean(lasts), float(any(highest)), seen)


def _seen_in(key: str, holder: AgentTotals, totals: InfoTotals) -> int:
    course, steps = holder.info_courses[key], max(holder.actions, 1)
    signs = (
        key in holder.flags or _is_named_as_flag(key),
        totals.min < 0 or not course.is_whole,
        totals.max > 1,
        course.nonzero < steps,
        2 * course.nonzero > steps,
        course.given > 1 or not course.is_given_at_end,
        # A count that is given only with its event says nothing by rising.
        course.rises and course.given >= steps,
        course.falls,
    )
    return sum(compress(_SIGNS, signs))


def read_infos(holders: Sequence[AgentTotals], position: str | None = None) -> dict[str, Any]:
    """Read each info that may be a KPI. `position` is the key of one that holds positions."""
    keys = dict.fromkeys(key for each in holders for key in each.info_totals)
    chosen = (key for key in keys if _is_measure(key) and not key.startswith(f"{position}."))
    return {str(key): read_info(key, holders) for key in islice(chosen, MAX_KPIS)}


@lru_cache(4096)
def _is_measure(key: str) -> bool:
    return not _NO_MEASURE.search(key) or key.startswith("env.")  # The user has asked for those.


@lru_cache(4096)
def _is_named_as_flag(key: str) -> bool:
    return bool(_NAME_OF_A_FLAG.search(key))


def is_success(name: str) -> bool:
    """Tell whether a KPI is named like a flag that says that an episode has gone well."""
    return bool(_SUCCESS.search(name))


def choose_kpis(episodes: Iterable[Mapping[str, Sequence[float]]]) -> list[Kpi]:
    """Return the KPIs of a command, from what `read_infos` gave for each of its episodes."""
    seen: dict[str, int] = {}
    for readings in episodes:
        for key, reading in readings.items():
            if key in seen or len(seen) < MAX_KPIS:
                seen[key] = seen.get(key, 0) | int(reading[-1])
    return [Kpi(column_for(key), key, reduction_for(signs)) for key, signs in seen.items()]


def column_for(name: str) -> str:
    """Return a KPI's name, made different from those of our own columns and measures."""
    return INFO + name if name in (*TOTALS_HEADER, "return", "cut_short") else name


def split_info_metric(text: str) -> tuple[str, str]:
    """Split KEY or KEY:REDUCTION, as they follow `info:`, into the key and the reduction."""
    key, _, ending = text.rpartition(":")
    return (key, ending) if key and ending in InfoTotals._fields else (text, "sum")


def kpis_to_show(totals: EpisodeTotals, named: Mapping[str, Any] | None) -> list[Kpi]:
    """Return the KPIs for the pictures of one episode. Only infos have a value at each step."""
    holders = [*totals.agents, totals.of_no_agent]
    if not named:
        return choose_kpis([read_infos(holders)])
    found = []
    for name, text in ((name, text) for name, text in named.items() if isinstance(text, str)):
        if text.startswith("info:"):
            found.append(Kpi(name, *split_info_metric(text.removeprefix("info:"))))
        elif reading := read_info(text, holders):
            found.append(Kpi(name, text, reduction_for(reading.seen)))
    return found


class RunningKpis:
    """Follows the KPIs of an episode through its blocks.

    Attributes:
        values: The value of each after the latest step that was asked for.
    """

    def __init__(self, kpis: Sequence[Kpi], agents: Sequence[str]) -> None:
        self._kpis, self._places = kpis, {name: k for k, name in enumerate([*agents, ""])}
        self._so_far = np.full((len(kpis), 5, len(self._places)), np.nan)
        self._by_time: dict[int, list[float]] = {}
        self.values = [value_of(None, each.reduction) for each in kpis]

    def add(self, block: Block) -> None:
        """Take the next block."""
        tracks = {**block.tracks, **({"": block.common} if block.common else {})}
        if tracks and self._kpis:
            steps = np.unique(np.concatenate([each["step"] for each in tracks.values()]))
            columns = [self._course(k, tracks, steps) for k in range(len(self._kpis))]
            self._by_time |= zip((steps + 1).tolist(), np.transpose(columns).tolist(), strict=True)

    def after(self, steps: int) -> list[float]:
        """Return the values after so many steps. It must be asked for each number in turn."""
        self.values = self._by_time.pop(steps, self.values)
        return self.values

    def latest(self) -> list[float]:
        """Return the values after all blocks so far."""
        return self.after(max(self._by_time, default=0))

    def _course(self, index: int, tracks: Mapping[str, Any], steps: Array) -> Array:
        _, key, reduction = self._kpis[index]
        values = np.full((len(steps), len(self._places)), np.nan)
        for name, track in tracks.items():
            if INFO + key in track and name in self._places:
                rows = np.searchsorted(steps, track["step"])
                values[rows, self._places[name]] = track[INFO + key]
        total, count, last, low, high = (np.vstack([each, values]) for each in self._so_far[index])
        count[1:] = ~np.isnan(values)
        latest = np.maximum.accumulate(~np.isnan(last) * np.arange(len(last))[:, None])
        total, count = np.nancumsum(total, axis=0), np.nancumsum(count, axis=0)
        last = np.take_along_axis(last, latest, 0)
        low, high = np.fmin.accumulate(low), np.fmax.accumulate(high)
        self._so_far[index] = total[-1], count[-1], last[-1], low[-1], high[-1]
        holders = np.where(count.any(axis=1), (count > 0).sum(axis=1), np.nan)
        ways: dict[str, Callable[[], Any]] = {
            "sum": lambda: total.sum(axis=1),
            "mean": lambda: (total / np.maximum(count, 1)).sum(axis=1) / holders,
            "end": lambda: np.nansum(last, axis=1) / holders,
            "last": lambda: np.nansum(last, axis=1) + 0 * holders,
            "min": lambda: np.fmin.reduce(low, axis=1),
            "max": lambda: np.fmax.reduce(high, axis=1),
            "ever": lambda: (high > 0).any(axis=1),
        }
        return np.asarray(ways[reduction](), np.float64)[1:]
