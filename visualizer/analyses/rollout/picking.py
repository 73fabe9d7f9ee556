"""Choose the best, worst or median episode of a rollout."""

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from visualizer.analyses.direction import direction_of
from visualizer.analyses.metric import Metric
from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import Flag
from visualizer.stats.contrasts import by_typicality
from visualizer.stats.correlations import trend

if TYPE_CHECKING:
    import pandas as pd


class Picker:
    """Ranks episodes by a metric."""

    def __init__(self, options: RolloutOptions, metric: Metric) -> None:
        self._options, self._metric = options, metric
        self._lowest, self._highest = math.inf, -math.inf

    def may_pick(self, totals: EpisodeTotals) -> bool:
        """Tell whether an episode can be picked, given those that came before it."""
        value = self._metric(totals)
        # Only all episodes together show which end is the best, the median, and what a flag means.
        is_open = "median" in self._options.pick or not isinstance(self._metric.read(totals), float)
        is_inside = self._lowest < value < self._highest
        self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)
        return is_open or not is_inside

    def choose(self, values: Sequence[float], totals: "pd.DataFrame") -> dict[str, Any]:
        """Return what run.json says of the picks. Of those that tie, a typical one is taken."""
        self._metric.check_defined(values)
        name, ranked = self._metric.name, sorted(e for e in values if not math.isnan(e))
        trends = {name: trend([(values, totals["collective_return"].tolist())])}
        direction = direction_of(name, self._options.lower_is_better, trends[name])
        worst, best = [ranked[0], ranked[-1]][:: direction.upwards]
        wanted = {"best": best, "worst": worst, "median": ranked[(len(ranked) - 1) // 2]}
        if len(ranked) > 1 and math.isclose(ranked[0], ranked[-1]):
            warnings.warn(
                f"Every episode has the same {name}, {ranked[0]:.6g}, so "
                f"{Flag('pick')} has nothing to go by. In a zero-sum game, take one side with "
                f"{Flag('metric', 'return:GLOB')} or {Flag('metric', 'policy:NAME')}.",
                stacklevel=2,
            )
        features, picked = totals.drop(columns=["episode", "seed"]).to_numpy(float), {}
        for each in self._options.pick:
            ties = by_typicality(features, np.equal(values, wanted[each]))
            picked[each] = {"episode": int(ties[0]), "value": wanted[each], "ties": len(ties)}
        return {"picked": picked, "trends": trends}
