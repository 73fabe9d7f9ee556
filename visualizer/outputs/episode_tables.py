"""The tables of a rollout."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from visualizer.metrics import METRICS, EpisodeTotals, social_metrics
from visualizer.outputs.folder import UNFINISHED
from visualizer.outputs.tables import GrowingTable, as_text, cells
from visualizer.outputs.tracks import INFO, Block, Played

METRICS_HEADER = ("episode", "steps", *METRICS)
_HEADERS = {
    "returns": ("episode", "seed", "agent", "policy", "return", "steps"),
    "social_metrics": METRICS_HEADER,
    "rewards": ("episode", "step", "agent", "reward"),
    "actions": ("episode", "step", "agent", "policy", "action"),
}


def metrics_row(totals: EpisodeTotals) -> list[Any]:
    return [totals.episode, totals.steps, *social_metrics(totals).values()]


class EpisodeTables:
    def __init__(self, folder: Path, *, rewards: bool, actions: bool, keep_episodes: int) -> None:
        names = ["returns", "social_metrics", *["rewards"] * rewards, *["actions"] * actions]
        self._tables = {
            name: GrowingTable(
                folder / f"{name}.csv", folder / UNFINISHED, _HEADERS[name], keep_episodes
            )
            for name in names
        }

    def add(self, episode: Played) -> None:
        totals, returns = episode.totals, self._tables["returns"]
        returns.widen(INFO + key for agent in totals.agents for key in agent.infos)
        keys = [column.removeprefix(INFO) for column in returns.header[len(_HEADERS["returns"]) :]]
        lead = (totals.episode, totals.seed)
        returns.add(
            cells([*lead, a.agent, a.policy, a.reward, a.actions, *map(a.infos.get, keys)])
            for a in totals.agents
        )
        self._tables["social_metrics"].add([cells(metrics_row(totals))])
        for block in episode.blocks() if len(self._tables) > 2 else ():
            self._add_steps(totals, block)
        for table in self._tables.values():
            table.commit()

    def publish(self) -> None:
        for table in self._tables.values():
            table.publish()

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
            self._tables["rewards"].add(zip(*lead, cells(column("reward")), strict=False))
        if "actions" in self._tables:
            policies = labels(agent.policy for agent in agents)
            rows = zip(*lead, policies, column("action"), strict=False)
            self._tables["actions"].add(row for row in rows if row[-1])
