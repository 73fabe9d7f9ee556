"""The base classes of every analysis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, cast

from visualizer.adapters.factory import EnvFactory
from visualizer.analyses.expression import Expression
from visualizer.analyses.kpis import Kpis
from visualizer.analyses.metric import Metric
from visualizer.analyses.run_info import run_info
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.kpis import TOTALS_HEADER
from visualizer.episodes.metrics import METRICS
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Evaluation, Measured, split
from visualizer.execution.plain_loop import playing
from visualizer.execution.play import FinishedEpisode, StepCallback, play_chunk
from visualizer.loading.plan import Condition, NotIndependent, Plan, Planner, sources_in
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import find_stand_in, own_source
from visualizer.options.playing import (
    DEFAULT_EPISODES,
    AnalysisOptions,
    MeasuringOptions,
    names_metric,
)
from visualizer.policies.human import Human
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.portable.globs import check_patterns, exact_patterns, matches, matches_any
from visualizer.storage.output import Estimates, Output

Options = TypeVar("Options", bound=AnalysisOptions)
Reduction = Callable[[Measured], Estimates]
_FIRST_STEPS, MOST_EPISODES_AHEAD = 3, 30  # how much is played ahead, to refuse what would fail
# A rare info takes a few episodes to show. These are the episodes and their steps, try by try.
LOOKS_AHEAD = ((1, _FIRST_STEPS), (3, None), (MOST_EPISODES_AHEAD, None))


class Stage(Generic[Options]):
    """Makes the conditions in which a run plays, and can play them without keeping anything.

    Attributes:
        run: The run whose env is played.
        options: What the user asked for.
        episodes: The episodes of each condition.
        stand_in: What plays the absent agents.
        planner: What decides how they are played.
    """

    command: ClassVar[str]
    usual_episodes: ClassVar[int] = DEFAULT_EPISODES
    seats_humans: ClassVar[bool] = False
    compares = False  # whether it sets one policy's results against another's
    # Each has the latest run that was asked about, since its conditions must share the answer.
    _own_source: tuple[LoadedRun, PolicySource] | None = None
    _env: tuple[LoadedRun, EnvFactory] | None = None

    def __init__(self, run: LoadedRun, options: Options) -> None:
        self.run, self.options, self.planner = run, options, Planner(options)
        self.episodes = range(options.episodes or self.usual_episodes)
        self.stand_in = find_stand_in(options.missing_agents_behaviour, run)
        seated = () if self.seats_humans else run.entrants.values()
        if any(isinstance(each, Human) for each in (*seated, self.stand_in)):
            raise UserError(
                f"`human` cannot play here, because {self.command} "
                f"{'uses stand-ins' if self.seats_humans else 'plays'} in bulk. Take "
                f"a seat in a plain rollout, with {Flag('policy_map', {'AGENT': 'human'})}."
            )
        if options.from_step is not None and not (options.has_stand_ins or run.options.policy_map):
            more = f"{Flag('without')} or " if hasattr(options, "without") else ""
            raise UserError(
                f"{Flag('from_step', options.from_step)} says when other policies take over, "
                f"and none are named. Add {more}{Flag('policy_map')}."
            )

    def condition(
        self, label: str, episodes: range, absent: Sequence[str] = (), run: LoadedRun | None = None
    ) -> Condition:
        """Return the condition in which a run plays, with stand-ins for the agents in `absent`."""
        run = run or self.run
        lineup = run.lineup.without(absent, self.stand_in)
        lineup = self.taking_over(lineup, lambda: Lineup(self.own_source(run)))
        return self.condition_of(lineup, label, episodes, run)

    def taking_over(self, lineup: Lineup, earlier: Callable[[], Lineup]) -> Lineup:
        """Return `lineup` as it takes over from another at --from-step, if that is given."""
        return lineup.after(earlier(), step) if (step := self.options.from_step) else lineup

    def condition_of(
        self, lineup: Lineup, label: str, episodes: range, run: LoadedRun
    ) -> Condition:
        """Return the condition in which a lineup plays in the env of `run`."""
        if self._env is None or self._env[0] is not run:
            self._env = run, run.env.for_play(self.options)
        horizon = self.options.horizon or run.horizon
        changes = self.options.noise, None, self.compares
        return Condition(label, self._env[1], lineup, horizon, episodes, *changes)

    def own_source(self, run: LoadedRun) -> PolicySource:
        """Return what plays in `run` before other policies take over."""
        if self._own_source is None or self._own_source[0] is not run:
            self._own_source = run, own_source(run)
        return self._own_source[1]

    def plan(self, evaluation: Evaluation) -> Plan:
        """Return how an evaluation is played."""
        may_widen = not evaluation.step_limit
        return self.planner.plan(evaluation.conditions, evaluation.batch_size, may_widen=may_widen)

    def preview(
        self,
        conditions: Sequence[Condition],
        steps: int | None = None,
        on_step: StepCallback | None = None,
    ) -> Iterator[EpisodeTotals]:
        """Play episodes ahead of the real play, for at most `steps` each. Nothing of it is kept."""
        first = conditions[0]
        length = first.horizon or first.env.episode_length
        evaluation = Evaluation("", conditions, id, cut_at=steps and min(steps, length or steps))
        plan, given = self.plan(evaluation), 0
        try:
            with playing(evaluation, plan):
                for chunk in split(evaluation, plan, lambda _: None, self.options):
                    finished: list[FinishedEpisode] = []
                    play_chunk(chunk, Path(), finished, on_step)
                    yield from (each.totals for each in finished)
                    given += len(finished)
        except NotIndependent as found:
            self.planner.note(found)
            yield from islice(self.preview(conditions, steps, on_step), given, None)

    def find_agents(self, condition: Condition, enough: Sequence[str] = ()) -> list[str]:
        """Return the agents that the env declares. If it declares none, play to see who appears.

        Play stops early once every pattern in `enough` matches an agent.
        """
        if declared := condition.env.open().agents:
            return [str(agent) for agent in declared]
        found: dict[str, None] = {}
        # The first episode plays alone, so that its agents come first and in their own order.
        for episodes in filter(None, (condition.episodes[:1], condition.episodes[1:])):
            for totals in self.preview([replace(condition, episodes=episodes)]):
                found |= dict.fromkeys(totals.returns)
                if enough and all(any(matches(agent, p) for agent in found) for p in enough):
                    return list(found)
        return list(found)

    def episodes_with_infos(
        self, metrics: Sequence[Metric], conditions: Sequence[Condition]
    ) -> list[EpisodeTotals]:
        """Play each condition's first steps, to see whether the infos of some metrics come.

        An info may come only at the end or with a rare event, so whole episodes are then tried.
        """

        def play(count: int, steps: int | None) -> list[EpisodeTotals]:
            return list(
                self.preview([replace(e, episodes=e.episodes[:count]) for e in conditions], steps)
            )

        played = play(1, _FIRST_STEPS + conditions[0].lineup.from_step)
        for count in (3, MOST_EPISODES_AHEAD):
            if any(metric.missing_from(played) for metric in metrics):
                played += play(count, None)
        return played

    def check_names(self, metrics: Sequence[Metric], conditions: Sequence[Condition]) -> None:
        """Refuse a name in --metric or --lower-is-better that is no metric and no info."""
        options = cast(MeasuringOptions, self.options)
        known = [*(each.name for each in metrics), *(options.kpis or ()), "return", *METRICS]
        given = [e for e in options.lower_is_better if not any(names_metric(e, k) for k in known)]
        lower = {each: Metric(f"info:{each.removeprefix('info:')}") for each in given}
        bare = [each for each in metrics if each.kind == "kpi"]
        is_by_hand = any(isinstance(each, Human) for each in sources_in(conditions))
        if is_by_hand or not (bare or lower):
            return
        longer = [replace(each, episodes=range(MOST_EPISODES_AHEAD)) for each in conditions]
        played = self.episodes_with_infos([*bare, *lower.values()], longer)
        for metric in bare:
            if missing := metric.missing_from(played):
                raise metric.unknown(f" The env gave {missing}")
        for name, metric in lower.items():
            if missing := metric.missing_from(played):
                raise UserError(
                    f"{Flag('lower_is_better', name)} names no metric that is measured, and the "
                    f"env gave {missing}"
                )

    def check_totals_names(
        self, expression: Expression, condition: Condition, metrics: Sequence[Metric]
    ) -> None:
        """Refuse a name that the table of totals will not have."""
        kpis = Kpis(cast(MeasuringOptions, self.options))
        columns = dict.fromkeys([*TOTALS_HEADER, *(each.name for each in (*kpis.named, *metrics))])
        for count, length in LOOKS_AHEAD:
            if expression.is_within(columns):
                return
            played = self.preview([replace(condition, episodes=range(count))], length)
            columns |= dict.fromkeys(each.name for each in kpis.chosen(map(kpis.read, played)))
        expression.columns_in(columns)

    def absent_patterns(
        self, condition: Condition, without: Sequence[str], active: int | None = None
    ) -> tuple[str, ...]:
        """Return patterns for the agents that --without and --agents-active leave out."""
        if not without and active is None:
            return ()
        agents = self.find_agents(condition, without if active is None else ())
        check_patterns("without", without, agents)
        if active is not None and not 0 <= active <= len(agents):
            raise UserError(
                f"{Flag('agents_active').name} is {active}, but the env has {len(agents)} agents. "
                f"Give a number from 0 to {len(agents)}."
            )
        return (*without, *exact_patterns([] if active is None else agents[active:]))


class Analysis(Stage[Options], ABC):
    """Says what to play, and how the measured values become rows of tables."""

    def info(self) -> dict[str, Any]:
        """Return what run.json says before any play. Its "settings" decide the results."""
        return self.described({})

    @abstractmethod
    def size(self) -> tuple[int, str]:
        """Return the amount of work and its unit, for the progress bar."""

    @abstractmethod
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        """Yield what to play, each with the pure function that reduces its values."""

    def conclude(self) -> Estimates:
        """Return what can be estimated only once all evaluations have been reduced."""
        return Estimates()

    def outputs(self, usual: Sequence[Output]) -> Sequence[Output]:
        """Return the outputs to feed, given those that the options ask for."""
        return usual

    def described(
        self, resolved: Mapping[str, Any], lineups: Sequence[Lineup] = ()
    ) -> dict[str, Any]:
        """Return the usual content of run.json. The arguments are those of `run_info`."""
        resolved = {"episodes": len(self.episodes), **resolved}
        seeds = list(map(self.options.seed_of, self.episodes))
        return run_info(self.command, self.run, self.options, resolved, lineups) | {"seeds": seeds}


def check_finite_returns(totals: EpisodeTotals) -> None:
    """Refuse a return that is NaN or infinite, which would later look like an undefined metric."""
    for agent in totals.agents:
        if not math.isfinite(agent.reward):
            raise UserError(
                f"The return of agent {agent.agent!r} is {agent.reward} with seed {totals.seed}, "
                "so no mean can be taken. Make the env give finite rewards."
            )


def select_agents(option: str, patterns: Sequence[str], agents: Sequence[str]) -> list[str]:
    """Return the agents that match any pattern. A pattern that matches no agent is refused."""
    check_patterns(option, patterns, agents)
    return [agent for agent in agents if matches_any(agent, patterns)]
