"""The base class of every analysis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from visualizer.episodes.data import EpisodeTotals
from visualizer.errors import Flag, UserError
from visualizer.execution.conditions import Condition, Evaluation, Measured
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import find_stand_in, own_source
from visualizer.options.playing import AnalysisOptions
from visualizer.policies.human import Human
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.storage.output import Estimates, Output

Options = TypeVar("Options", bound=AnalysisOptions)
Reduction = Callable[[Measured], Estimates]


class Analysis(ABC, Generic[Options]):
    """Says what to play, and how the measured values become rows of tables."""

    command: ClassVar[str]
    seats_humans: ClassVar[bool] = False
    _own_source: tuple[LoadedRun, PolicySource] | None = None

    def __init__(self, run: LoadedRun, options: Options) -> None:
        self.run, self.options = run, options
        self.stand_in = find_stand_in(options.missing_agents_behaviour, run)
        seated = () if self.seats_humans else run.entrants.values()
        if any(isinstance(each, Human) for each in (*seated, self.stand_in)):
            raise UserError(
                f"`human` cannot play here, because {self.command} "
                f"{'uses stand-ins' if self.seats_humans else 'plays'} in bulk. Take "
                f"a seat in a plain rollout, with {Flag('policy_map', {'AGENT': 'human'})}."
            )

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
        if self.options.from_step:
            lineup = lineup.after(Lineup(self.own_source(run)), self.options.from_step)
        return self.condition_of(lineup, label, episodes, run)

    def condition_of(
        self, lineup: Lineup, label: str, episodes: range, run: LoadedRun
    ) -> Condition:
        """Return the condition in which a lineup plays in the env of `run`."""
        horizon = self.options.horizon or run.horizon
        return Condition(label, run.env, lineup, horizon, episodes, self.options.noise)

    def own_source(self, run: LoadedRun) -> PolicySource:
        """Return what plays in `run` before --from-step. All its conditions share that source."""
        if self._own_source is None or self._own_source[0] is not run:
            self._own_source = run, own_source(run)
        return self._own_source[1]

    def check_from_step(self, changes_lineup: object) -> None:
        """Refuse --from-step if nothing would change at that step."""
        if self.options.from_step is not None and not (
            changes_lineup or self.run.options.policy_map
        ):
            flags = [Flag("without")] * hasattr(self.options, "without") + [Flag("policy_map")]
            raise UserError(
                f"{Flag('from_step', self.options.from_step)} says when other policies take over, "
                f"and none are named. Add {' or '.join(map(str, flags))}."
            )


def check_finite_returns(totals: EpisodeTotals) -> None:
    """Refuse a return that is NaN or infinite, which would later look like an undefined metric."""
    for agent in totals.agents:
        if not math.isfinite(agent.reward):
            raise UserError(
                f"The return of agent {agent.agent!r} is {agent.reward} with seed {totals.seed}, "
                "so no mean can be taken. Make the env give finite rewards."
            )
