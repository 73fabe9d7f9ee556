"""An explanation plays episodes and then questions their policies, or tries out other actions."""

from collections.abc import Iterator, Sequence
from typing import Any

from typing_extensions import override

from visualizer.analyses.analysis import Analysis, Reduction
from visualizer.analyses.command_lines import command_to_take_over
from visualizer.analyses.explain import ExplainOptions
from visualizer.analyses.explain.attention import Attention
from visualizer.analyses.explain.files import AttentionFiles
from visualizer.analyses.explain.what_if import WhatIf
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.chunks import Evaluation
from visualizer.execution.journal import ROLLOUT
from visualizer.loading.plan import first_seed_before
from visualizer.loading.run import LoadedRun
from visualizer.storage.output import Estimates, Output


class ExplainAnalysis(Analysis[ExplainOptions]):
    """Asks what the policies attend to, or with `step` what else an agent could have done."""

    command = "explain"

    def __init__(self, run: LoadedRun, options: ExplainOptions) -> None:
        super().__init__(run, options)
        self._played = self.condition(run.label, self.episodes)
        self._played.check(options)
        agents = self.find_agents(self._played)
        if options.agent is not None and options.agent not in agents:
            raise UserError(
                f"{Flag('agent', options.agent)} names no agent. Agents: {listed(agents)}."
            )
        self._what_if = None if options.step is None else WhatIf(self._played, self)
        self._attention = None if self._what_if else Attention(self._played, agents, options)

    @override
    def info(self) -> dict[str, Any]:
        if not self._what_if:
            return self.described({})
        settings, seed = self._what_if.settings(), self.options.seed
        command = command_to_take_over(
            self.run, self.options, settings["agent"], self.options.step or 0
        )
        # A person begins at their seed, and would not meet what earlier episodes leave behind.
        is_reached = not self.planner.found or seed == first_seed_before(seed)
        return self.described(settings) | {
            "seeds": [seed],
            "by_hand": command if is_reached else "",
        }

    @override
    def size(self) -> tuple[int, str]:
        return (self._what_if.size if self._what_if else len(self._played.episodes)), "episodes"

    @override
    def outputs(self, usual: Sequence[Output]) -> Sequence[Output]:
        for each in usual:
            if isinstance(each, AttentionFiles) and self._attention:
                each.attention = self._attention
        return usual

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        if self._what_if:
            yield from self._what_if.evaluations()
            return
        played = Evaluation(ROLLOUT, [self._played], lambda _: None, in_order=True, for_tables=True)
        yield played, lambda _: Estimates()
