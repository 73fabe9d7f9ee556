"""The base class of every analysis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import UserError
from visualizer.execution.conditions import Condition, Evaluation, Measured
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import find_stand_in
from visualizer.options.playing import AnalysisOptions
from visualizer.storage.output import Output, Report

Options = TypeVar("Options", bound=AnalysisOptions)
Reduction = Callable[[Measured], Report]


class Analysis(ABC, Generic[Options]):
    """Says what to play, and how the measured values become rows of tables."""

    command: ClassVar[str]

    def __init__(self, run: LoadedRun, options: Options) -> None:
        self.run, self.options = run, options
        self.stand_in = find_stand_in(options.missing_agents_behaviour, run)

    @abstractmethod
    def info(self) -> dict[str, Any]:
        """Return what run.json says before any play. Its "settings" decide the results."""

    @abstractmethod
    def size(self) -> tuple[int, str]:
        """Return the amount of work and its unit, for the progress bar."""

    @abstractmethod
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        """Yield what to play, each with the pure function that reduces its values."""

    def outputs(self, usual: Sequence[Output]) -> Sequence[Output]:
        """Return the outputs to feed, given those that the options ask for."""
        return usual

    def condition(
        self, label: str, episodes: range, absent: Sequence[str] = (), run: LoadedRun | None = None
    ) -> Condition:
        """Return the condition in which a run plays, with stand-ins for the agents in `absent`."""
        run = run or self.run
        lineup = run.lineup.without(absent, self.stand_in)
        return Condition(label, run.env, lineup, self.options.horizon or run.horizon, episodes)


def check_finite_returns(totals: EpisodeTotals) -> None:
    """Refuse a return that is NaN or infinite, which would later look like an undefined metric."""
    for agent in totals.agents:
        if not math.isfinite(agent.reward):
            raise UserError(
                f"The return of agent {agent.agent!r} is {agent.reward} with seed {totals.seed}, "
                "so no mean can be taken. Make the env give finite rewards."
            )
