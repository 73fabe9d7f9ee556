"""The option `metric`, which loading and several analyses share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from visualizer.options.declaration import Options, as_text, option

if TYPE_CHECKING:
    from visualizer.episodes.data import EpisodeTotals


@dataclass(frozen=True, kw_only=True)
class MetricOptions(Options, group="Metric"):
    """Says which number is measured of an episode. An analysis stores what this resolves to."""

    metric: str | Callable[["EpisodeTotals"], float | None] | None = option(
        None,
        "What is measured of an episode: a social metric, return:GLOB for the summed return of "
        "those agents, policy:NAME for the mean return of a policy's agents, or info:KEY, which "
        "may end in :sum, :mean, :last, :min or :max. In Python it may also be a function of the "
        "episode's totals. The `best` checkpoint or trial goes by the logged value of "
        "collective_return or policy:NAME.",
        text=as_text(str),
        setting=None,
    )
