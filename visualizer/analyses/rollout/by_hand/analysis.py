"""Play one episode after another, for as long as the person wants."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from typing_extensions import override

from visualizer.analyses.analysis import Reduction
from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.analysis import RolloutAnalysis
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import own_source
from visualizer.policies.human import Human
from visualizer.policies.lineup import Lineup, Seat
from visualizer.storage.output import Estimates, Output

MAX_EPISODES = 1000
_IN_BULK = ("pick", "steps", "workers", "ray_address", "resume", "render")


def rollout_analysis(run: LoadedRun, options: RolloutOptions) -> RolloutAnalysis:
    """Return the analysis of a rollout, with or without a person in it."""
    has_human = any(isinstance(each, Human) for each in run.lineup.sources)
    return (HandPlayedAnalysis if has_human else RolloutAnalysis)(run, options)


class HandPlayedAnalysis(RolloutAnalysis):
    """A rollout whose `human` seats are played on a page."""

    seats_humans = True

    def __init__(self, run: LoadedRun, options: RolloutOptions) -> None:
        from visualizer.analyses.rollout.by_hand.session import Session  # slow to import

        if given := [name for name in _IN_BULK if getattr(options, name)]:
            raise UserError(
                f"`human` plays one episode at a time, on a page that this process serves, so "
                f"{Flag(given[0]).name} cannot apply. Drop one of them."
            )
        # No episode that a person played can be played again, so each is recorded.
        options = replace(
            options, episodes=options.episodes or MAX_EPISODES, record=True, progress=False
        )
        self._session = Session(options, run.label)
        human = Human(person=self._session, adviser=own_source(run) if run.policies else None)
        seats = (Seat(glob, human if isinstance(each, Human) else each) for glob, each in run.seats)
        default = human if isinstance(run.own_source, Human) else run.own_source
        super().__init__(replace(run, seats=tuple(seats), own_source=default), options)

    @override
    def taking_over(self, lineup: Lineup, earlier: Callable[[], Lineup]) -> Lineup:
        """Only the person takes over. The other seats are as given from the start."""

        def without_person() -> Lineup:
            default = earlier().default if isinstance(lineup.default, Human) else lineup.default
            seats = (e for e in lineup.seats if not isinstance(e.source, Human))
            return Lineup(default, tuple(seats))

        return super().taking_over(lineup, without_person)

    @override
    def info(self) -> dict[str, Any]:
        return super().info() | {"differs_from_training": ["a person in a seat"]}

    @override
    def outputs(self, usual: Sequence[Output]) -> Sequence[Output]:
        return [self._session, *usual]

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        (condition,) = self.evaluation.conditions
        self._session.may_preview = self.planner.repeats_itself(condition)

        def count_repeats(measured: Measured) -> Estimates:
            if not measured[0]:
                raise UserError("No step was played, so there is nothing to keep.")
            return replace(self._reduce(measured), info={"repeated_episodes": measured.repeats})

        for episode in condition.episodes:
            if self._session.is_over:
                return
            self._session.begin(
                self.options.seed_of(episode), is_last=episode == condition.episodes[-1]
            )
            # The journal has the earlier episodes, so only the last one is played.
            so_far = replace(condition, episodes=range(episode + 1))
            yield replace(self.evaluation, conditions=[so_far], goes_on=True), count_repeats
