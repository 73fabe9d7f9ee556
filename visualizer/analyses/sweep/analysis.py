"""A sweep measures each checkpoint of some trials, in each env of a grid."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, product
from statistics import fmean
from typing import Any, NamedTuple

from typing_extensions import override

from visualizer.analyses.analysis import Reduction, check_finite_returns
from visualizer.analyses.grid import GridAnalysis
from visualizer.analyses.metric import settings_of, undefined_in, values_of
from visualizer.analyses.outputs import MAX_TILES
from visualizer.analyses.shapley.analysis import ShapleyAnalysis
from visualizer.analyses.sweep import SweepOptions
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import METRICS, bounds_of, shared_outcomes, social_metrics
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.loading.run import LoadedRun
from visualizer.loading.trials import checkpoint_numbers, digest_at
from visualizer.rllib.checkpoints.groups import seed_groups
from visualizer.rllib.checkpoints.locate import CheckpointPath, Trial
from visualizer.rllib.checkpoints.read import iteration_of
from visualizer.rllib.checkpoints.training_log import env_steps
from visualizer.stats.intervals import Bounds, mean_interval
from visualizer.storage.output import Estimates

Samples = dict[tuple[str, str], list[float]]  # by measure and agent


@dataclass(frozen=True)
class _Point:
    """One checkpoint of one trial."""

    key: str  # its name in the journal and in run.json
    trial: int  # the trial's place among all
    number: int
    location: CheckpointPath
    digest: str | None


class _Reduced(NamedTuple):
    """What one checkpoint played in one env, and what gives its rows their place in the table."""

    measured: Measured
    in_table: Callable[[Iterable[Sequence[Any]]], Estimates]


class SweepAnalysis(GridAnalysis[SweepOptions]):
    """Plays each checkpoint on the same seeds. Only one checkpoint is in memory at a time."""

    command = "sweep"

    def __init__(self, runs: Sequence[LoadedRun], options: SweepOptions) -> None:
        """The checkpoints of each run's trial are loaded as that run was."""
        super().__init__(runs[0], options)
        self._runs, self._trials = runs, [each.trial for each in runs if each.trial]
        self._absent = self.absent_patterns(self.condition("", self.episodes), options.without)
        points = list(_points(self._trials, options, self.run.options.metric))
        self._points = [each for each in points if each.digest]
        for point in points:
            if not point.digest:
                _warn_of_skipping(point)
        if not self._points:
            raise UserError("None of the checkpoints can be read any more. Load the run again.")
        self._players: list[str] = []
        self._reduced: list[_Reduced] = []
        self._episodes_of_cells = list(map(self._check_cell, self.cells))

    @override
    def info(self) -> dict[str, Any]:
        names = [each.name for each in self._trials]
        resolved = {
            "checkpoint_hash": {each.key: each.digest for each in self._points},
            "players": self._players,
            **settings_of(self.metrics),
            **({"absent": self._absent} if self._absent else {}),
            **({"trials": names} if len(names) > 1 else {}),
        }
        groups = zip(names, seed_groups(self._trials, names), strict=True)
        unset = dict.fromkeys(("checkpoint", "logged_return", "logged"))
        trials = {name: group._asdict() for name, group in groups}
        return self.described(resolved) | unset | {"trials": trials}

    @override
    def size(self) -> tuple[int, str]:
        return sum(self._episodes_of_cells) * len(self._points), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        for point in self._points:
            for cell in self.cells:
                if (run := self._load(point, cell)) is None:
                    _warn_of_skipping(point)
                    break
                yield from self._evaluations_of(run, point, cell)

    @override
    def conclude(self) -> Estimates:
        """Estimate all points again, since a flag may first show at a late checkpoint."""
        self.warn_of_idle_keys()
        return self._reduce(self._reduced) if self._reduced else Estimates()

    def _evaluations_of(
        self, run: LoadedRun, point: _Point, cell: int
    ) -> Iterator[tuple[Evaluation, Reduction]]:
        name, steps = f"{point.key}/{cell}", run.policies and env_steps(run.policies.checkpoint)
        trial, settings = self._trials[point.trial].name, self.values_in(cell).values()

        def in_table(rows: Iterable[Sequence[Any]], place: int) -> Estimates:
            ending = trial, "" if steps is None else steps, *settings
            whole = [(point.number, *row, *ending) for row in rows]
            return Estimates({"sweep": whole}, part=(point.trial, point.number, cell, place))

        def reduce_episodes(measured: Measured) -> Estimates:
            self.note_played(point.key, cell, measured)
            self._reduced.append(_Reduced(measured, partial(in_table, place=0)))
            return self._reduce(self._reduced[-1:])

        def reduce_coalitions(measured: Measured) -> Estimates:
            rows = shapley.contributions(measured).rows["shapley"]
            return in_table([(self.options.index, *row) for row in rows], 1)

        conditions = [self.condition(self._label(point, cell), self.episodes, self._absent, run)]
        is_filmed = (point.key, cell) in self._filmed
        episodes = Evaluation(f"{name}/episodes", conditions, self._measure, for_pictures=is_filmed)
        yield episodes, reduce_episodes
        if self.options.shapley:
            shapley = ShapleyAnalysis(run, self.options, self._absent)
            yield shapley.evaluation(f"{name}/coalitions", shapley.value), reduce_coalitions

    def _reduce(self, points: Sequence[_Reduced]) -> Estimates:
        episodes = [episode for each in points for episode in each.measured[0]]
        names, count = list(episodes[0].get("metric", ())), len(self.episodes)
        own = {name: values_of([each["metric"][name] for each in episodes]) for name in names}
        kpis = [
            e for e in self.kpis.columns([each["kpis"] for each in episodes]) if e.name not in own
        ]
        own |= {each.name: each.values for each in kpis}
        samples = [
            _samples(
                each.measured[0],
                {k: v[place * count : (place + 1) * count] for k, v in own.items()},
            )
            for place, each in enumerate(points)
        ]
        seen: dict[str, list[float]] = defaultdict(list)
        for (measure, _), values in chain(*(each.items() for each in samples)):
            seen[measure] += values
        agents = max(len(each["returns"]) for each in episodes)
        bounds = {measure: bounds_of(measure, values, agents) for measure, values in seen.items()}
        parts = [
            each.in_table(_rows(each.measured, sample, bounds))
            for each, sample in zip(points, samples, strict=True)
        ]
        return Estimates(
            info=undefined_in(own) | {"kpis": {e.name: e.how for e in kpis}}, parts=parts
        )

    @cached_property
    def _filmed(self) -> set[tuple[str, int]]:
        """The conditions that the video shows. If there are too many, they are spread evenly."""
        every = list(product((each.key for each in self._points), self.cells))
        if len(every) <= MAX_TILES or not self.options.save_video:
            return set(every)
        warnings.warn(
            f"The video shows {MAX_TILES} of the {len(every)} conditions. Choose fewer with "
            f"{Flag('checkpoints')}.",
            stacklevel=2,
        )
        return {every[round(k * (len(every) - 1) / (MAX_TILES - 1))] for k in range(MAX_TILES)}

    def _label(self, point: _Point, cell: int) -> str:
        trial = [self._trials[point.trial].name] if len(self._trials) > 1 else []
        return " · ".join([*trial, f"checkpoint {point.number}", *self.words_for(cell)])

    def _check_cell(self, cell: int) -> int:
        """Check one env of the grid before any is played.

        Return the number of episodes that each checkpoint will play in it.
        """
        first, run = self._points[0], self.run
        with self.checking(cell):
            if self.options.env_grid:
                run = self.load(self._runs[first.trial], cell, first.location)
        self.check(run, [self.condition("", self.episodes, self._absent, run)])
        if not self.options.shapley:
            return len(self.episodes)
        shapley = ShapleyAnalysis(run, self.options, self._absent)
        shapley.warn_of_opponents()
        self._players += [each for each in shapley.players if each not in self._players]
        return len(self.episodes) + shapley.size()[0]

    def _load(self, point: _Point, cell: int) -> LoadedRun | None:
        """Load a checkpoint, or return None if training has pruned it since the sweep began.

        A partly written or partly removed checkpoint may load without error and give wrong actions,
        so its hash is checked again.
        """
        try:
            run = self.load(model := self._runs[point.trial], cell, point.location)
        except (UserError, OSError):
            if digest_at(point.location) == point.digest:
                raise
            return None
        return run if run is model or digest_at(point.location) == point.digest else None

    def _measure(self, totals: EpisodeTotals) -> dict[str, Any]:
        check_finite_returns(totals)
        measured = {
            **social_metrics(totals),
            "returns": totals.returns,
            "policies": totals.policies,
            "is_whole": totals.is_whole,
            "kpis": self.kpis.read(totals) if totals.is_whole else None,
        }
        if own := [each for each in self.metrics if each.name not in METRICS]:
            measured["metric"] = {each.name: each.measure(totals) for each in own}
        return measured


def _points(trials: Sequence[Trial], options: SweepOptions, metric: Any) -> Iterator[_Point]:
    is_alone = len(trials) == 1
    found = [_numbered(each, may_be_one=not is_alone or bool(options.env_grid)) for each in trials]
    for place, (trial, numbered) in enumerate(zip(trials, found, strict=True)):
        wanted = checkpoint_numbers(trial, trial.chosen or options.checkpoints, metric)
        for number in wanted:
            if not any(number in each for each in ([numbered] if trial.chosen else found)):
                trial.numbered(number)  # This raises the error that lists its checkpoints.
        if missing := [number for number in wanted if number not in numbered]:
            warnings.warn(f"{trial.name} has no checkpoint {listed(missing)}.", stacklevel=2)
        for number, location in numbered.items():
            if number in wanted or not wanted:
                key = str(number) if is_alone else f"{trial.name}@{number}"
                yield _Point(key, place, number, location, digest_at(location))


def _numbered(result: Trial, *, may_be_one: bool) -> dict[int, CheckpointPath]:
    if numbered := {each.number: each for each in result.checkpoints if each.number is not None}:
        return numbered
    if not may_be_one:
        raise UserError(
            f"{result.path} is a single checkpoint with no number, so there is nothing to sweep "
            "over. Give the trial's folder."
        )
    return {iteration_of(result.checkpoints[0]) or 0: result.checkpoints[0]}


def _warn_of_skipping(point: _Point) -> None:
    warnings.warn(
        f"Checkpoint {point.key} is gone, changed or damaged, as when training prunes it. The "
        "sweep goes on without it.",
        stacklevel=2,
    )


def _samples(played: Sequence[dict[str, Any]], own: Mapping[str, list[float]]) -> Samples:
    """Return the values of each measure and agent. `own` has those of the user's metrics."""
    samples: Samples = defaultdict(list)
    episodes = [each for each in played if each["is_whole"]]
    for episode in episodes:
        for agent, value in episode["returns"].items():
            samples["return", agent].append(value)
    samples |= {(name, ""): [episode[name] for episode in episodes] for name in METRICS}
    by_policy = list(map(_returns_by_policy, episodes))
    policies = dict.fromkeys(name for each in by_policy for name in each)
    if len(policies) > 1 and any(("return", name) not in samples for name in policies):
        samples |= {(f"policy:{p}", ""): [e.get(p, math.nan) for e in by_policy] for p in policies}
    return samples | {(name, ""): values for name, values in own.items()}


def _rows(measured: Measured, samples: Samples, bounds: Mapping[str, Bounds]) -> list[Any]:
    """Return rows of measure, agent, mean and interval."""
    outcomes = shared_outcomes([list(each["returns"].values()) for each in measured[0]])

    def estimate(measure: str, sample: list[float]) -> tuple[float, float, float]:
        known = outcomes if measure == "return" or measure.startswith("policy:") else []
        return mean_interval(sample, is_one=measured.is_one, outcomes=known, bounds=bounds[measure])

    return [(*key, *estimate(key[0], sample)) for key, sample in samples.items()]


def _returns_by_policy(episode: Mapping[str, Any]) -> dict[str, float]:
    returns = defaultdict(list)
    for agent, policy in episode["policies"].items():
        returns[policy].append(episode["returns"][agent])
    return {policy: fmean(own) for policy, own in returns.items() if policy}
