"""A rollout plays one condition, and hands each episode to the outputs as it ends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from visualizer.adapters.suites import Scenery
from visualizer.analyses.analysis import Analysis, Reduction
from visualizer.analyses.kpis import Kpis
from visualizer.analyses.metric import Metric, Reading, settings_of, several_metrics, values_of
from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.files.recordings import recording_capture
from visualizer.analyses.rollout.files.totals import TotalsTable
from visualizer.analyses.rollout.picking import Picker
from visualizer.analyses.rollout.showing import Candidates, Trace, showing
from visualizer.analyses.run_info import run_info
from visualizer.episodes.data import EpisodeData, EpisodeTotals
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.execution.journal import ROLLOUT
from visualizer.execution.local import LocalExecutor
from visualizer.execution.scheduler import play_again
from visualizer.loading.plan import Condition
from visualizer.portable.envs.layers import layers
from visualizer.render.summary import interventions
from visualizer.rllib.checkpoints.run_config import differences
from visualizer.rllib.checkpoints.unpickle import as_dict
from visualizer.storage.output import Estimates, Output, OutputSet

if TYPE_CHECKING:
    import pandas as pd


class RolloutAnalysis(Analysis[RolloutOptions]):
    """Plays the run's lineup, with stand-ins for any absent agents."""

    command = "rollout"
    _candidates: Candidates | None = None

    @override
    def info(self) -> dict[str, Any]:
        options, loading = self.options, self.run.options
        resolved = {"absent": self.absent, "batch_size": self.plan(self.evaluation).batch_size}
        changes = {
            "stand-ins": self.absent,
            "other policies in some seats": self.run.seats,
            "a step limit": options.horizon or options.steps,
            "greedy play": options.deterministic,
            "a changed env": loading.env_config or loading.agents_fov,
            "noise on the observations": options.noise,
            "options for the reset": options.reset_options,
            "the env config of its evaluation": self._has_evaluation_env(),
        }
        resolved |= settings_of(self.metrics)
        return run_info(self.command, self.run, options, resolved) | {
            "differs_from_training": [what for what, given in changes.items() if given],
            "seeds": [],
        }

    @override
    def size(self) -> tuple[int, str]:
        steps = self.options.steps
        return (steps, "steps") if steps else (self.evaluation.episode_count, "episodes")

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        if not self.chooses:
            yield self.evaluation, self._reduce
            return
        chosen: dict[int, Trace] = {}

        def measure(totals: EpisodeTotals) -> list[Any]:
            return [self._read(totals), self.read_for_choice(totals), self._numbers(totals)]

        def reduce(measured: Measured) -> Estimates:
            readings, for_choice, numbers = zip(*measured[0], strict=True)
            estimates, episodes = self.choose(for_choice, self._totals.table())
            chosen.update({k: Trace(measured.fingerprints[0][k], numbers[k]) for k in episodes})
            return replace(estimates, rows={**self._reduce([readings]).rows, **estimates.rows})

        yield replace(self.evaluation, measure=measure, for_pictures=False), reduce
        for again in showing(self.evaluation, chosen, self._numbers, self._candidates):
            yield again, lambda _: Estimates()

    @cached_property
    def chooses(self) -> bool:
        """Whether only some episodes are shown, which are chosen when all have ended."""
        return bool(self.options.pick)

    def may_choose(self, totals: EpisodeTotals) -> bool:
        """Tell whether an episode can still be chosen."""
        return self._picker.may_pick(totals)

    def read_for_choice(self, totals: EpisodeTotals) -> Any:
        """Return what `choose` needs of an episode beside its totals, as JSON data."""
        return self.metrics[0].read(totals) if totals.is_whole else None

    def choose(
        self, readings: Sequence[Any], totals: "pd.DataFrame"
    ) -> tuple[Estimates, list[int]]:
        """Return what is written about the choice, and the episodes to show."""
        info = self._picker.choose(values_of(readings), totals)
        return Estimates(info=info), [each["episode"] for each in info["picked"].values()]

    @cached_property
    def _picker(self) -> Picker:
        return Picker(self.options, self.metrics[0])

    def _numbers(self, totals: EpisodeTotals) -> list[float]:
        """Return what must come out the same if an episode is played again."""
        weighted = sum(place * each.reward for place, each in enumerate(totals.agents, 1))
        return [totals.steps, weighted, *(each(totals) for each in self.metrics[:1])]

    def _read(self, totals: EpisodeTotals) -> list[Reading] | None:
        return [each.read(totals) for each in self.metrics] if self.options.metric else None

    def _reduce(self, measured: Sequence[Sequence[Any]]) -> Estimates:
        """Give the final values of the user's metrics. The outputs have seen all else."""
        columns = map(values_of, zip(*measured[0], strict=True)) if self.options.metric else ()
        return Estimates({"metrics": list(columns)})

    @override
    def outputs(self, usual: Sequence[Output]) -> Sequence[Output]:
        (self._totals,) = (each for each in usual if isinstance(each, TotalsTable))
        if self.chooses and not self.planner.repeats_itself(self.evaluation.conditions[0]):
            pictures = OutputSet(usual).among(tables=False, pictures=True)
            self._candidates = Candidates(self.options, pictures.capture, self.may_choose)
            return [*usual, self._candidates]
        return usual

    @cached_property
    def metrics(self) -> list[Metric]:
        """The metrics that the user asked for, or the one by which episodes are picked."""
        metrics = several_metrics(self.options, "collective_return" if self.options.pick else None)
        for each in (*metrics, *Kpis(self.options).named):
            each.check(self.run)
        return metrics

    def record_again(self, episode: int, steps: int, folder: Path) -> EpisodeData:
        """Play one episode again for at most `steps` steps, and keep its recording in `folder`."""
        options, evaluation = self.options, self.evaluation
        again = replace(
            evaluation,
            cut_at=steps,
            batch_size=1 if options.steps else evaluation.batch_size,
            only=[episode],
        )
        executor = LocalExecutor(self.run.code)
        capture = recording_capture(replace(options, frames=True))
        (finished,) = play_again(
            again, self.plan(again), executor, lambda _: capture, options, folder
        )
        return finished.data()

    def _has_evaluation_env(self) -> bool:
        config = self.run.policies.checkpoint.config if self.run.policies else {}
        changed = as_dict(as_dict(config.get("evaluation_config")).get("env_config"))
        return bool(differences(changed, as_dict(config.get("env_config"))))

    @cached_property
    def evaluation(self) -> Evaluation:
        """What is played."""
        options, absent = self.options, self.absent
        label = " · ".join(
            [self.run.label, *interventions(options.settings() | {"absent": absent})]
        )
        condition = self.condition(label, range(options.episodes or options.steps or 1), absent)
        condition.check(options)
        self.check_names(self.metrics, [condition])
        if options.maps:
            check_positions(condition, options.position)
        return Evaluation(
            ROLLOUT,
            [condition],
            measure=self._read,
            batch_size=1 if options.render else None,
            in_order=True,
            step_limit=options.steps,
            for_tables=True,
            for_pictures=True,
        )

    @cached_property
    def absent(self) -> tuple[str, ...]:
        """The patterns of the agents that stand-ins replace."""
        options = self.options
        everyone = self.condition("", range(options.episodes or 1))
        return self.absent_patterns(everyone, options.without, options.agents_active)


def check_positions(condition: Condition, key: str | None) -> None:
    """Refuse maps of an env that gives no positions. An info `key` can only be checked in play."""
    example = condition.env.open().example
    if key is None and example is not None and not Scenery(layers(example)).has_positions:
        raise UserError(
            f"{Flag('maps', True)} needs the agents' positions. Name the info that holds x and y "
            f"with {Flag('position', 'KEY')}, or give the env a method agent_positions() that "
            "returns them by agent."
        )
