"""Choose the best, worst or median episode of a rollout."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typing_extensions import override

from visualizer.analyses.direction import direction_of
from visualizer.analyses.metric import Metric, values_of
from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import EpisodeData, EpisodeTotals
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import Capture
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import CaptureFor
from visualizer.stats.correlations import trend
from visualizer.storage.output import Output


class Picker:
    """Ranks episodes by a metric.

    Attributes:
        episodes: What was measured of each picked episode, by its number.
    """

    def __init__(self, options: RolloutOptions, metric: Metric) -> None:
        self._options, self._metric = options, metric
        self.episodes: dict[int, Any] = {}

    def measure(self, totals: EpisodeTotals) -> list[Any]:
        """Return the reading and the return, and what shows whether a replay went the same way."""
        reading = self._metric.read(totals) if totals.is_whole else None
        weighted = sum(place * each.reward for place, each in enumerate(totals.agents, 1))
        return [reading, sum(totals.returns.values()), self._metric(totals), totals.steps, weighted]

    def choose(self, measured: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """Pick among the episodes whose metric is defined, for run.json. The first wins a tie."""
        readings, returns, *_ = zip(*measured, strict=True)
        values, name = values_of(readings), self._metric.name
        self._metric.check_defined(values)
        defined = {k: value for k, value in enumerate(values) if not math.isnan(value)}
        ranked, trends = sorted(defined.values()), {name: trend([(values, returns)])}
        direction = direction_of(name, self._options.lower_is_better, trends[name])
        worst, best = [ranked[0], ranked[-1]][:: direction.upwards]
        wanted = {"best": best, "worst": worst, "median": ranked[(len(ranked) - 1) // 2]}
        if len(ranked) > 1 and math.isclose(ranked[0], ranked[-1]):
            warnings.warn(
                f"Every episode has the same {self._metric.name}, {ranked[0]:.6g}, so "
                f"{Flag('pick')} has nothing to go by. In a zero-sum game, take one side with "
                f"{Flag('metric', 'return:GLOB')} or {Flag('metric', 'policy:NAME')}.",
                stacklevel=2,
            )
        first_with = {value: episode for episode, value in reversed(defined.items())}
        picked = {name: first_with[wanted[name]] for name in self._options.pick}
        self.episodes = {episode: measured[episode][2:] for episode in picked.values()}
        entries = {name: {"episode": k, "value": defined[k]} for name, k in picked.items()}
        return {"picked": entries, "trends": trends}

    def check(self, totals: EpisodeTotals) -> None:
        """Refuse an episode that went another way the second time."""
        pairs = zip(self.episodes[totals.episode], self.measure(totals)[2:], strict=True)
        if not all(math.isclose(a, b, rel_tol=1e-3) or math.isnan(a + b) for a, b in pairs):
            raise UserError(
                f"Episode {totals.episode} was picked, but went another way when its seed was "
                "played again. The env has randomness that its seed does not set. Drop "
                f"{Flag('pick')}, and keep all episodes with {Flag('record', True)}."
            )


class Candidates(Output):
    """Records, in scratch space, each episode that may be picked and could not be played again."""

    def __init__(self, options: RolloutOptions, metric: Metric, capture: CaptureFor) -> None:
        """`capture` says what the videos and recordings need."""
        super().__init__(options)
        self._metric, self._capture = metric, capture
        self._lowest, self._highest = math.inf, -math.inf

    @override
    def capture(self, episode: int) -> Capture | None:
        return self._capture(episode)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        value = self._metric(episode.totals)
        # Only all episodes together show which end is the best, the median, and what a flag means.
        is_flag = not isinstance(self._metric.read(episode.totals), float)
        if "median" in self.options.pick or is_flag or not self._lowest < value < self._highest:
            write_recording(self._path(episode.totals.episode), episode)
        self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)

    def episode(self, number: int) -> EpisodeData:
        """Return a picked episode."""
        if not self._path(number).exists():
            raise UserError(
                f"Episode {number} was picked, but the interrupted run did not keep it, and the "
                f"env does not repeat itself. Start again with {Flag('overwrite', True)}."
            )
        return read_recording(self._path(number))

    def _path(self, number: int) -> Path:
        return self.folder.scratch / f"candidate_{number}.npz"
