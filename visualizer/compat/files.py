"""The files of the older tools, for scripts that still read them."""

import pickle
import shelve
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.files.videos import Videos
from visualizer.compat.options import OlderOptions
from visualizer.core import SINGLE_AGENT
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.spool import Capture
from visualizer.errors import UserError
from visualizer.storage.output import Folder, Output
from visualizer.storage.tables import from_text, read_table, write_table
from visualizer.system.files import atomic_file, exists_error, make_writable
from visualizer.system.text_table import TextTable

_SHELF_SUFFIXES = ("", ".db", ".dat")  # The suffix of a shelf depends on the system.


def reserve(path: Path, options: RolloutOptions) -> Path:
    """Check, before any play, that `path` may be written."""
    make_writable(path.parent)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not (options.overwrite or options.resume):
        raise exists_error(path)
    return path


class NamedVideos(Videos):
    """Writes the videos where --video-dir and --video-filename say."""

    def __init__(self, options: RolloutOptions, older: OlderOptions) -> None:
        super().__init__(options)
        self._older = older
        if older.video_dir:
            self.path(0)

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self.path(0)

    @override
    def writes(self, name: str) -> bool:
        return not self._older.video_dir and super().writes(name)

    @override
    def name(self, episode: int) -> str:
        options, filename = self.options, self._older.video_filename
        is_only = filename and (options.episodes or options.steps or 1) == 1
        stem = (filename or "episode").removesuffix(self.suffix)
        return stem + ("" if is_only else f"_{episode:03}") + self.suffix

    @override
    def path(self, episode: int) -> Path:
        folder = self._older.video_dir or self.folder.path
        return reserve(folder / self.name(episode), self.options)


class HeaderlessRewards(Output):
    """Writes rows of episode, step and one reward per agent, however the run ends."""

    def __init__(self, options: RolloutOptions, path: Path) -> None:
        super().__init__(options)
        self._path = path

    @override
    def close(self) -> None:
        if self.folder.info["seeds"]:
            _write_headerless_rewards(self.folder.path, self._path)


def _write_headerless_rewards(folder: Path, table: Path) -> None:
    agents = list(read_table(folder / "returns.csv")["agent"].unique())
    lengths = read_table(folder / "social_metrics.csv").set_index("episode")["steps"]

    def rows() -> Iterator[list[Any]]:
        source = TextTable(folder / "rewards.csv", is_unedited=True).rows()
        next(source)
        columns = {agent: column for column, agent in enumerate(agents)}
        for episode, group in groupby(source, key=lambda row: int(row[0])):
            rewards = np.zeros((lengths[episode], len(agents)))
            for _, step, agent, reward in group:
                rewards[int(step), columns[from_text(agent)]] = float(reward or "nan")
            for step_number, values in enumerate(rewards):
                plain = (int(value) if value.is_integer() else value for value in values.tolist())
                yield [episode, step_number, *plain]

    write_table(table, None, rows())


class RolloutFile(Output):
    """Writes the --out file of `rllib rollout`. However the run ends, it has whole episodes."""

    is_slow, is_resumable = True, False

    def __init__(
        self, options: RolloutOptions, older: OlderOptions, path: Path, is_single_agent: bool
    ) -> None:
        super().__init__(options)
        self._older, self._path, self._is_single_agent = older, path.expanduser(), is_single_agent
        self._note, self._count = self._path.with_name(f"__progress_{path.name}"), 0
        for suffix in _SHELF_SUFFIXES if older.use_shelve else ("",):
            reserve(self._path.with_name(path.name + suffix), options)

    @override
    def open(self, folder: Folder, finished: int) -> None:
        self._stack, container = ExitStack(), _shelf if self._older.use_shelve else _pickled_list
        self._store = self._stack.enter_context(container(self._path))
        if self._older.track_progress:
            self._stack.callback(self._note.unlink, missing_ok=True)
        self._write_note()

    @override
    def capture(self, episode: int) -> Capture:
        return Capture(raw=True)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        save_info, single_agent = self._older.save_info, self._is_single_agent
        self._store(_transitions(episode, save_info=save_info, single_agent=single_agent))
        self._count += 1
        self._write_note()

    @override
    def close(self) -> None:
        self._stack.close()

    def _write_note(self) -> None:
        if self._older.track_progress:
            with atomic_file(self._note) as partial:
                partial.write_text(f"{self._count} episodes completed\n")


@contextmanager
def _shelf(path: Path) -> Iterator[Callable[[list[Any]], None]]:
    with shelve.open(str(path), "n") as shelf:
        shelf["num_episodes"] = 0

        def store(episode: list[Any]) -> None:
            shelf[str(shelf["num_episodes"])] = episode
            shelf["num_episodes"] += 1
            shelf.sync()

        yield store


@contextmanager
def _pickled_list(path: Path) -> Iterator[Callable[[list[Any]], None]]:
    """Write one pickled list by appending to it, so that episodes need not stay in memory."""
    partial, empty = path.with_name(f".{path.name}.partial"), pickle.dumps([], protocol=3)
    partial.write_bytes(empty)
    whole = len(empty) - 1  # where the STOP instruction stands

    def store(episode: list[Any]) -> None:
        nonlocal whole
        with partial.open("r+b") as file:
            file.seek(whole)
            file.write(pickle.dumps(episode, protocol=3)[2:-1] + pickle.APPEND + pickle.STOP)
        whole = partial.stat().st_size - 1

    try:
        yield store
    finally:
        with partial.open("r+b") as file:
            file.truncate(whole + 1)
            file.seek(whole)
            file.write(pickle.STOP)
        if whole >= len(empty):
            partial.replace(path)
        partial.unlink(missing_ok=True)


def _transitions(episode: EpisodeData, *, save_info: bool, single_agent: bool) -> list[list[Any]]:
    steps: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for block in episode.blocks():
        for track in block.tracks.values():
            for step, raw in zip(track["step"].tolist(), track["raw"], strict=True):
                steps[step].append(raw)

    def field(raws: Sequence[dict[str, Any]], name: str) -> Any:
        by_agent = {raw["agent"]: raw[name] for raw in raws if name in raw}
        return by_agent[SINGLE_AGENT] if single_agent else by_agent

    def transition(step: int) -> list[Any]:
        names = ("observation", "action", "next_observation", "reward")
        row = [*(field(steps[step], name) for name in names), step == episode.totals.steps - 1]
        return [*row, field(steps[step], "info")] if save_info else row

    return [transition(step) for step in range(episode.totals.steps)]
