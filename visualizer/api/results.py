"""Results, read from the folder that a run wrote. None of this needs Ray, torch or the env."""

import base64
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pandas as pd
from typing_extensions import override

from visualizer.api.episodes import Comparison, Episode, data_of
from visualizer.api.wording import public, worded
from visualizer.config import VideoOptions
from visualizer.episodes.recording import read_recording
from visualizer.errors import UserError
from visualizer.execution.journal import ROLLOUT, Journal
from visualizer.files import TemporaryFolder
from visualizer.outputs import summary
from visualizer.outputs.growing_table import read_unpublished
from visualizer.outputs.player import inline_frame
from visualizer.outputs.run_file import RunInfo, read_run_file, run_in, runs_by_command
from visualizer.outputs.save_dir import JOURNAL, UNFINISHED
from visualizer.outputs.tables import read_table

if TYPE_CHECKING:
    from visualizer.outputs.plots import Chart

SHOWN_EPISODES = 3


class Result:
    """What one command wrote.

    Attributes:
        folder: Where its files are.
    """

    def __init__(self, folder: Path, temporary: TemporaryFolder | None = None) -> None:
        self.folder = folder
        self._temporary = temporary  # is the folder, and must last as long as this does
        self._run = run_in(folder)  # A folder of recordings needs none.

    @property
    def info(self) -> dict[str, Any]:
        """The content of run.json."""
        return self._run or read_run_file(self.folder)

    def summaries(self) -> list[summary.Summary]:
        """Return the short tables that the command prints."""
        if self.info["complete"]:
            return [each._replace(note=worded(each.note)) for each in self._summaries()]
        found = [summary.INCOMPLETE]
        with suppress(UserError):  # It may have no tables yet.
            found += self._summaries()
        return found

    def _summaries(self) -> list[summary.Summary]:
        raise NotImplementedError

    def _check_not_replaced(self) -> None:
        if self._run is None:
            return
        now: RunInfo = runs_by_command(run_in(self.folder)).get(self._run["command"], {"id": ""})

        if now.get("id") != self._run.get("id"):
            raise UserError(
                f"The files of this result, in {self.folder}, were removed or replaced by a later "
                "run. Open the folder again, or give each run a save_dir of its own."
            )

    def _table(self, name: str) -> pd.DataFrame:
        self._check_not_replaced()
        scratch = self.folder / UNFINISHED
        if (scratch / name).exists() and not self.info["complete"]:  # It is live, or was killed.
            return read_unpublished(scratch / name, len(Journal(scratch / JOURNAL).values(ROLLOUT)))
        return read_table(self.folder / name)

    def __repr__(self) -> str:
        return "\n\n".join(each.text() for each in self.summaries())


class RolloutResult(Result):
    """The tables and episodes of a rollout. In a notebook it shows them."""

    def __init__(
        self,
        folder: Path,
        temporary: TemporaryFolder | None = None,
        replay: Callable[[int], Episode] | None = None,
    ) -> None:
        """`replay` plays an episode that was not recorded again."""
        super().__init__(folder, temporary)
        self._replay = replay

    @cached_property
    def returns(self) -> pd.DataFrame:
        """The table in returns.csv: a row for each episode and agent."""
        return self._table("returns.csv")

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The table in social_metrics.csv: a row for each episode."""
        return self._table("social_metrics.csv")

    @cached_property
    @public
    def episodes(self) -> Sequence[Episode]:
        """The episodes. Each is opened, or played again, when it is asked for."""
        numbers = self.metrics["episode"].tolist() if self._replay else sorted(self._recordings)
        if not numbers:
            raise UserError(
                f"{self.folder} holds no recordings (episode_000.npz). Run again with --record."
            )
        return _Episodes(numbers, self._episode)

    @cached_property
    def _recordings(self) -> dict[int, Path]:
        self._check_not_replaced()
        matches = (re.fullmatch(r"episode_(\d+)\.npz", path.name) for path in self.folder.iterdir())
        return {int(match[1]): self.folder / match[0] for match in matches if match}

    @public
    def _episode(self, number: int) -> Episode:
        self._check_not_replaced()
        if number not in self._recordings and self._replay:
            return self._replay(number)
        data = read_recording(self._recordings[number])
        return Episode(data, _video_options_in(self.folder), self._temporary)

    @override
    def _summaries(self) -> list[summary.Summary]:
        tables = (
            summary.agents_summary(self.returns, self.info),
            summary.policies_summary(self.returns, self.info),
            summary.metrics_summary(self.metrics, self.info),
        )
        return [each for each in tables if each]

    def _repr_html_(self) -> str:
        tables = summary.side_by_side([each.html() for each in self.summaries()])
        numbers = sorted(self._recordings)[:SHOWN_EPISODES]
        scenes = [[data_of(self._episode(number))] for number in numbers]
        return tables + (inline_frame(scenes) if scenes else "")


class _Episodes(Sequence[Episode]):
    """Opened when asked for."""

    def __init__(self, numbers: list[int], fetch: Callable[[int], Episode]) -> None:
        self._numbers, self._fetch = numbers, fetch

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | Sequence[Episode]:
        if isinstance(index, slice):
            return _Episodes(self._numbers[index], self._fetch)
        return self._fetch(self._numbers[index])

    def __repr__(self) -> str:
        return f"<{len(self)} episodes>"


class _PlottedResult(Result):
    def plot(self) -> "Chart":
        raise NotImplementedError

    def _repr_html_(self) -> str:
        if not self.info["complete"]:
            return summary.side_by_side([each.html() for each in self.summaries()])
        picture = base64.b64encode(self.plot().png()).decode()
        image = f'<img alt="Chart" style="max-width:100%" src="data:image/png;base64,{picture}">'
        return summary.side_by_side([*(each.html() for each in self.summaries()), image])


class ShapleyResult(_PlottedResult):
    """Each agent's contribution. In a notebook it shows as a table and a chart."""

    @cached_property
    def values(self) -> pd.DataFrame:
        """The table in shapley.csv: each agent's value, with its 95% interval."""
        return self._table("shapley.csv")

    @cached_property
    def coalitions(self) -> pd.DataFrame:
        """The table in coalitions.csv: the value of each coalition in each episode."""
        return self._table("coalitions.csv")

    def plot(self) -> "Chart":
        """A bar chart with intervals."""
        from visualizer.outputs.plots import shapley_chart

        return shapley_chart(self.values, self.info)

    @override
    def _summaries(self) -> list[summary.Summary]:
        return [summary.shapley_summary(self.values, self.info)] if self.info["complete"] else []


class SweepResult(_PlottedResult):
    """Measures over the checkpoints of a run. In a notebook it shows as a table and a chart."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table in sweep.csv: a row for each checkpoint, measure and agent."""
        return self._table("sweep.csv")

    def plot(self) -> "Chart":
        """Each measure over the checkpoints, with intervals."""
        from visualizer.outputs.plots import sweep_chart

        return sweep_chart(self.table, self.info["colors"])

    @override
    def _summaries(self) -> list[summary.Summary]:
        return [summary.sweep_summary(self.table, self.info)]


@public
def open(path: str | Path) -> Any:
    """Open what an earlier run wrote. This needs no Ray, torch, checkpoint or env.

    Args:
        path: A save directory, or one recording.

    Returns:
        The result of the command that wrote the directory, or the recording's `Episode`.
    """
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a save directory, or a recording (.npz).")
    if path.is_file():
        return Episode(read_recording(path), _video_options_in(path.parent))
    command = (run_in(path) or {}).get("command")
    return {"shapley": ShapleyResult, "sweep": SweepResult}.get(str(command), RolloutResult)(path)


@public
def compare(
    a: Episode | RolloutResult | str | Path, b: Episode | RolloutResult | str | Path
) -> Comparison:
    """Put two episodes on one timeline. Results and folders are paired episode by episode.

    Args:
        a: An episode, a rollout's result, or the path of either.
        b: The one to show beside it.
    """
    first, second = episodes_of(a), episodes_of(b)
    count = min(len(first), len(second))
    if any(isinstance(each, RolloutResult) and each._replay for each in (a, b)):  # noqa: SLF001
        count = min(count, SHOWN_EPISODES)
    return Comparison([(first[index], second[index]) for index in range(count)])


def episodes_of(source: Episode | RolloutResult | str | Path) -> Sequence[Episode]:
    """Return the episodes of a result or a path, or a list of the one that is given."""
    opened = open(source) if isinstance(source, str | Path) else source
    if isinstance(opened, Episode):
        return [opened]
    if not isinstance(opened, RolloutResult):
        raise UserError(f"{source} holds no episodes. Give those of a rollout with --record.")
    return opened.episodes


def _video_options_in(folder: Path) -> VideoOptions:
    """How the live run made its videos."""
    rollout = runs_by_command(run_in(folder)).get("rollout", {})
    return VideoOptions.from_settings(rollout.get("settings", {}))
