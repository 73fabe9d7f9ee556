"""CSV files that stay whole, and whose text stays text in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visualizer.errors import UserError
from visualizer.files import atomic_file

if TYPE_CHECKING:
    import pandas as pd

TEXT_COLUMNS = ("agent", "policy", "action", "coalition", "measure")
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def cells(row: Iterable[Any]) -> list[Any]:
    """Prepare a row for a CSV file: text is guarded, and NaN is empty."""
    return [
        as_text(each) if isinstance(each, str) else each if each == each else "" for each in row
    ]


def _encoded(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def write_table(path: Path, header: Sequence[str] | None, rows: Iterable[Iterable[Any]]) -> None:
    """Write a whole CSV file."""
    with (
        atomic_file(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerows([header] if header else [])
        writer.writerows(map(cells, rows))


def read_rows(path: Path) -> Iterator[list[str]]:
    """Yield the rows of a CSV file as text, the header first."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        yield from csv.reader(file)


def read_table(path: Path) -> "pd.DataFrame":
    """Read one of our CSV files. Ids stay text, and only an empty cell is NaN."""
    import pandas as pd  # slow to import

    try:
        table = pd.read_csv(
            path,
            converters=dict.fromkeys(TEXT_COLUMNS, from_text),
            keep_default_na=False,
            na_values=dict.fromkeys(set(next(read_rows(path), [])) - set(TEXT_COLUMNS), ("",)),
            float_precision="round_trip",
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Give a folder that a run wrote."
        ) from error
    return table


class GrowingTable:
    """Grows by whole episodes under a working name. Its first column is the episode."""

    def __init__(self, path: Path, work: Path, header: Sequence[str], keep_episodes: int) -> None:
        """Starts from the first `keep_episodes` episodes of an interrupted run."""
        self.header, self._final, self._path = list(header), path, work / path.name
        if keep_episodes and path.exists():
            path.replace(self._path)
        if keep_episodes:
            self.header = next(read_rows(self._path))
            # A line that a kill cut short has too few fields, or belongs to a later episode.
            self._rewrite(
                row
                for row in self._rows()
                if len(row) == len(self.header) and int(row[0]) < keep_episodes
            )
        else:
            self._rewrite([])

    def add(self, rows: Iterable[Iterable[Any]]) -> None:
        """Append rows that have been through `cells`."""
        with self._path.open("ab") as file:
            file.write(_encoded(rows))

    def widen(self, columns: Iterable[str]) -> None:
        """Add those of `columns` that are new, empty in the rows so far."""
        if new := [column for column in dict.fromkeys(columns) if column not in self.header]:
            self.header += new
            self._rewrite(row + [""] * len(new) for row in self._rows())

    def commit(self) -> None:
        """Mark the rows so far as whole episodes."""
        self._committed = self._path.stat().st_size

    def publish(self) -> None:
        """Give the committed rows the final name. This needs no free space."""
        with suppress(FileNotFoundError):
            os.truncate(self._path, self._committed)
            self._path.replace(self._final)

    def _rows(self) -> Iterator[list[str]]:
        rows = read_rows(self._path)
        next(rows)
        return rows

    def _rewrite(self, rows: Iterable[list[str]]) -> None:
        with (
            atomic_file(self._path) as partial,
            partial.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(self.header)
            writer.writerows(rows)
        self.commit()
