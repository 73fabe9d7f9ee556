"""The option `metric`, which loading and several analyses share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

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

    @property
    def metrics(self) -> Sequence[Any]:
        """Each metric that was given."""
        given: Any = self.metric
        return given if isinstance(given, tuple) else () if given is None else (given,)


@dataclass(frozen=True, kw_only=True)
class SeveralMetricsOptions(MetricOptions, group="Metric"):
    """The same option, for a command that takes it several times."""

    metric: Sequence[Any] = option(  # type: ignore[assignment]
        "collective_return",
        "What is measured of an episode: a social metric, return:GLOB, policy:NAME or info:KEY, "
        "which may end in :sum, :mean, :last, :min or :max. In Python it may also be a function of "
        "the episode's totals, or a list of metrics. The default is collective_return.",
        text=as_text(list[str]),
        accepts=str | Callable[["EpisodeTotals"], float | None] | Sequence[Any] | None,
        setting=None,
    )
