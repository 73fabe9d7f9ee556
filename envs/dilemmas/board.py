"""What a board is made of, and how a map file describes one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

EMPTY, WALL, APPLE, RIVER, STREAM, WASTE, PENALTY_BEAM, CLEANING_BEAM = b" @ARSHFC"
SPAWN_POINT, BARE_SITE = b"PB"
MAP_LETTERS = " @ABPRHS"
MAX_SIDE = 1000

PALETTE = np.zeros((256, 3), np.uint8)
PALETTE[WALL] = 180, 180, 180
PALETTE[APPLE] = 0, 255, 0
PALETTE[RIVER] = PALETTE[STREAM] = 113, 75, 24
PALETTE[WASTE] = 99, 156, 194
PALETTE[PENALTY_BEAM] = 255, 255, 0
PALETTE[CLEANING_BEAM] = 100, 255, 255

AGENT_COLORS = np.array(
    [
        (159, 67, 255),
        (2, 81, 154),
        (204, 0, 204),
        (216, 30, 54),
        (254, 151, 0),
        (100, 255, 255),
        (99, 99, 255),
        (250, 204, 255),
        (238, 223, 16),
    ],
    np.uint8,
)


class SettingsError(ValueError):
    """A game was asked for with settings or a map that cannot be played."""


@dataclass(frozen=True)
class Board:
    """A map as arrays: its cells, and where apples, waste and agents may appear."""

    cells: NDArray[np.uint8]  # [H, W] letters, as an episode starts
    apple_sites: NDArray[np.int64]  # [sites, 2]
    river_sites: NDArray[np.int64]  # [sites, 2] river or waste
    spawn_points: NDArray[np.int64]  # [points, 2]


def read_board(path: Path) -> Board:
    """Read a map file. One that cannot be played raises `SettingsError` with its line."""
    letters = np.array([list(row.encode()) for row in _read_rows(path)], np.uint8)
    markers = np.isin(letters, (SPAWN_POINT, BARE_SITE))
    return Board(
        cells=np.where(markers, EMPTY, letters).astype(np.uint8),
        apple_sites=_where(letters, APPLE, BARE_SITE),
        river_sites=_where(letters, RIVER, WASTE),
        spawn_points=_where(letters, SPAWN_POINT),
    )


def _where(letters: NDArray[np.uint8], *wanted: int) -> NDArray[np.int64]:
    return np.ascontiguousarray(np.argwhere(np.isin(letters, wanted)), np.int64)


def _read_rows(path: Path) -> list[str]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"The map {path} cannot be read: {error.strerror}.") from error
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    lines = content.decode(encoding, errors="replace").splitlines()
    rows = {number: line.rstrip() for number, line in enumerate(lines, 1) if line.strip()}
    if not rows:
        raise SettingsError(f"The map {path} is empty. Draw it with the letters {MAP_LETTERS!r}.")
    first, last = min(rows), max(rows)
    if max(len(rows), len(rows[first])) > MAX_SIDE:
        raise SettingsError(f"The map {path} is too large: the limit is {MAX_SIDE} cells a side.")
    for number, row in rows.items():
        if fault := _row_fault(row, len(rows[first]), is_edge=number in (first, last)):
            raise SettingsError(f"The map {path}, line {number}, {fault}.")
    return list(rows.values())


def _row_fault(row: str, width: int, is_edge: bool) -> str | None:
    if unknown := sorted(set(row) - set(MAP_LETTERS)):
        return f"has the letter {unknown[0]!r}. Use only {MAP_LETTERS!r}"
    if len(row) != width:
        return f"has {len(row)} cells where the first line has {width}. Make them equal"
    if set(row if is_edge else row[0] + row[-1]) != {"@"}:
        return "has a gap in the outer ring. Close it with walls, '@'"
    return None
