"""An explanation plays episodes and then questions their policies, or tries out other actions."""

from collections.abc import Iterator, Sequence
from typing import Any

from typing_extensions import override

from visualizer.analyses.agents import find_agents
from visualizer.analyses.analysis import Analysis, Reduction
from visualizer.analyses.explain.attention import Attention
from visualizer.analyses.explain.files import AttentionFiles
from visualizer.analyses.explain.options import ExplainOptions
from visualizer.analyses.explain.what_if import WhatIf
from visualizer.analyses.run_info import run_info
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.conditions import Evaluation
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import DEFAULT_EPISODES
from visualizer.storage.output import Estimates, Output


class ExplainAnalysis(Analysis[ExplainOptions]):
    """Asks what the policies attend to, or with `step` what else an agent could have done."""

    command = "explain"

    def __init__(self, run: LoadedRun, options: ExplainOptions) -> None:
        super().__init__(run, options)
        self._played = self.condition(run.label, range(options.episodes or DEFAULT_EPISODES))
        self._played.check(options)
        agents = find_agents(self._played, options)
        if options.agent is not None and options.agent not in agents:
            raise UserError(
                f"{Flag('agent', options.agent)} names no agent. Agents: {listed(agents)}."
            )
        self._what_if = None if options.step is None else WhatIf(self._played, run, options)
        self._attention = None if self._what_if else Attention(self._played, agents, options)

    @override
    def info(self) -> dict[str, Any]:
        episodes, seed = self._played.episodes, self.options.seed
        resolved = {
            "episodes": len(episodes),
            **(self._what_if.settings() if self._what_if else {}),
        }
        seeds = [seed] if self._what_if else [seed + episode for episode in episodes]
        return run_info(self.command, self.run, self.options, resolved) | {"seeds": seeds}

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
        batch_size = self.options.batch_size
        played = Evaluation(
            "played", [self._played], lambda _: None, batch_size, True, for_tables=True
        )
        yield played, lambda _: Estimates()
