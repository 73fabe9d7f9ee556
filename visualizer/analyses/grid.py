"""What `evaluate` and `sweep` share: a grid of envs, and the metrics that are measured in each."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, combinations
from typing import Any, TypeVar

from visualizer.analyses.analysis import Analysis
from visualizer.analyses.kpis import Kpis
from visualizer.analyses.metric import several_metrics
from visualizer.episodes.fingerprints import Fingerprints
from visualizer.episodes.metrics import METRICS
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Measured
from visualizer.loading.load import load_again
from visualizer.loading.plan import Condition
from visualizer.loading.run import LoadedRun
from visualizer.options.declaration import as_json
from visualizer.options.playing import GridOptions
from visualizer.rllib.checkpoints.locate import CheckpointPath

Options = TypeVar("Options", bound=GridOptions)


def _as_cell(value: Any) -> Any:
    """Return a setting as a table holds it."""
    is_plain = isinstance(value := as_json(value), str | int | float)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


class GridAnalysis(Analysis[Options]):
    """Measures the user's metrics of some players in each env of a grid, on the same seeds.

    Attributes:
        cells: The numbers of the envs. With no grid there is one.
        metrics: What is measured of each episode.
        kpis: What is measured beside those.
    """

    def __init__(self, run: LoadedRun, options: Options, usual_metric: str = METRICS[0]) -> None:
        super().__init__(run, options)
        self.cells, self._settings = range(len(options.cells)), options.cells
        self.metrics, self.kpis = several_metrics(options, usual_metric), Kpis(options)
        self._played: dict[object, dict[int, Fingerprints]] = defaultdict(dict)

    def values_in(self, cell: int) -> dict[str, Any]:
        """Return the settings of one env as a table holds them."""
        return {key: _as_cell(value) for key, value in self.options.shown_cells[cell].items()}

    def words_for(self, cell: int) -> list[str]:
        """Return KEY=VALUE for each setting of one env."""
        return [f"{key}={value}" for key, value in self.values_in(cell).items()]

    def load(
        self,
        run: LoadedRun,
        cell: int,
        location: CheckpointPath | None = None,
        *,
        plays: bool = True,
    ) -> LoadedRun:
        """Load a run, or another of its checkpoints, with one env of the grid."""
        return load_again(run, self._settings[cell], location, plays=plays)

    @contextmanager
    def checking(self, cell: int) -> Iterator[None]:
        """Add to a refusal in the block which env of the grid it is about."""
        try:
            yield
        except UserError as error:
            if not (shown := self.options.shown_cells[cell]):
                raise
            raise UserError(f"With {json.dumps(shown)} of {Flag('env_grid')}: {error}") from error

    def check(self, run: LoadedRun, conditions: Sequence[Condition]) -> None:
        """Refuse conditions that cannot be played in the env of `run`, or measured there."""
        for metric in (*self.metrics, *self.kpis.named):
            metric.check(run)
        for condition in conditions:
            condition.check(self.options)
        self.check_names(self.metrics, conditions)

    def note_played(self, player: object, cell: int, measured: Measured) -> None:
        """Keep what tells whether the envs differ for a player."""
        self._played[player][cell] = list(chain(*measured.fingerprints))

    def warn_of_idle_keys(self) -> None:
        """Warn of each key of the grid whose values all gave the same episodes."""
        for key in self._settings[0]:
            rest = [{**each, key: None} for each in self._settings]
            pairs = [(i, j) for i, j in combinations(self.cells, 2) if rest[i] == rest[j]]
            are_same = [
                own[i] == own[j]
                for own in self._played.values()
                for i, j in pairs
                if {i, j} <= own.keys()
            ]
            if are_same and all(are_same):
                warnings.warn(
                    f"The key {key!r} of {Flag('env_grid').name} changed nothing in any episode. "
                    "Check that the env reads a setting of that name.",
                    stacklevel=2,
                )
