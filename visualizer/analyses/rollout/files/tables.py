"""The tables of a rollout, and the chart that is made from them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import repeat
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.metric import several_metrics
from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.summary import counted
from visualizer.core import InnerKey
from visualizer.episodes.data import INFO, AgentTotals, Block, EpisodeData, EpisodeTotals
from visualizer.episodes.metrics import METRICS, relevant_metrics, social_metrics
from visualizer.episodes.spool import Capture
from visualizer.storage.growing_table import GrowingTable, recover_table
from visualizer.storage.output import Estimates, Folder, Output
from visualizer.storage.tables import CUT_SHORT, as_text, cells, read_table

METRICS_HEADER = ("episode", "steps", *METRICS)
_HEADERS = {
    "returns": ("episode", "seed", "agent", "policy", "return", "steps"),
    "social_metrics": METRICS_HEADER,
    "rewards": ("episode", "step", "agent", "reward"),
    "actions": ("episode", "step", "agent", "policy", "action"),
}
_SUMMED = ("social_metrics", "returns")


def metrics_row(totals: EpisodeTotals) -> list[Any]:
    """Return an episode's row of social_metrics.csv."""
    return [totals.episode, totals.steps, *social_metrics(totals).values()]


def _returns_row(totals: EpisodeTotals, agent: AgentTotals, columns: dict[str, int]) -> list[Any]:
    """Return an agent's row of returns.csv. It ends at the last info that the agent reported."""
    row = cells([totals.episode, totals.seed, agent.agent, agent.policy, agent.reward])
    row.append(agent.actions)
    infos = agent.infos | totals.common
    for key, value in zip(infos, cells(infos.values()), strict=True):
        row += [""] * (columns[INFO + key] + 1 - len(row))
        row[columns[INFO + key]] = value
    return row


class SocialMetricsChart(Output):
    """Writes the chart of social_metrics.csv."""

    @override
    def writes(self, name: str) -> bool:
        return name == self.chart_file("social_metrics")

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.social_metrics

    @override
    def finish(self) -> None:
        from visualizer.analyses.rollout.chart import metrics_chart, return_curves

        path, info = self.folder.path, self.folder.info
        metrics, returns = counted(*(read_table(path / f"{name}.csv") for name in _SUMMED))
        curves = return_curves(path / "rewards.csv", metrics["episode"])
        relevant = relevant_metrics(metrics, returns)
        chart = metrics_chart(metrics[["episode", *relevant]], curves, info["colors"])
        chart.write(path / self.chart_file("social_metrics"))


class EpisodeTables(Output):
    """Writes the CSV files, and notes in run.json which seeds and policies were played."""

    def __init__(self, options: RolloutOptions) -> None:
        super().__init__(options)
        per_step = ["rewards"] * options.social_metrics + ["actions"] * options.log_actions
        self._names, self._has_steps = ["returns", "social_metrics", *per_step], bool(per_step)
        self._metrics = several_metrics(options, None)

    @override
    def writes(self, name: str) -> bool:
        return name in (f"{each}.csv" for each in self._names)

    @override
    def recover(self, folder: Folder, finished: int) -> list[str]:
        return [
            f"{name}.csv"
            for name in self._names
            if not recover_table(folder.path / f"{name}.csv", folder.scratch, _HEADERS[name])
        ]

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._tables = {
            name: GrowingTable(
                folder.path / f"{name}.csv", folder.scratch, _HEADERS[name], finished
            )
            for name in self._names
        }
        for table in self._tables.values():
            table.revise(CUT_SHORT, lambda _, cell: cell or False)
        folder.info["seeds"] = list(map(self.options.seed_of, range(finished)))

    @override
    def capture(self, episode: int) -> Capture | None:
        return Capture() if self._has_steps else None

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        totals, returns = episode.totals, self._tables["returns"]
        keys = [key for agent in totals.agents for key in agent.infos]
        keys.sort(key=lambda key: isinstance(key, InnerKey))
        returns.widen(INFO + key for key in [*keys, *totals.common])
        self._add(
            "returns", totals, [_returns_row(totals, a, returns.columns) for a in totals.agents]
        )
        metrics, row = self._tables["social_metrics"], metrics_row(totals)
        for metric in (each for each in self._metrics if each.name not in METRICS_HEADER):
            metrics.widen([metric.name])
            row.append(metric(totals))
        self._add("social_metrics", totals, [cells(row)])
        for block in episode.blocks() if self._has_steps else ():
            self._add_steps(totals, block)
        for table in self._tables.values():
            table.commit()
        self.folder.info["seeds"].append(totals.seed)

    @override
    def add_estimates(self, estimates: Estimates) -> None:
        for metric, values in zip(self._metrics, estimates.rows.get("metrics", ()), strict=False):
            if metric.is_info and metric.name not in METRICS_HEADER:
                revision = partial(lambda own, episode, _: own[episode], cells(values))
                self._tables["social_metrics"].revise(metric.name, revision)

    @override
    def close(self) -> None:
        with ExitStack() as stack:
            for table in self._tables.values():
                stack.callback(table.publish)

    @override
    def finish(self) -> None:
        returns = read_table(self.folder.path / "returns.csv", ["agent", "policy"])
        for name in _SUMMED:
            self.note_table(name)
        played = returns[returns["policy"] != ""].groupby("agent", sort=False)["policy"].unique()
        self.folder.info["mapping"] = {
            agent: names[0] if len(names) == 1 else list(names) for agent, names in played.items()
        }

    def _add(self, name: str, totals: EpisodeTotals, rows: Iterable[Sequence[Any]]) -> None:
        table = self._tables[name]
        table.add(
            [table.with_cell(row, CUT_SHORT, True) for row in rows] if totals.is_cut else rows
        )

    def _add_steps(self, totals: EpisodeTotals, block: Block) -> None:
        agents = [agent for agent in totals.agents if agent.agent in block.tracks]
        if not agents:
            return
        tracks = [block.tracks[agent.agent] for agent in agents]
        order = np.argsort(np.concatenate([track["step"] for track in tracks]), kind="stable")

        def column(name: str) -> Any:
            return np.concatenate([track[name] for track in tracks])[order].tolist()

        def labels(texts: Iterator[str]) -> Any:
            guarded = np.array([as_text(text) for text in texts], object)
            return guarded.repeat([len(track["step"]) for track in tracks])[order].tolist()

        lead = (repeat(totals.episode), column("step"), labels(agent.agent for agent in agents))
        if "rewards" in self._tables:
            self._add("rewards", totals, zip(*lead, cells(column("reward")), strict=False))
        if "actions" in self._tables:
            names = (a.policy_at(t["step"]) for a, t in zip(agents, tracks, strict=True))
            policies = map(cache(as_text), np.concatenate(list(names))[order])
            rows = zip(*lead, policies, column("action"), strict=False)
            self._tables["actions"].add(row for row in rows if row[-1])
