"""The same measures over the checkpoints of a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from visualizer.core import UserError
from visualizer.loading.locate import find_result
from visualizer.loading.saved import read_saved
from visualizer.loading.setup import Setup, load_setup
from visualizer.metrics import METRICS, EpisodeTotals, mean_interval, social_metrics
from visualizer.outputs.tables import read_table, write_table
from visualizer.work.attribution import DEFAULT_EPISODES, Attribution, Question
from visualizer.work.bench import Bench, open_bench
from visualizer.work.chunks import Assignment
from visualizer.work.description import describe
from visualizer.work.options import Play
from visualizer.work.session import Destination

_HEADER = ("checkpoint", "measure", "agent", "value", "ci_low", "ci_high")


@dataclass(frozen=True)
class Sweep:
    setup: Setup  # of any one of the checkpoints
    play: Play
    checkpoints: Sequence[int] = ()  # none for all
    question: Question | None = None

    @property
    def episodes(self) -> int:
        return self.play.episodes or DEFAULT_EPISODES

    def run(self, destination: Destination) -> Path:
        from visualizer.outputs.plots import sweep_chart

        digests = self._digests()
        settings: dict[str, Any] = {
            "seed": self.play.seed,
            "episodes": self.episodes,
            "batch_size": self.play.batch_size,
        }
        each = self.episodes
        if self.question:
            attribution = Attribution(self.setup, self.play, self.question)
            settings, each = attribution.settings(), each + attribution.episodes
        description = describe(
            "sweep", self.setup, self.play.mode(self.setup), **settings, checkpoint_hash=digests
        )
        description |= {
            "checkpoint": None,
            "logged_return": None,
            "seeds": [self.play.seed + k for k in range(self.episodes)],
        }
        with open_bench(destination, description, self.play, each * len(digests)) as bench:
            folder, rows = bench.session.folder, list[Sequence[Any]]()
            if bench.session.is_complete:
                return folder
            for number in digests:
                rows += [(number, *row) for row in self._measures(bench, number)]
                write_table(folder / "sweep.csv", _HEADER, rows)
            chart = sweep_chart(read_table(folder / "sweep.csv"), bench.session.info["colors"])
            chart.write(folder / "sweep.png")
        return folder

    def _digests(self) -> dict[int, str]:
        if self.setup.source.result is None:
            raise UserError("A sweep needs the checkpoints of a run, and random play has none.")
        result = find_result(self.setup.source.result)
        chosen = list(map(result.numbered, sorted(set(self.checkpoints)))) or result.checkpoints
        digests = {
            each.number: read_saved(each).digest() for each in chosen if each.number is not None
        }
        if not digests:
            raise UserError(
                f"{result.path} is one checkpoint with no number. Give the trial's folder."
            )
        return digests

    def _measures(self, bench: Bench, number: int) -> Iterator[Sequence[Any]]:
        setup = self.setup
        if setup.source.checkpoint != number:
            setup = load_setup(replace(setup.source, checkpoint=number))

        def assign(episode: int) -> Assignment:
            return Assignment(episode, self.play.seed + episode)

        episodes = bench.measure(
            f"{number}/episodes", setup, self.play, self.episodes, assign, _reduce
        )
        returns = defaultdict(list)
        for episode in episodes:
            for agent, value in episode["returns"].items():
                returns[agent].append(value)
        yield from (("return", agent, *mean_interval(values)) for agent, values in returns.items())
        yield from (
            (name, "", *mean_interval([each[name] for each in episodes])) for name in METRICS
        )
        if self.question:
            attribution = Attribution(setup, self.play, self.question)
            values = attribution.values(bench, attribution.games, f"{number}/coalitions")
            for row in attribution.rows(attribution.estimate(values)):
                yield (self.question.index, *row)


def _reduce(totals: EpisodeTotals) -> dict[str, Any]:
    return {
        **social_metrics(totals),
        "returns": {agent.agent: agent.reward for agent in totals.agents},
    }
