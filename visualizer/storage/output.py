"""An output makes files from an analysis.

An analysis defines its own outputs in its module `files`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, ClassVar, Protocol

from visualizer.core import Transition
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import Capture
from visualizer.errors import UserError
from visualizer.storage.tables import read_table, shape_of


@dataclass(frozen=True)
class Estimates:
    """What a reduction gives: rows by the name of their table, and entries for run.json."""

    rows: Mapping[str, Sequence[Sequence[Any]]] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)
    part: tuple[int, ...] = ()  # where the rows stand in their tables, if other estimates add more
    parts: Sequence["Estimates"] = ()  # further rows, which replace any earlier ones of their part


class Folder(Protocol):
    """Where an output writes."""

    path: Path
    info: dict[str, Any]  # run.json

    @property
    def scratch(self) -> Path:
        """A folder for work in progress, which lasts until the run is complete."""


class Output:
    """Makes files from an analysis. Its methods are called in the order in which they are defined.

    An output is imported even when it is not wanted, so it imports slow libraries on first use.
    """

    files: ClassVar[tuple[str, ...]] = ()  # patterns of the names that it writes in the folder
    # Slow outputs come last, so that an interruption loses as little as possible.
    is_slow: ClassVar[bool] = False
    is_live: ClassVar[bool] = False  # whether it wants `show_step`
    is_resumable: ClassVar[bool] = True
    shows_episodes: ClassVar[bool] = False  # whether it films or records, and is not a table

    folder: Folder
    # Why its files could not be made. This is raised only after the other files are complete.
    failure: str = ""

    def __init__(self, options: Any) -> None:
        """Refuse options that cannot work. At this point no file has been written yet."""
        self.options = options

    @classmethod
    def is_wanted(cls, options: Any) -> bool:
        """Tell whether the options ask for this output."""
        return True

    def writes(self, name: str) -> bool:
        """Tell whether this run may write a file of this name in its folder."""
        return any(re.fullmatch(pattern, name) for pattern in self.files)

    def note_table(self, stem: str) -> None:
        """Say in run.json what a finished table holds, so that a later edit can be refused."""
        shape = shape_of(read_table(self.folder.path / f"{stem}.csv"))
        self.folder.info.setdefault("tables", {})[f"{stem}.csv"] = shape

    def chart_file(self, stem: str) -> str:
        """Return the name of a chart's file."""
        return f"{stem}.{self.options.plot_format}"

    def recover(self, folder: Folder, finished: int) -> list[str]:
        """Check what an interrupted rollout left, and return the files that are now unusable."""
        return []

    def open(self, folder: Folder, finished: int) -> None:
        """Start writing. A resumed rollout has already written its first `finished` episodes."""
        self.folder = folder

    def capture(self, episode: int) -> Capture | None:
        """Return what must be kept of an episode's steps, or None if its totals are enough."""
        return None

    def show_step(self, transition: Transition, so_far: EpisodeData) -> None:
        """Take a step as it is played, in a batch of one episode."""

    def add_episode(self, episode: EpisodeData) -> None:
        """Take a finished episode."""

    def add_estimates(self, estimates: Estimates) -> None:
        """Take the reduction of an evaluation."""

    def close(self) -> None:
        """Leave complete files of everything so far. This is called however play ends."""

    def finish(self) -> None:
        """Write the files that need all results.

        This is called only if play ended without an error.
        """

    def conclude(self, *, is_complete: bool) -> None:
        """Learn that the run is over, and that no file will be written or moved any more."""


class EpisodeFiles(Output):
    """Writes a file for each episode that it captures, such as episode_000.mp4."""

    suffix: str
    is_slow = shows_episodes = True

    def name(self, episode: int) -> str:
        """Return the name of an episode's file."""
        return episode_file(episode, self.suffix)

    def writes(self, name: str) -> bool:
        """Tell whether `name` is that of an episode which may be played and captured."""
        match, options = re.search(r"_(\d+)\.\w+$", name), self.options
        episode = int(match[1]) if match and name != self.name(0) else 0
        is_played = episode < (options.episodes or options.steps or 1)
        return name == self.name(episode) and is_played and bool(self.capture(episode))


def episode_file(episode: int, suffix: str) -> str:
    """Return the usual name of an episode's file."""
    return f"episode_{episode:03}{suffix}"


class OutputSet:
    """The outputs of one run, called together."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        self._outputs = sorted(outputs, key=lambda output: output.is_slow)
        self.is_live = any(output.is_live for output in outputs)
        self.is_resumable = all(output.is_resumable for output in outputs)

    def writes(self, name: str) -> bool:
        """Tell whether any output may write a file of this name."""
        return any(output.writes(name) for output in self._outputs)

    def among(self, *, tables: bool, pictures: bool) -> "OutputSet":
        """Return the outputs that write tables, the outputs that show episodes, or both."""
        return OutputSet([e for e in self._outputs if (pictures if e.shows_episodes else tables)])

    def recover(self, folder: Folder, finished: int) -> list[str]:
        """Return the files of an interrupted rollout that an output needs and cannot use."""
        return [name for output in self._outputs for name in output.recover(folder, finished)]

    @contextmanager
    def writing(self, folder: Folder, finished: int) -> Iterator[None]:
        """Open the outputs, close them in the same order after the block, and finish them."""
        opened = []
        try:
            for output in self._outputs:
                output.open(folder, finished)
                opened.append(output)
            yield
        finally:
            with ExitStack() as stack:
                for output in reversed(opened):
                    stack.callback(output.close)
        for output in self._outputs:
            output.finish()

    def capture(self, episode: int) -> Capture | None:
        """Return everything that any of the outputs needs to be kept of an episode."""
        captures = [each for output in self._outputs if (each := output.capture(episode))]
        return reduce(or_, captures) if captures else None

    def show_step(self, transition: Transition, so_far: EpisodeData) -> None:
        """Pass a step to each output."""
        for output in self._outputs:
            output.show_step(transition, so_far)

    def add_episodes(self, episodes: Sequence[EpisodeData]) -> None:
        """Pass the episodes to the quick outputs, and then one by one to the slow ones."""
        for is_slow in (False, True):
            for episode in episodes:
                for output in self._outputs:
                    if output.is_slow == is_slow:
                        output.add_episode(episode)

    def add_estimates(self, estimates: Estimates) -> None:
        """Pass estimates to each output."""
        for output in self._outputs:
            output.add_estimates(estimates)

    @contextmanager
    def concluding(self) -> Iterator[None]:
        """Tell the outputs how the block has ended."""
        is_complete = False
        try:
            yield
            is_complete = True
        finally:
            for output in self._outputs:
                output.conclude(is_complete=is_complete)

    def check(self) -> None:
        """Raise the `failure` of the first output that has one."""
        for output in self._outputs:
            if output.failure:
                raise UserError(f"{output.failure} The tables are in {output.folder.path}.")
