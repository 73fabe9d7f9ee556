"""The result of a rollout, read from its folder. This needs no Ray, torch or env."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import overload

import pandas as pd
from typing_extensions import override

from visualizer.analyses.result import Result, stored_table
from visualizer.analyses.rollout.episode import Episode, data_of
from visualizer.analyses.rollout.summary import (
    agents_summary,
    counted,
    kpi_summary,
    left_out_summary,
    metrics_summary,
    picked_summary,
    policies_summary,
    policy_returns,
    rollout_finding,
)
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.recording import read_recording
from visualizer.errors import Flag, UserError
from visualizer.render import summary
from visualizer.storage.run_file import RunInfo, run_in, runs_by_command
from visualizer.storage.steps_file import STEPS_FILE, read_steps
from visualizer.storage.tables import from_text, in_order
from visualizer.system.files import TemporaryFolder

SHOWN_EPISODES = 3


class RolloutResult(Result):
    """The tables and episodes of a rollout. A notebook shows the tables and the player."""

    _shows_unfinished = True

    def __init__(
        self,
        folder: Path,
        temporary: TemporaryFolder | None = None,
        replay: Callable[[int], Episode] | None = None,
    ) -> None:
        """`replay` plays an episode again, and is called for episodes that were not recorded."""
        super().__init__(folder, temporary)
        self._replay = replay

    returns = stored_table("returns", "a row for each episode and agent.")
    metrics = stored_table("social_metrics", "a row for each episode.")
    totals = stored_table("totals", "a row for each episode, with its social metrics and KPIs.")

    @cached_property
    def steps(self) -> pd.DataFrame:
        """The table in steps.parquet, which `record=True` writes: a row for each step and agent."""
        self._check_not_replaced()
        if (self.folder / STEPS_FILE).exists():
            return pd.concat(read_steps(self.folder / STEPS_FILE), ignore_index=True)
        if self._run and set(self.metrics["episode"]) - self._recordings.keys():
            raise UserError(
                f"Not all episodes were recorded. Run again with {Flag('record', True)}."
            )
        tables = {(each.number, each.seed): each.table for each in self.episodes}
        return pd.concat(tables, names=["episode", "seed"]).droplevel(-1).reset_index()

    @cached_property
    def by_policy(self) -> pd.DataFrame:
        """A row for each policy: the mean return of the agents that it played, and its interval."""
        columns = ["policy", "value", "ci_low", "ci_high", "episodes"]
        _, returns = counted(self.metrics, self.returns)
        return pd.DataFrame(policy_returns(returns, self.info), columns=columns)

    @cached_property
    def episodes(self) -> Sequence[Episode]:
        """The episodes. Each is opened, or played again, when it is asked for."""
        numbers = self.metrics["episode"].tolist() if self._replay else sorted(self._recordings)
        if not numbers:
            raise UserError(
                f"{self.folder} holds no recordings (episode_000.npz). Run again with "
                f"{Flag('record', True)}."
            )
        return Episodes(numbers, self._episode, self._seed_of)

    def _seed_of(self, number: int) -> int:
        return int(self.info["seeds"][number]) if self._replay else self._episode(number).seed

    @cached_property
    def positions(self) -> pd.DataFrame:
        """The table in positions.csv, which `maps=True` writes: each agent's x and y by step."""
        return self._table("positions.csv")

    @cached_property
    def series(self) -> pd.DataFrame:
        """The table in series.csv, which `series=True` writes. Text has the column `text` here."""
        table = self._table("series.csv")
        numbers = pd.to_numeric(table["value"], errors="coerce")
        texts = table["value"].where(numbers.isna()).map(from_text, na_action="ignore")
        return table.assign(value=numbers, text=texts.fillna(""))

    @property
    def picked(self) -> dict[str, Episode]:
        """The episodes that `pick` chose, by "best", "worst" or "median"."""
        picked = self.info.get("picked", {})
        if picked and not (self._recordings or self._replay):
            raise UserError(
                f"{self.folder} holds no recordings. Run again with {Flag('record', True)}."
            )
        return {name: self._episode(each["episode"]) for name, each in picked.items()}

    @cached_property
    def _recordings(self) -> dict[int, Path]:
        self._check_not_replaced()
        matches = (re.fullmatch(r"episode_(\d+)\.npz", path.name) for path in self.folder.iterdir())
        return {int(match[1]): self.folder / match[0] for match in matches if match}

    def _episode(self, number: int) -> Episode:
        self._check_not_replaced()
        if number not in self._recordings and self._replay:
            return self._replay(number)
        data = read_recording(self._recordings[number])
        lacks_frames = self._replay and not self.info["settings"]["outputs"]["frames"]
        filmed = partial(self._replay, number) if self._replay and lacks_frames else None
        return Episode(data, None, self._temporary, rollout_in(self.folder), filmed)

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        is_summed = name in ("returns.csv", "social_metrics.csv", "totals.csv")
        return in_order(table, episode=None) if is_summed else table

    @override
    def _summaries(self) -> list[summary.Summary]:
        metrics, returns = counted(self.metrics, self.returns)
        totals = self.totals if self.info["complete"] and "kpis" in self.info else metrics
        tables = (
            left_out_summary(self.metrics, metrics),
            agents_summary(returns, self.info),
            policies_summary(returns, self.info),
            kpi_summary(totals[totals["episode"].isin(metrics["episode"])], returns, self.info),
            metrics_summary(metrics, returns, self.info),
            picked_summary(self.info),
        )
        return [each for each in tables if each]

    @override
    def _findings(self) -> list[str]:
        return [rollout_finding(*counted(self.metrics, self.returns), self.info)]

    @override
    def _scenes(self) -> list[list[EpisodeData]]:
        return [[data_of(self._episode(k))] for k in sorted(self._recordings)[:SHOWN_EPISODES]]

    @override
    def _repr_html_(self) -> str:
        none = "No episode was recorded. For the player, pass record=True, or show episodes[0]."
        if not self._replay:
            none = "No episode was recorded. For the player, run again with record=True."
        return super()._repr_html_() + ("" if self._recordings else summary.hint(none))


class Episodes(Sequence[Episode]):
    """A rollout's episodes, each opened when it is asked for."""

    def __init__(
        self, numbers: list[int], fetch: Callable[[int], Episode], seed_of: Callable[[int], int]
    ) -> None:
        self._numbers, self._fetch, self._seed_of = numbers, fetch, seed_of

    def seeds(self) -> list[int]:
        """Return the seed of each episode, without playing any episode again."""
        return list(map(self._seed_of, self._numbers))

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | Sequence[Episode]:
        if isinstance(index, slice):
            return Episodes(self._numbers[index], self._fetch, self._seed_of)
        return self._fetch(self._numbers[index])

    def __repr__(self) -> str:
        return f"<{len(self)} episodes>"


def rollout_in(folder: Path) -> RunInfo:
    """Return what run.json says of the rollout in `folder`. It is empty if there is none."""
    return runs_by_command(run_in(folder)).get("rollout", {})
