"""Where the agents went: positions.csv, and the maps that are made from it."""

from itertools import islice, repeat

import numpy as np
from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import Capture
from visualizer.errors import Flag
from visualizer.storage.growing_table import GrowingTable, recover_table
from visualizer.storage.output import Folder, Output
from visualizer.storage.tables import as_text, read_table
from visualizer.system.files import atomic_file

_TABLE, _HEADER = "positions.csv", ("episode", "step", "agent", "x", "y")
_BOARD, _BOARD_FRAMES = "board.npz", 15


class Maps(Output):
    """Writes positions.csv and the maps. If no agent had a position, it raises at the end."""

    @classmethod
    @override
    def is_wanted(cls, options: RolloutOptions) -> bool:
        return options.maps

    @override
    def writes(self, name: str) -> bool:
        return name in (_TABLE, self.chart_file("maps"))

    @override
    def recover(self, folder: Folder, finished: int) -> list[str]:
        return [] if recover_table(folder.path / _TABLE, folder.scratch, _HEADER) else [_TABLE]

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._table = GrowingTable(folder.path / _TABLE, folder.scratch, _HEADER, finished)

    @override
    def capture(self, episode: int) -> Capture:
        frames = _BOARD_FRAMES if episode == 0 and self.options.frames else 0
        return Capture(frames, positions=True, position_key=self.options.position)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        for block in episode.blocks():
            if block.positions:
                names = [as_text(name) for name, rows in block.positions.items() for _ in rows]
                rows = np.concatenate(list(block.positions.values()))
                order = np.argsort(rows[:, 0], kind="stable")
                is_whole = (rows == np.rint(rows)).all()
                places = rows[order, 1:].astype(int if is_whole else float).T.tolist()
                steps, agents = rows[order, 0].astype(int).tolist(), np.array(names, object)[order]
                self._table.add(
                    zip(repeat(episode.totals.episode), steps, agents, *places, strict=False)
                )
        self._table.commit()
        if episode.totals.episode == 0:
            self._keep_board(episode)

    @override
    def close(self) -> None:
        self._table.publish()

    @override
    def finish(self) -> None:
        from visualizer.analyses.rollout.maps_chart import Board, maps_chart
        from visualizer.analyses.rollout.positions import gather

        path, board = self.folder.path, None
        if (self.folder.scratch / _BOARD).exists():
            with np.load(self.folder.scratch / _BOARD) as stored:
                board = Board(stored["picture"], tuple(stored["extent"].tolist()))
        returns = read_table(path / "returns.csv", ["episode", "agent", "policy"])
        if found := gather(path / _TABLE, returns, board and board.extent):
            maps_chart(found, board, self.folder.info).write(path / self.chart_file("maps"))
        else:
            key = self.options.position
            source = f"The info {key!r}" if key else "The env's agent_positions()"
            self.failure = (
                f"{source} never held an agent's x and y, so there can be no maps. Name the right "
                f"info with {Flag('position', 'KEY')}."
            )

    def _keep_board(self, episode: EpisodeData) -> None:
        """Store a picture of the empty board, as the median of the first frames.

        The median removes agents that move. If the camera moves too, no board is stored.
        """
        extents = next(episode.blocks()).extents
        frames = list(islice(episode.frames(), _BOARD_FRAMES))
        if extents is None or len({each.shape for each in frames}) != 1:
            return
        if np.allclose(extents[:_BOARD_FRAMES, 1:], extents[0, 1:]):
            with atomic_file(self.folder.scratch / _BOARD) as path, path.open("wb") as file:
                picture = np.median(frames, axis=0).astype(np.uint8)
                np.savez(file, picture=picture, extent=extents[0, 1:])
