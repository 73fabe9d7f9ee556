"""A sweep: the same measures over the checkpoints of a run."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from typing_extensions import override

from visualizer.analyses.analysis import Analysis, Reduction, check_finite_returns
from visualizer.analyses.run_info import run_info
from visualizer.analyses.shapley import DEFAULT_EPISODES, ShapleyAnalysis
from visualizer.checkpoints.locate import CheckpointPath
from visualizer.checkpoints.read import read_checkpoint
from visualizer.config import SweepOptions
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import METRICS, mean_interval, social_metrics
from visualizer.errors import UserError
from visualizer.execution.conditions import Evaluation
from visualizer.outputs.output import Report
from visualizer.restore.load import LoadedRun


class SweepAnalysis(Analysis[SweepOptions]):
    """Plays each checkpoint on the same seeds. Only one is in memory at a time."""

    command = "sweep"

    def __init__(self, run: LoadedRun, options: SweepOptions) -> None:
        """`run` may be at any of the checkpoints."""
        super().__init__(run, options)
        self._episodes = range(options.episodes or DEFAULT_EPISODES)
        self._checkpoints = _chosen_checkpoints(run, options)
        digests = ((number, _digest(each)) for number, each in self._checkpoints.items())
        self._hashes = {number: digest for number, digest in digests if digest}
        for number in self._checkpoints.keys() - self._hashes.keys():
            _warn_of_skipping(number)
        if not self._hashes:
            raise UserError("None of the checkpoints can be read any more. Load the run again.")
        self._shapley = ShapleyAnalysis(run, options) if options.shapley else None

    @override
    def info(self) -> dict[str, Any]:
        resolved = {
            "checkpoint_hash": self._hashes,
            "episodes": len(self._episodes),
            "players": self._shapley.players if self._shapley else [],
        }
        return run_info(self.command, self.run, self.options, **resolved) | {
            "checkpoint": None,
            "logged_return": None,
            "logged": None,
            "seeds": [self.options.seed + episode for episode in self._episodes],
        }

    @override
    def size(self) -> tuple[int, str]:
        each = len(self._episodes) + (self._shapley.size()[0] if self._shapley else 0)
        return each * len(self._hashes), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        options = self.options
        for number in self._hashes:
            if (run := self._load(number)) is None:
                _warn_of_skipping(number)
                continue
            conditions = [self.condition(str(number), self._episodes, run=run)]
            evaluation = Evaluation(f"{number}/episodes", conditions, _measure, options.batch_size)
            yield evaluation, partial(_reduce_episodes, number)
            if options.shapley:
                ((evaluation, reduce),) = ShapleyAnalysis(run, options).evaluations()
                named = replace(evaluation, name=f"{number}/{evaluation.name}")
                yield named, partial(_reduce_coalitions, number, options.index, reduce)

    def _load(self, number: int) -> LoadedRun | None:
        """None if training has pruned the checkpoint. Half of one may load, and play wrongly."""
        location = self._checkpoints[number]
        try:
            run = self.run.at_checkpoint(location)
        except (UserError, OSError):
            if _digest(location) == self._hashes[number]:
                raise
            return None
        return run if run is self.run or _digest(location) == self._hashes[number] else None


def _chosen_checkpoints(run: LoadedRun, options: SweepOptions) -> dict[int, CheckpointPath]:
    if (result := run.trial) is None:
        raise UserError("A sweep needs the checkpoints of a run, and random play has none.")
    numbered = {each.number: each for each in result.checkpoints if each.number is not None}
    wanted = sorted(set(options.checkpoints))
    chosen = {number: numbered.get(number) or result.numbered(number) for number in wanted}
    if not numbered:
        raise UserError(f"{result.path} is one checkpoint with no number. Give the trial's folder.")
    return chosen or numbered


def _digest(location: CheckpointPath) -> str | None:
    """None if the checkpoint is gone, or is half written or half removed."""
    try:
        return read_checkpoint(location).digest()
    except (UserError, OSError):
        return None


def _warn_of_skipping(number: int) -> None:
    warnings.warn(
        f"Checkpoint {number} is gone, changed or damaged, as when training prunes it. The sweep "
        "goes on without it.",
        stacklevel=2,
    )


def _measure(totals: EpisodeTotals) -> dict[str, Any]:
    check_finite_returns(totals)
    returns = {agent.agent: agent.reward for agent in totals.agents}
    return {**social_metrics(totals), "returns": returns}


def _reduce_episodes(number: int, values: list[list[dict[str, Any]]]) -> Report:
    (episodes,), returns = values, defaultdict(list)
    for episode in episodes:
        for agent, value in episode["returns"].items():
            returns[agent].append(value)
    samples = [("return", agent, own) for agent, own in returns.items()]
    samples += [(name, "", [episode[name] for episode in episodes]) for name in METRICS]
    return Report({"sweep": [(number, *key, *mean_interval(sample)) for *key, sample in samples]})


def _reduce_coalitions(
    number: int, index: str, reduce: Reduction, values: list[list[Any]]
) -> Report:
    return Report({"sweep": [(number, index, *row) for row in reduce(values).rows["shapley"]]})
