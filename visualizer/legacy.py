"""The files of the older tools, for scripts that still read them. docs/migrating.md maps them."""

import pickle
import shelve
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from visualizer.core import SINGLE_AGENT, UserError
from visualizer.outputs.folder import already_there, make_writable
from visualizer.outputs.tables import from_text, read_rows, read_table, write_table
from visualizer.outputs.tracks import Played
from visualizer.shapley.estimators import independent_pairs, jackknife
from visualizer.work.attribution import Attribution
from visualizer.work.bench import open_bench
from visualizer.work.session import Destination

_SHELF_SUFFIXES = ("", ".db", ".dat")  # which it is depends on the system


def reserve(path: Path, *, overwrite: bool) -> Path:
    """Check, before any play, that `path` may be written."""
    make_writable(path.parent)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise already_there(path)
    return path


def video_namer(
    folder: Path, filename: str | None, *, several: bool, overwrite: bool
) -> Callable[[int], Path]:
    stem = (filename or "episode").removesuffix(".mp4")

    def name(episode: int) -> Path:
        number = f"_{episode:03}" if several or not filename else ""
        return reserve(folder / f"{stem}{number}.mp4", overwrite=overwrite)

    name(0)
    return name


def write_headerless_rewards(folder: Path, table: Path) -> None:
    """Rows of episode, step and one reward per agent, from the rewards.csv in `folder`."""
    agents = list(read_table(folder / "returns.csv")["agent"].unique())
    lengths = read_table(folder / "social_metrics.csv").set_index("episode")["steps"]

    def rows() -> Iterator[list[Any]]:
        source = read_rows(folder / "rewards.csv")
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


def sample_pairs(attribution: Attribution, destination: Destination, table: Path | None) -> Path:
    """--shapley-M: for each agent and seed, one coalition played with it and without it."""
    play, players, count = attribution.play, attribution.players, len(attribution.seeds)
    draws = list(independent_pairs(len(players), attribution.question.index, count, play.seed))
    needed = ((each, k) for k, pairs in enumerate(draws) for pair in pairs for each in pair)
    games = list(dict.fromkeys(needed))
    with open_bench(destination, attribution.description(pairs=count), play, len(games)) as bench:
        if bench.session.is_complete:
            return bench.session.folder
        values = attribution.values(bench, games)
        known = dict(zip(games, np.nan_to_num(values).tolist(), strict=True))
        outcomes = np.array(
            [[[known[each, k] for each in pair] for pair in pairs] for k, pairs in enumerate(draws)]
        )
        gains = (outcomes[..., 0] - outcomes[..., 1]).T
        estimate = jackknife(gains[:, None], sampled=False)
        attribution.write(bench.session, games, values, estimate, exact=False)
        if table:
            rows = (
                [agent, k + 1, play.stand_in, *outcomes[k, i].tolist()]
                for i, agent in enumerate(players)
                for k in range(count)
            )
            write_table(table, None, rows)
    return bench.session.folder


@contextmanager
def rollout_file(
    path: Path,
    *,
    use_shelve: bool,
    save_info: bool,
    track_progress: bool,
    single_agent: bool,
    overwrite: bool,
) -> Iterator[Callable[[Played], None]]:
    """The --out file of `rllib rollout`. However the run ends, it holds the finished episodes."""
    note, count = path.with_name(f"__progress_{path.name}"), 0
    for suffix in _SHELF_SUFFIXES if use_shelve else ("",):
        reserve(path.with_name(path.name + suffix), overwrite=overwrite)
    with ExitStack() as stack:
        store = stack.enter_context(_shelf(path) if use_shelve else _pickled_list(path))
        if track_progress:
            stack.callback(note.unlink, missing_ok=True)
            note.write_text("0 episodes completed\n")

        def add(episode: Played) -> None:
            nonlocal count
            store(_transitions(episode, save_info=save_info, single_agent=single_agent))
            count += 1
            if track_progress:
                note.write_text(f"{count} episodes completed\n")

        yield add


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
    """One pickled list, appended to in place, so that episodes need not stay in memory."""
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


def _transitions(episode: Played, *, save_info: bool, single_agent: bool) -> list[list[Any]]:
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
