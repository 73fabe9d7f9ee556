"""A table that grows by whole episodes, and that an interrupted run can take up again.

The first column is the episode. Until the table is published, it lies in the scratch folder. There
its rows may be shorter than the header, and columns that appeared late are listed in a file beside
it.
"""

import csv
import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visualizer.storage.tables import parse_table
from visualizer.system.files import atomic_file
from visualizer.system.text_table import TextTable

if TYPE_CHECKING:
    import pandas as pd


Revision = Callable[[int, str], Any]  # It takes a cell's episode and text, and gives the new cell.


class GrowingTable:
    """Writes one table.

    Attributes:
        columns: The place of each column, by its name.
    """

    def __init__(
        self, path: Path, scratch: Path, header: Sequence[str], keep_episodes: int
    ) -> None:
        """Start with the first `keep_episodes` episodes of an interrupted run."""
        self._final, self._path = path, scratch / path.name
        _checksum_file(self._path).unlink(missing_ok=True)
        if path.exists() and not self._path.exists():
            path.replace(self._path)
        names = _header(self._path) if keep_episodes else header
        self.columns = {name: place for place, name in enumerate(names)}
        self._is_empty = not keep_episodes
        self._revisions: dict[str, Revision] = {}
        self._begin_with(_rows(self._path, keep_episodes) if keep_episodes else [])

    def add(self, rows: Iterable[Iterable[Any]]) -> None:
        """Append rows that have been through `cells`. Empty cells at the end may be left out."""
        self._is_empty = False
        self._writer.writerows(_padded(rows, self._header_width))
        self._file.flush()  # A full disk must show before any table commits the episode.

    def widen(self, columns: Iterable[str]) -> None:
        """Add those of `columns` that are new."""
        new = [name for name in dict.fromkeys(columns) if name not in self.columns]
        self.columns.update({name: place for place, name in enumerate(new, len(self.columns))})
        if new and self._is_empty:
            self._file.close()
            self._begin_with([])
        elif new:
            with _late_columns_file(self._path).open("a") as file:
                file.write("\n" + json.dumps(new))

    def with_cell(self, row: Sequence[Any], column: str, cell: Any) -> list[Any]:
        """Return a row with one more cell, in a column that comes after all that it has."""
        self.widen([column])
        return [*row, *[""] * (self.columns[column] - len(row)), cell]

    def revise(self, column: str, revision: Revision) -> None:
        """Have the cells of a column changed when the table is published, if it has that column."""
        self._revisions[column] = revision

    def commit(self) -> None:
        """Mark the rows so far as whole episodes."""
        self._committed = os.fstat(self._file.fileno()).st_size

    def publish(self) -> None:
        """Give the committed rows their final name.

        This needs free space only if columns came late, or are revised.
        """
        with suppress(OSError):  # If the disk is full, only rows that are not committed are lost.
            self._file.close()
        if not self._path.exists():
            return
        os.truncate(self._path, self._committed)
        due = {self.columns[k]: each for k, each in self._revisions.items() if k in self.columns}
        if due or len(self.columns) > self._header_width:
            rows = _padded(_rows(self._path), len(self.columns))
            self._rewrite(_revised(list(row), due) for row in rows)
        self._path.replace(self._final)
        with suppress(OSError), atomic_file(_checksum_file(self._path)) as partial:
            partial.write_text(_checksum(self._final))

    def _begin_with(self, rows: Iterable[list[str]]) -> None:
        self._rewrite(rows)
        self._file = self._path.open("a", encoding="utf-8", errors="backslashreplace", newline="")
        self._writer = csv.writer(self._file)
        self.commit()

    def _rewrite(self, rows: Iterable[list[str]]) -> None:
        with (
            atomic_file(self._path) as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(self.columns)
            writer.writerows(_padded(rows, len(self.columns)))
        _late_columns_file(self._path).unlink(missing_ok=True)
        self._header_width = len(self.columns)


def recover_table(path: Path, scratch: Path, header: Sequence[str]) -> bool:
    """Tell whether a table is as an interrupted run left it.

    A table that was changed is renamed.
    """
    work = scratch / path.name
    if work.exists() or not path.exists():
        return work.exists()
    found = _checksum(path)
    if _checksum_file(work).exists():
        is_intact = found == _checksum_file(work).read_text()
    else:  # There is no checksum if the disk was full.
        rows = TextTable(path, is_unedited=True).rows()
        first = next(rows, [])
        is_intact = first[: len(header)] == list(header) and all(
            len(row) == len(first) and row[0].isdecimal() for row in rows
        )
    if not is_intact:
        path.rename(path.with_suffix(f".changed-{found[:8]}.csv"))
    return is_intact


def read_unpublished(path: Path, episodes: int) -> "pd.DataFrame":
    """Read the first `episodes` episodes of a table that a killed run left in scratch."""
    text, header = io.StringIO(), _header(path)
    csv.writer(text).writerows(_padded([header, *_rows(path, episodes)], len(header)))
    return parse_table(TextTable(text.getvalue().encode(), is_unedited=True), path.name)


def _late_columns_file(work: Path) -> Path:
    return work.with_suffix(".columns")


def _checksum_file(work: Path) -> Path:
    return work.with_suffix(".sha256")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _header(work: Path) -> list[str]:
    names = next(TextTable(work, is_unedited=True).rows())
    with suppress(FileNotFoundError):
        for line in _late_columns_file(work).read_text().splitlines():
            with suppress(ValueError):  # The last line may be cut short if the process was killed.
                names += json.loads(line)
    return list(dict.fromkeys(names))


def _rows(work: Path, episodes: float = float("inf")) -> Iterator[list[str]]:
    """Yield the rows of the first episodes. A line that was cut short is left out."""
    rows = TextTable(work, is_unedited=True).rows()
    next(rows)
    return (row for row in rows if len(row) > 1 and int(row[0]) < episodes)


def _revised(row: list[Any], revisions: Mapping[int, Revision]) -> list[Any]:
    for place, revision in revisions.items():
        row[place] = revision(int(row[0]), row[place])
    return row


def _padded(rows: Iterable[Any], width: int) -> Iterator[Sequence[Any]]:
    return (row if len(row) >= width else [*row, *[""] * (width - len(row))] for row in rows)
