"""Choose the best, worst or median episode of a rollout."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

from visualizer.analyses.metric import Metric
from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import Flag, UserError
from visualizer.storage.output import Report


class Picker:
    """Ranks episodes by a metric. The picked episodes are then played again, to be filmed.

    Attributes:
        episodes: What was measured of each picked episode, by its number.
    """

    def __init__(self, picks: Sequence[str], metric: Metric) -> None:
        self._picks, self._metric = picks, metric
        self.episodes: dict[int, Any] = {}

    def measure(self, totals: EpisodeTotals) -> list[float]:
        """Return the metric, and two numbers that show whether a replay went the same way."""
        weighted = sum(place * each.reward for place, each in enumerate(totals.agents, 1))
        return [self._metric(totals), totals.steps, weighted]

    def choose(self, values: list[list[Any]]) -> Report:
        """Pick among the episodes whose metric is defined. The first one wins a tie."""
        (measured,) = values
        self._metric.check_defined([each[0] for each in measured])
        defined = {k: each[0] for k, each in enumerate(measured) if not math.isnan(each[0])}
        ranked = sorted(defined.values())
        wanted = {"best": ranked[-1], "worst": ranked[0], "median": ranked[(len(ranked) - 1) // 2]}
        if len(ranked) > 1 and math.isclose(ranked[0], ranked[-1], abs_tol=1e-9):
            warnings.warn(
                f"Every episode has the same {self._metric.name}, {ranked[0]:.6g}, so "
                f"{Flag('pick')} has nothing to go by. In a zero-sum game, take one side with "
                f"{Flag('metric', 'return:GLOB')} or {Flag('metric', 'policy:NAME')}.",
                stacklevel=2,
            )
        first_with = {value: episode for episode, value in reversed(defined.items())}
        picked = {name: first_with[wanted[name]] for name in self._picks}
        self.episodes = {episode: measured[episode] for episode in picked.values()}
        entries = {name: {"episode": k, "value": defined[k]} for name, k in picked.items()}
        return Report(info={"picked": entries})

    def check(self, totals: EpisodeTotals) -> None:
        """Refuse an episode that went another way the second time."""
        pairs = zip(self.episodes[totals.episode], self.measure(totals), strict=True)
        if not all(math.isclose(a, b, rel_tol=1e-3) or math.isnan(a + b) for a, b in pairs):
            raise UserError(
                f"Episode {totals.episode} was picked, but went another way when its seed was "
                "played again. The env has randomness that its seed does not set. Drop "
                f"{Flag('pick')}, and keep all episodes with {Flag('record', True)}."
            )
