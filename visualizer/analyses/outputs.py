"""The outputs that several analyses share: their declared tables, and a video of tiles."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import override

from visualizer.analyses.command import Command
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import Capture
from visualizer.options.playing import VideoOptions
from visualizer.render.video.moments import for_video
from visualizer.storage.output import Estimates, Folder, Output
from visualizer.storage.tables import read_table, write_table
from visualizer.system.files import atomic_file

_WAIT_PER_WRITE = 10  # Writing a long table again may take only about a tenth of the time.
MAX_TILES = 12


class Tables(Output):
    """Writes the declared tables that get rows, and at the end their charts.

    Estimates that are one part of a table are kept in scratch space, because training may have
    pruned their checkpoint by the time that the run is resumed. The table grows as they come.
    """

    def __init__(self, options: Any, command: Command) -> None:
        super().__init__(options)
        self.command, self._write_at = command, 0.0
        self._parts: dict[tuple[int, ...], Mapping[str, Sequence[Sequence[Any]]]] = {}
        self._due: set[str] = set()

    def header(self, table: str) -> Sequence[str]:
        """Return the columns of a table."""
        return self.command.tables[table]

    @override
    def writes(self, name: str) -> bool:
        stem, _, ending = name.rpartition(".")
        stems = {"csv": self.command.tables, self.options.plot_format: self.command.charts}
        return stem in stems.get(ending, ())

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        for file in folder.scratch.glob("*.rows"):
            self._keep(tuple(map(int, file.stem.split("_"))), json.loads(file.read_text()))

    @override
    def add_estimates(self, estimates: Estimates) -> None:
        for each in (estimates, *estimates.parts):
            if name := "_".join(map(str, each.part)):
                with atomic_file(self.folder.scratch / f"{name}.rows") as file:
                    file.write_text(json.dumps(each.rows))
            self._keep(each.part, each.rows)
        if time.monotonic() >= self._write_at:
            self._write_tables()

    @override
    def close(self) -> None:
        self._write_tables()

    @override
    def finish(self) -> None:
        for name in self.command.tables:
            if (self.folder.path / f"{name}.csv").exists():
                self.note_table(name)
        for name in self.command.charts:
            if any(name in rows for rows in self._parts.values()):
                chart = self.command.draw(name, self._table, self.folder.info)
                chart.write(self.folder.path / self.chart_file(name))

    def write(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        """Write a whole table."""
        write_table(self.folder.path / f"{table}.csv", self.header(table), rows)

    def _table(self, file: str) -> Any:
        return read_table(path) if (path := self.folder.path / file).exists() else None

    def _keep(self, part: tuple[int, ...], rows: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        self._parts[part] = {**self._parts.get(part, {}), **rows}
        self._due |= rows.keys() & self.command.tables.keys()

    def _write_tables(self) -> None:
        started, parts = time.monotonic(), [self._parts[key] for key in sorted(self._parts)]
        while self._due:
            name = self._due.pop()
            self.write(name, [row for part in parts for row in part.get(name, ())])
        self._write_at = time.monotonic() + _WAIT_PER_WRITE * (time.monotonic() - started)


class TiledVideo(Output):
    """Records each labelled condition's first episode in scratch space, and tiles them at the end.

    The tiles stand in the order of "tiles" in run.json, or else in the order of play.
    """

    is_slow = shows_episodes = True

    def __init__(self, options: VideoOptions, stem: str) -> None:
        super().__init__(options)
        self._name = f"{stem}.{options.video_format}"

    @override
    def writes(self, name: str) -> bool:
        return name == self._name

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._tiles = {
            read_recording(each).label: each for each in sorted(folder.scratch.glob("*.npz"))
        }

    @override
    def capture(self, episode: int) -> Capture | None:
        return None if episode else for_video(self.options)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        if episode.totals.episode == 0 and episode.label:
            path = self.folder.scratch / f"{len(self._tiles):06}.npz"
            write_recording(self._tiles.setdefault(episode.label, path), episode)

    @override
    def finish(self) -> None:
        from visualizer.render.video.encoding import save_tiled_video

        scene = [
            read_recording(self._tiles[each]) for each in self.folder.info.get("tiles", self._tiles)
        ]
        if scene:
            save_tiled_video(self.folder.path / self._name, [scene], self.options)
