"""Time spent, paths and mean movement, gathered from positions.csv a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from visualizer.core import Array
from visualizer.storage.tables import from_text
from visualizer.system.text_table import TextTable

MOST_ROWS, MOST_CELLS, BINS, ARROWS = 6, 200, 24, 13


@dataclass
class Movement:
    """Where one agent, or all agents of one policy, went. Arrays are indexed by x, then y."""

    visits: Array  # [columns, rows] the number of steps spent in each cell
    # [3, columns, rows] on the coarser grid: the number of moves, and their sums in x and in y
    moves: Array
    # each agent's [steps, 2] path in the first episode
    paths: dict[str, Array] = field(default_factory=dict)


@dataclass
class Gathered:
    """The movements, and the edges in x and y of the two grids that they are counted on."""

    by_name: dict[str, Movement]
    edges: list[Array]
    coarse_edges: list[Array]
    is_by_policy: bool


def gather(path: Path, returns: pd.DataFrame, extent: tuple[float, ...] | None) -> Gathered | None:
    """Read positions.csv, or return None if it is empty. `returns` gives each agent's policy."""
    if not (edges := _edges(path, extent)):
        return None
    stride = -(-max(len(each) - 1 for each in edges) // ARROWS)
    coarse = [np.unique([*each[::stride], each[-1]]) for each in edges]
    pairs = returns[["agent", "policy"]].drop_duplicates()
    is_by_policy = len(pairs) > MOST_ROWS or not (
        pairs["agent"].is_unique and pairs["policy"].is_unique
    )
    found = Gathered({}, edges, coarse, is_by_policy)
    for piece in _whole_episodes(path):
        piece = piece.merge(returns, how="left", on=["episode", "agent"])
        following = piece.groupby(["episode", "agent"], sort=False)[["step", "x", "y"]].shift(-1)
        piece[["gap", "dx", "dy"]] = following - piece[["step", "x", "y"]]
        names = (
            piece["policy"].fillna("").replace("", "no policy") if is_by_policy else piece["agent"]
        )
        for name, rows in piece.groupby(names, sort=False):
            _add(found, str(name), rows)
    return found


def is_jump(moves: Array, edges: list[Array]) -> Array:
    """Tell which of `moves` [n, 2] cross most of the board, as on a torus or after a respawn."""
    limits = [max((each[-1] - each[0]) / 2, each[1] - each[0]) for each in edges]
    return np.asarray((np.abs(moves) > limits).any(axis=1))


def _add(found: Gathered, name: str, rows: pd.DataFrame) -> None:
    if name not in found.by_name:
        fine, coarse = ([len(e) - 1 for e in each] for each in (found.edges, found.coarse_edges))
        found.by_name[name] = Movement(np.zeros(fine), np.zeros((3, *coarse)))
    movement = found.by_name[name]
    movement.visits += np.histogram2d(rows["x"], rows["y"], found.edges)[0]
    steps = rows[(rows["gap"] == 1) & ~is_jump(rows[["dx", "dy"]].to_numpy(), found.edges)]
    for sums, weights in zip(movement.moves, (None, steps["dx"], steps["dy"]), strict=True):
        sums += np.histogram2d(steps["x"], steps["y"], found.coarse_edges, weights=weights)[0]
    if not movement.paths:
        first = rows[rows["episode"] == rows["episode"].iloc[0]].groupby("agent", sort=False)
        movement.paths = {str(agent): own[["x", "y"]].to_numpy() for agent, own in first}


def _edges(path: Path, extent: tuple[float, ...] | None) -> list[Array]:
    """Return the edges of the grid's cells in x and in y.

    Positions that are whole numbers get one cell each. If there is a board, the grid covers it.
    """
    low, high, is_whole = np.full(2, np.inf), np.full(2, -np.inf), True
    for piece in _pieces(path):
        places = piece[["x", "y"]].to_numpy(float)
        low, high = np.minimum(low, places.min(axis=0)), np.maximum(high, places.max(axis=0))
        is_whole &= bool((places == np.rint(places)).all())
    if np.isinf(low).any():
        return []
    if extent:
        corners = np.sort(np.reshape(extent, (2, 2))).T
        start, end = (np.ceil(corners[0]), np.floor(corners[1])) if is_whole else corners
        low, high = np.minimum(low, start), np.maximum(high, end)
    if is_whole and (high - low).max() < MOST_CELLS:
        return [np.arange(start - 0.5, end + 1) for start, end in zip(low, high, strict=True)]
    side = (high - low).max() / BINS or 1
    counts = np.maximum(np.ceil((high - low) / side - 1e-9), 1).astype(int)
    return [
        np.linspace(a, max(a + n * side, b), n + 1)
        for a, b, n in zip(low, high, counts, strict=True)
    ]


def _whole_episodes(path: Path) -> Iterator[pd.DataFrame]:
    rest = None
    for piece in _pieces(path):
        piece = piece if rest is None else pd.concat([rest, piece], ignore_index=True)
        is_last = piece["episode"] == piece["episode"].iloc[-1]
        rest = piece[is_last]
        yield piece[~is_last]
    yield from () if rest is None else [rest]


def _pieces(path: Path) -> Iterator[pd.DataFrame]:
    pieces = TextTable(path, is_unedited=True).frames(
        200_000, dtype={"agent": str}, na_filter=False
    )
    for piece in filter(len, pieces):
        names = {name: from_text(name) for name in piece["agent"].unique()}
        yield piece.assign(agent=piece["agent"].map(names))
