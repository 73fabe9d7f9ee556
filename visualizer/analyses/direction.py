"""A metric's direction says whether higher or lower is better."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from visualizer.episodes.metrics import METRICS, is_return
from visualizer.errors import Flag
from visualizer.options.playing import names_metric


class Direction(NamedTuple):
    """Which end of a metric is the better one.

    Attributes:
        sign: 1 if higher is better, -1 if lower is, and 0 if that is unknown.
        is_inferred: Whether it was taken from how the metric goes with the return.
    """

    sign: int
    is_inferred: bool = False

    @property
    def upwards(self) -> int:
        """The factor that puts the best value highest. If none is known to be best, it is 1."""
        return self.sign or 1

    def __str__(self) -> str:
        if not self.sign:
            return "it is not known whether higher is better"
        end, verb = ("higher", "rises") if self.sign > 0 else ("lower", "falls")
        reason = f", since it {verb} as the return rises" if self.is_inferred else ""
        return f"{end} is better{reason}"


def direction_of(metric: str, lower_is_better: Sequence[str], trend: int = 0) -> Direction:
    """Return a metric's direction. `trend` says how it was seen to go with the return."""
    if any(names_metric(each, metric) for each in lower_is_better):
        return Direction(-1)
    if is_return(metric) or metric in METRICS:
        return Direction(1)
    return Direction(trend, is_inferred=bool(trend))


def direction_in(info: Mapping[str, Any], metric: str | None) -> Direction:
    """Return the direction of a metric, or of the return, from the content of run.json."""
    name, given = metric or "return", info["settings"].get("lower_is_better") or ()
    return direction_of(name, given, info.get("trends", {}).get(name, 0))


def advice_on(direction: Direction, metric: str | None) -> str:
    """Say how to set a direction that is unknown. For any other, the text is empty."""
    return "" if direction.sign else f"If lower is, pass {Flag('lower_is_better', metric)}."
