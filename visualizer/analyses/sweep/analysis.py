"""A sweep measures each checkpoint of some trials, in each env of a grid."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from statistics import fmean
from typing import Any

from typing_extensions import override

from visualizer.analyses.agents import absent_patterns
from visualizer.analyses.analysis import Analysis, Reduction, check_finite_returns
from visualizer.analyses.grid import as_cell, cell_words, naming_cell, warn_of_idle_keys
from visualizer.analyses.metric import settings_of, several_metrics
from visualizer.analyses.run_info import run_info
from visualizer.analyses.shapley.analysis import ShapleyAnalysis
from visualizer.analyses.sweep.options import SweepOptions
from visualizer.analyses.tiled_video import MAX_TILES
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.fingerprints import Fingerprints
from visualizer.episodes.metrics import METRICS, bounds_of, shared_outcomes, social_metrics
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.conditions import Evaluation, Measured
from visualizer.loading.load import load_again
from visualizer.loading.run import LoadedRun
from visualizer.loading.trials import Trial
from visualizer.options.playing import DEFAULT_EPISODES
from visualizer.rllib.checkpoints.locate import CheckpointPath, ResultDir
from visualizer.rllib.checkpoints.read import iteration_of, read_checkpoint
from visualizer.rllib.checkpoints.select import seed_groups
from visualizer.rllib.checkpoints.training_log import env_steps
from visualizer.stats.intervals import mean_interval
from visualizer.storage.output import Estimates


@dataclass(frozen=True)
class _Point:
    """One checkpoint of one trial."""

    key: str  # its name in the journal and in run.json
    trial: Trial
    number: int
    location: CheckpointPath
    digest: str | None


class SweepAnalysis(Analysis[SweepOptions]):
    """Plays each checkpoint on the same seeds. Only one checkpoint is in memory at a time."""

    command = "sweep"

    def __init__(self, trials: Sequence[Trial], options: SweepOptions) -> None:
        super().__init__(trials[0].like, options)
        self._trials, self._episodes = trials, range(options.episodes or DEFAULT_EPISODES)
        self._metrics, self._cells = several_metrics(options.metrics), options.cells
        self.check_from_step(options.without or options.shapley)
        everyone = self.condition("", self._episodes)
        self._absent = absent_patterns(everyone, options, options.without, None)
        points = list(_points(trials, options))
        self._points = [each for each in points if each.digest]
        for point in points:
            if not point.digest:
                _warn_of_skipping(point)
        if not self._points:
            raise UserError("None of the checkpoints can be read any more. Load the run again.")
        self._players: list[str] = []
        # by point and cell
        self._fingerprints: dict[str, dict[int, Fingerprints]] = defaultdict(dict)
        self._episodes_of_cells = list(map(self._check_cell, self._cells))

    @override
    def info(self) -> dict[str, Any]:
        resolved = {
            "checkpoint_hash": {each.key: each.digest for each in self._points},
            "episodes": len(self._episodes),
            "players": self._players,
            **settings_of(self._metrics),
            **({"absent": self._absent} if self._absent else {}),
            **({"trials": [each.name for each in self._trials]} if len(self._trials) > 1 else {}),
        }
        names = [each.name for each in self._trials]
        groups = seed_groups([each.result for each in self._trials], names)
        return run_info(self.command, self.run, self.options, resolved) | {
            "checkpoint": None,
            "logged_return": None,
            "logged": None,
            "seeds": [self.options.seed + episode for episode in self._episodes],
            "trials": {name: group._asdict() for name, group in zip(names, groups, strict=True)},
        }

    @override
    def size(self) -> tuple[int, str]:
        return sum(self._episodes_of_cells) * len(self._points), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        for point in self._points:
            for index, cell in enumerate(self._cells):
                if (run := self._load(point, cell)) is None:
                    _warn_of_skipping(point)
                    break
                yield from self._evaluations_of(run, point, index)
        warn_of_idle_keys(self._cells, self._fingerprints.values())

    def _evaluations_of(
        self, run: LoadedRun, point: _Point, cell: int
    ) -> Iterator[tuple[Evaluation, Reduction]]:
        options, name = self.options, f"{point.key}/{cell}" if self.options.env_grid else point.key
        steps = env_steps(run.policies.checkpoint) if run.policies else None
        settings = map(as_cell, options.shown_cells[cell].values())
        place = (point.trial.name, "" if steps is None else steps, *settings)

        def report(rows: Sequence[Sequence[Any]]) -> Estimates:
            return Estimates({"sweep": [(point.number, *row, *place) for row in rows]}, part=cell)

        conditions = [self.condition(self._label(point, cell), self._episodes, self._absent, run)]
        evaluation = Evaluation(
            f"{name}/episodes",
            conditions,
            self._measure,
            options.batch_size,
            for_pictures=(point.key, cell) in self._filmed,
        )

        def reduce_episodes(measured: Measured) -> Estimates:
            self._fingerprints[point.key][cell] = measured.fingerprints[0]
            return report(_rows(measured[0], measured.distinct))

        yield evaluation, reduce_episodes
        if options.shapley:
            shapley = ShapleyAnalysis(run, options, self._absent)
            reduce = partial(_contributions, shapley)
            yield (
                shapley.evaluation(f"{name}/coalitions", shapley.value),
                lambda v: report(reduce(v)),
            )

    @cached_property
    def _filmed(self) -> set[tuple[str, int]]:
        """The conditions that the video shows. If there are too many, they are spread evenly."""
        every = list(product((each.key for each in self._points), range(len(self._cells))))
        if len(every) <= MAX_TILES or not self.options.save_video:
            return set(every)
        warnings.warn(
            f"The video shows {MAX_TILES} of the {len(every)} conditions. Choose fewer with "
            f"{Flag('checkpoints')}.",
            stacklevel=2,
        )
        return {every[round(k * (len(every) - 1) / (MAX_TILES - 1))] for k in range(MAX_TILES)}

    def _label(self, point: _Point, cell: int) -> str:
        parts = [point.trial.name] * (len(self._trials) > 1) + [f"checkpoint {point.number}"]
        return " · ".join([*parts, *cell_words(self.options.shown_cells[cell])])

    def _check_cell(self, cell: Mapping[str, Any]) -> int:
        """Check one env of the grid before any is played.

        Return the number of episodes that each checkpoint will play in it.
        """
        first, run = self._points[0], self.run
        with naming_cell(cell):
            run = load_again(run, first.trial.result, first.location, cell) if cell else run
        for metric in self._metrics:
            metric.check(run)
        self.condition("", self._episodes, self._absent, run).check(self.options)
        if not self.options.shapley:
            return len(self._episodes)
        shapley = ShapleyAnalysis(run, self.options, self._absent)
        shapley.warn_of_opponents()
        self._players += [each for each in shapley.players if each not in self._players]
        return len(self._episodes) + shapley.size()[0]

    def _load(self, point: _Point, cell: Mapping[str, Any]) -> LoadedRun | None:
        """Load a checkpoint, or return None if training has pruned it since the sweep began.

        A partly written or partly removed checkpoint may load without error and give wrong actions,
        so its hash is checked again.
        """
        trial, location = point.trial, point.location
        try:
            run = load_again(trial.like, trial.result, location, cell)
        except (UserError, OSError):
            if _digest(location) == point.digest:
                raise
            return None
        return run if run is trial.like or _digest(location) == point.digest else None

    def _measure(self, totals: EpisodeTotals) -> dict[str, Any]:
        check_finite_returns(totals)
        measured = {
            **social_metrics(totals),
            "returns": totals.returns,
            "policies": totals.policies,
        }
        if own := [each for each in self._metrics if each.name not in METRICS]:
            measured["metric"] = {each.name: each(totals) for each in own}
        return measured


def _points(trials: Sequence[Trial], options: SweepOptions) -> Iterator[_Point]:
    is_alone = len(trials) == 1
    found = [
        _numbered(each.result, may_be_one=not is_alone or bool(options.env_grid)) for each in trials
    ]
    chosen = [each.numbers(options.checkpoints) for each in trials]
    for trial, numbered, wanted in zip(trials, found, chosen, strict=True):
        for number in wanted:
            if not any(number in each for each in ([numbered] if trial.chosen else found)):
                trial.result.numbered(number)  # This raises the error that lists its checkpoints.
        if missing := [number for number in wanted if number not in numbered]:
            warnings.warn(f"{trial.name} has no checkpoint {listed(missing)}.", stacklevel=2)
        for number, location in numbered.items():
            if number in wanted or not wanted:
                key = str(number) if is_alone else f"{trial.name}@{number}"
                yield _Point(key, trial, number, location, _digest(location))


def _numbered(result: ResultDir, *, may_be_one: bool) -> dict[int, CheckpointPath]:
    if numbered := {each.number: each for each in result.checkpoints if each.number is not None}:
        return numbered
    if not may_be_one:
        raise UserError(
            f"{result.path} is a single checkpoint with no number, so there is nothing to sweep "
            "over. Give the trial's folder."
        )
    return {iteration_of(result.checkpoints[0]) or 0: result.checkpoints[0]}


def _digest(location: CheckpointPath) -> str | None:
    """Return the hash of a checkpoint, or None if it is gone or only partly there."""
    try:
        return read_checkpoint(location).digest
    except (UserError, OSError):
        return None


def _warn_of_skipping(point: _Point) -> None:
    warnings.warn(
        f"Checkpoint {point.key} is gone, changed or damaged, as when training prunes it. The "
        "sweep goes on without it.",
        stacklevel=2,
    )


def _rows(episodes: Sequence[dict[str, Any]], distinct: int) -> list[tuple[Any, ...]]:
    """Return rows of measure, agent, mean and interval.

    The journals of the first release have no policies, so those may be missing.
    """
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for episode in episodes:
        for agent, value in episode["returns"].items():
            samples["return", agent].append(value)
    samples |= {(name, ""): [episode[name] for episode in episodes] for name in METRICS}
    by_policy = list(map(_returns_by_policy, episodes))
    policies = dict.fromkeys(name for each in by_policy for name in each)
    if len(policies) > 1 and any(("return", name) not in samples for name in policies):
        samples |= {(f"policy:{p}", ""): [e.get(p, math.nan) for e in by_policy] for p in policies}
    for name in episodes[0].get("metric", ()):
        samples[name, ""] = [episode["metric"][name] for episode in episodes]
    returns = [list(each["returns"].values()) for each in episodes]
    outcomes, agents = shared_outcomes(returns), max(map(len, returns))

    def estimate(measure: str, sample: list[float]) -> tuple[float, float, float]:
        known = outcomes if measure == "return" or measure.startswith("policy:") else []
        return mean_interval(
            sample, distinct=distinct, outcomes=known, bounds=bounds_of(measure, agents)
        )

    return [(*key, *estimate(key[0], sample)) for key, sample in samples.items()]


def _returns_by_policy(episode: Mapping[str, Any]) -> dict[str, float]:
    returns = defaultdict(list)
    for agent, policy in episode.get("policies", {}).items():
        returns[policy].append(episode["returns"][agent])
    return {policy: fmean(own) for policy, own in returns.items() if policy}


def _contributions(shapley: ShapleyAnalysis, values: Measured) -> list[tuple[Any, ...]]:
    return [(shapley.options.index, *row) for row in shapley.contributions(values).rows["shapley"]]
