"""Results, read from the folder that a run wrote. None of this needs Ray, torch or the env."""

import base64
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from visualizer.api.episodes import Comparison, Episode
from visualizer.core import UserError
from visualizer.outputs import summary
from visualizer.outputs.folder import read_run_file
from visualizer.outputs.player import inline_frame
from visualizer.outputs.recording import read_recording
from visualizer.outputs.style import VideoStyle
from visualizer.outputs.tables import read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_EPISODES = 3


class _Saved:
    def __init__(self, folder: Path, keeps: object = None) -> None:
        self.folder = folder
        self._keeps = keeps  # the folder, if it is a temporary one

    @cached_property
    def info(self) -> dict[str, Any]:
        """The content of run.json."""
        return read_run_file(self.folder)

    def _summaries(self) -> list[summary.Summary]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(each.text() for each in self._summaries())


class RolloutResult(_Saved):
    def __init__(
        self, folder: Path, keeps: object = None, replay: Callable[[int], Episode] | None = None
    ) -> None:
        super().__init__(folder, keeps)
        self._replay = replay

    @cached_property
    def returns(self) -> pd.DataFrame:
        """As in returns.csv."""
        return read_table(self.folder / "returns.csv")

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """As in social_metrics.csv."""
        return read_table(self.folder / "social_metrics.csv")

    @cached_property
    def episodes(self) -> Sequence[Episode]:
        numbers = self.metrics["episode"].tolist() if self._replay else sorted(self._recordings)
        if not numbers:
            raise UserError(
                f"{self.folder} holds no recordings (episode_000.npz). Run again with --record."
            )
        return _Episodes(numbers, self._episode)

    @cached_property
    def _recordings(self) -> dict[int, Path]:
        matches = (re.fullmatch(r"episode_(\d+)\.npz", path.name) for path in self.folder.iterdir())
        return {int(match[1]): self.folder / match[0] for match in matches if match}

    def _episode(self, number: int) -> Episode:
        if number not in self._recordings and self._replay:
            return self._replay(number)
        played = read_recording(self._recordings[number])
        return Episode(played, _style_in(self.folder), self._keeps)

    def _summaries(self) -> list[summary.Summary]:
        return [
            summary.agents_summary(self.returns),
            summary.metrics_summary(self.metrics, self.info),
        ]

    def _repr_html_(self) -> str:
        tables = summary.side_by_side([each.html() for each in self._summaries()])
        numbers = sorted(self._recordings)[:SHOWN_EPISODES]
        scenes = [[self._episode(number)._played] for number in numbers]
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


class _Charted(_Saved):
    def plot(self) -> "Figure":
        raise NotImplementedError

    def _repr_html_(self) -> str:
        picture = base64.b64encode(self.plot()._repr_png_()).decode()  # type: ignore[attr-defined]
        image = f'<img alt="Chart" style="max-width:100%" src="data:image/png;base64,{picture}">'
        return summary.side_by_side([*(each.html() for each in self._summaries()), image])


class ShapleyResult(_Charted):
    @cached_property
    def values(self) -> pd.DataFrame:
        """As in shapley.csv."""
        return read_table(self.folder / "shapley.csv")

    @cached_property
    def coalitions(self) -> pd.DataFrame:
        """As in coalitions.csv."""
        return read_table(self.folder / "coalitions.csv")

    def plot(self) -> "Figure":
        """A bar chart with intervals."""
        from visualizer.outputs.plots import shapley_chart

        return shapley_chart(self.values, self.info)

    def _summaries(self) -> list[summary.Summary]:
        return [summary.shapley_summary(self.values, self.info)]


class SweepResult(_Charted):
    @cached_property
    def table(self) -> pd.DataFrame:
        """As in sweep.csv."""
        return read_table(self.folder / "sweep.csv")

    def plot(self) -> "Figure":
        """Each measure over the checkpoints, with intervals."""
        from visualizer.outputs.plots import sweep_chart

        return sweep_chart(self.table, self.info["colors"])

    def _summaries(self) -> list[summary.Summary]:
        return [summary.sweep_summary(self.table)]


def open(path: str | Path) -> Any:
    """A save directory as the result of the command that wrote it; a recording as an Episode."""
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a save directory, or a recording (.npz).")
    if path.is_file():
        return Episode(read_recording(path), _style_in(path.parent))
    command = read_run_file(path).get("command") if (path / "run.json").exists() else None
    return {"shapley": ShapleyResult, "sweep": SweepResult}.get(str(command), RolloutResult)(path)


def compare(
    a: Episode | RolloutResult | str | Path, b: Episode | RolloutResult | str | Path
) -> Comparison:
    """Two episodes on one timeline. Results and folders are paired episode by episode."""
    first, second = episodes_of(a), episodes_of(b)
    count = min(len(first), len(second))
    if any(isinstance(each, RolloutResult) and each._replay for each in (a, b)):
        count = min(count, SHOWN_EPISODES)
    return Comparison([(first[index], second[index]) for index in range(count)])


def episodes_of(source: Episode | RolloutResult | str | Path) -> Sequence[Episode]:
    opened = open(source) if isinstance(source, str | Path) else source
    if isinstance(opened, Episode):
        return [opened]
    if not isinstance(opened, RolloutResult):
        raise UserError(f"{source} holds no episodes. Give those of a rollout with --record.")
    return opened.episodes


def _style_in(folder: Path) -> VideoStyle:
    """How the live run made its videos."""
    settings = read_run_file(folder).get("settings", {}) if (folder / "run.json").exists() else {}
    return VideoStyle(**settings.get("video_style", {}))
