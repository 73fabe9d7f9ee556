"""A search is a rollout that chooses, from its tables, which episodes to show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from visualizer.analyses.analysis import LOOKS_AHEAD
from visualizer.analyses.command_lines import command_to_explain
from visualizer.analyses.find import FindOptions
from visualizer.analyses.find.files import Steps
from visualizer.analyses.find.search import Search, first_infos, shown_in
from visualizer.analyses.rollout.analysis import RolloutAnalysis
from visualizer.core import Transition
from visualizer.episodes.data import INFO, EpisodeTotals
from visualizer.episodes.series import dotted
from visualizer.episodes.steps import OBSERVATION
from visualizer.execution.play import appearance_of
from visualizer.infos import infos_of
from visualizer.loading.run import LoadedRun
from visualizer.storage.output import Estimates, Output

if TYPE_CHECKING:
    import pandas as pd

_STEP_COLUMNS = ("episode", "seed", "step", "agent", "policy", "action", "reward")


class FindAnalysis(RolloutAnalysis):
    """Plays all episodes for their tables, and then those to show for their pictures."""

    command, chooses = "find", True
    options: FindOptions

    def __init__(self, run: LoadedRun, options: FindOptions) -> None:
        self._search = Search(options)
        super().__init__(run, options)
        if options.when is None:
            (condition,) = self.evaluation.conditions
            self.check_totals_names(self._search.expression, condition, self.metrics)
        else:
            self._check_step_names()

    @override
    def info(self) -> dict[str, Any]:
        info = super().info()
        info["settings"] |= self._search.settings()
        seeds = list(map(self.options.seed_of, self.episodes))
        return info | {"seeds": seeds, "explain": command_to_explain(self.run, self.options)}

    @override
    def outputs(self, usual: Sequence[Output]) -> Sequence[Output]:
        (self._steps,) = (each for each in usual if isinstance(each, Steps))
        return super().outputs(usual)

    @override
    def may_choose(self, totals: EpisodeTotals) -> bool:
        return True

    @override
    def read_for_choice(self, totals: EpisodeTotals) -> Any:
        return first_infos(totals)

    @override
    def choose(
        self, readings: Sequence[Any], totals: "pd.DataFrame"
    ) -> tuple[Estimates, list[int]]:
        found = self._search.in_tables(totals, self._steps, readings)
        is_shown = self.options.html or self.options.save_video
        return found, shown_in(found.info) if is_shown else []

    def _check_step_names(self) -> None:
        """Refuse a name that the table of steps will not have."""
        (condition,), columns = self.evaluation.conditions, dict.fromkeys(_STEP_COLUMNS)
        agents: dict[Any, None] = {}

        def note(transition: Transition, _: object) -> None:
            agents.update(dict.fromkeys(transition.decisions))
            steps = [*transition.after.agents.values(), transition.after.common]
            for infos in map(infos_of, filter(None, () if transition.is_reset else steps)):
                columns.update({INFO + key: None for key in (*infos.keys, *infos.texts)})

        for count, length in LOOKS_AHEAD:
            if self._search.expression.is_within(columns):
                return
            list(self.preview([replace(condition, episodes=range(count))], length, note))
            columns.update(dict.fromkeys(self._columns_of(list(agents))))
        self._search.expression.columns_in(columns)

    def _columns_of(self, agents: Sequence[Any]) -> list[str]:
        """Return the columns that these agents' spaces and policies may give to their steps."""
        env, found = self.evaluation.conditions[0].env.open(), ["x", "y", "value"]
        for spec in map(env.agent_spec, agents):
            found += (OBSERVATION + dotted(e) for e in appearance_of(spec).observation_names or ())
            found += (
                f"{k}_{n}"
                for k in ("probability", "q")
                for n in range(min(getattr(spec.action_space, "n", 0), 999))
            )
        return found
